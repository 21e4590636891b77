// One caller's request, which runs as one entry or several.
import { onAbort } from '../../abort.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Counters } from './stats.ts';
import type { Item, Parts, Sink } from './types.ts';
import type { Entry } from './waiting.ts';

export type Admitted = Item | Parts<Item, unknown>;

export const bytesIn = (admitted: Admitted): number =>
  'parts' in admitted ? admitted.parts.reduce((sum, { bytes }) => sum + bytes, 0) : admitted.bytes;

export class Call implements Sink {
  readonly #dispatcher: Dispatcher;
  readonly #counters: Counters;
  #caller: Sink | undefined;
  #entry: Entry | undefined;
  #parts: Entry[] | undefined;
  #stopListening: (() => void) | undefined;

  constructor(dispatcher: Dispatcher, counters: Counters, caller: Sink) {
    this.#dispatcher = dispatcher;
    this.#counters = counters;
    this.#caller = caller;
  }

  start(admitted: Admitted, isLow: boolean, isLimited: boolean, signal?: AbortSignal): void {
    try {
      if (signal) this.#stopListening = onAbort(signal, () => this.cancel()?.reject(signal.reason));
      if ('parts' in admitted) this.#startParts(admitted, isLow, isLimited);
      else this.#entry = this.#dispatcher.add(admitted, this, isLow, 1, isLimited);
    } catch (error) {
      this.reject(error);
    }
  }

  resolve(answer: unknown): void {
    const caller = this.#end();
    if (caller) this.#counters.answered++;
    caller?.resolve(answer);
  }

  reject(reason: unknown): void {
    const caller = this.#end();
    if (caller) this.#counters.failed++;
    caller?.reject(reason);
  }

  /** Returns the caller, who has not been told, unless the call had ended. */
  cancel(): Sink | undefined {
    const caller = this.#end();
    if (caller) this.#counters.cancelled++;
    if (this.#entry) this.#dispatcher.cancel(this.#entry);
    return caller;
  }

  #startParts(call: Parts<Item, unknown>, isLow: boolean, isLimited: boolean): void {
    const { parts } = call;
    const answers = new Array(parts.length);
    let missing = answers.length;
    const reject = (reason: unknown): void => this.reject(reason);
    this.#parts = [];
    for (let at = 0; at < parts.length; at++) {
      const resolve = (answer: unknown): void => {
        answers[at] = answer;
        if (--missing === 0) this.resolve(call.join(answers));
      };
      const weight = at === answers.length - 1 ? 1 : 0;
      this.#parts.push(this.#dispatcher.add(parts[at], { resolve, reject }, isLow, weight, isLimited));
    }
    if (missing === 0) this.resolve(call.join(answers));
  }

  #end(): Sink | undefined {
    const caller = this.#caller;
    this.#caller = undefined;
    this.#stopListening?.();
    if (this.#parts) for (const entry of this.#parts) this.#dispatcher.cancel(entry);
    return caller;
  }
}
