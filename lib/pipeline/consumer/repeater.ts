// The body of chunks.repeat(). For a consumer's thread.
//
// Nothing is kept from one burst to the next. The body runs for the first two of a row of chunks with equal lengths. If
// it queued the same for both, native code queues that for the rest of the row. No other JavaScript can run meanwhile,
// so whatever the body reads from outside is as the loop would have found it.
import { DeviceChunk } from './chunk.ts';
import type { DeviceQueue } from './device-queue.ts';

/** It is first left out after this many equal pairs, which shows up most bodies that count their own calls. */
const PAIRS_TO_TRUST = 256;

export type Body = (chunk: DeviceChunk) => unknown;

/** The steps of the consumer's loop. */
export interface ChunkSteps {
  /** Ends the job's chunk. */
  end(): void;
  /** Gives the job the next chunk of the burst. */
  give(): DeviceChunk;
}

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';

export class Repeater {
  readonly #queue: DeviceQueue;
  readonly #steps: ChunkSteps;
  readonly #body: Body;
  /** False for good, once the body has done anything that cannot be repeated. */
  #mayRepeat = true;
  #equalPairs = 0;
  /** Gives the body a chunk of which only the arrays can be used unnoticed. */
  readonly #watcher: ProxyHandler<DeviceChunk> = {
    get: (chunk, key) => {
      if (key !== 'input' && key !== 'output') this.#mayRepeat = false;
      return chunk[key as keyof DeviceChunk];
    },
  };

  constructor(queue: DeviceQueue, steps: ChunkSteps, body: Body) {
    this.#queue = queue;
    this.#steps = steps;
    this.#body = body;
  }

  /** Queues the work of the job's chunk, and perhaps of some after it. Returns what the body last returned. */
  run(first: DeviceChunk): unknown {
    const queue = this.#queue;
    const body = this.#body;
    let alike = this.#mayRepeat ? queue.countAlike(DeviceChunk.slotOf(first)) : 0;
    if (alike < 2) return body(first);
    try {
      let result = this.#record(first);
      while (this.#mayRepeat && alike > 0) {
        this.#steps.end();
        result = this.#record(this.#steps.give());
        alike--;
        if (!this.#mayRepeat || ++this.#equalPairs < PAIRS_TO_TRUST) continue;
        this.#steps.end();
        queue.repeatBody(alike);
        break;
      }
      return result;
    } finally {
      queue.deviceSlots.forgetBody();
    }
  }

  #record(chunk: DeviceChunk): unknown {
    const { deviceSlots, first } = this.#queue;
    const body = this.#body;
    deviceSlots.beginBody(DeviceChunk.slotOf(chunk) - first);
    const result = body(new Proxy(chunk, this.#watcher));
    if (!deviceSlots.endBody() || isThenable(result) || DeviceChunk.hasShownItems(chunk)) this.#mayRepeat = false;
    return result;
  }
}
