// A slot in the hands of whoever fills it: a producer, or the application.
import { now } from '../../clock.ts';
import { Outcome, ValueKind } from '../../ring/headers.ts';
import { SlotNumber, SlotWord } from '../../ring/layout.ts';
import { storeError } from './errors.ts';
import { checkLength, checkLengths } from './field-layout.ts';
import type { HostItems } from './ragged.ts';
import { type ValueStore, writeValue } from './slot-values.ts';
import type { NamedInputs, SlotViews } from './slot-views.ts';

/** Who fills slots. */
export interface Filler {
  readonly views: SlotViews;
  readonly values: ValueStore;
  readonly owner: number;
  /** Throws if the slot has been taken away. */
  check(): void;
  /** The slot has gone to its consumer. Its value is what publish() returns. */
  ended(slot: HeldSlot, outcome: number): unknown;
  /** The slot was disposed of while still open. */
  disposed(slot: HeldSlot): void;
}

const NO_LENGTHS: Record<string, unknown> = Object.freeze(Object.create(null));

/** Hands a slot to its consumer. With any outcome but `ok`, the consumer passes it by. */
export function publishSlot({ ring, headers }: SlotViews, slot: number, owner: number, outcome: number): void {
  headers.setWord(slot, SlotWord.outcome, outcome);
  headers.setNumber(slot, SlotNumber.publishedAt, now());
  ring.publish(slot, owner);
}

export class HeldSlot {
  readonly index: number;
  readonly task: unknown;
  readonly input: NamedInputs;
  readonly #filler: Filler;
  readonly #slot: number;
  #open = true;

  constructor(filler: Filler, slot: number, task: unknown) {
    this.index = filler.views.headers.number(slot, SlotNumber.index);
    this.task = task;
    const { input } = filler.views;
    this.input = input.hasRagged ? input.opened(slot, this.#check.bind(this)) : input.views(slot);
    this.#filler = filler;
    this.#slot = slot;
  }

  // The static methods are for pinring alone.

  static isOpen(slot: HeldSlot): boolean {
    return slot.#open;
  }

  static hasTask(slot: HeldSlot): boolean {
    return slot.#filler.views.headers.word(slot.#slot, SlotWord.valueKind) !== ValueKind.noTask;
  }

  /** Takes the slot from the job, but leaves it with its filler until end(). */
  static setAside(slot: HeldSlot): void {
    slot.#open = false;
  }

  static end(slot: HeldSlot, outcome: number): unknown {
    slot.#open = false;
    publishSlot(slot.#filler.views, slot.#slot, slot.#filler.owner, outcome);
    return slot.#filler.ended(slot, outcome);
  }

  // Bad arguments leave the slot open.
  publish(lengths?: unknown, meta?: unknown): unknown {
    const { views, values } = this.#check();
    const { headers, input } = views;
    const given = lengths === undefined ? NO_LENGTHS : checkLengths('publish()', lengths, input.fields);
    for (const field of input.fields) {
      const length = Object.hasOwn(given, field.name) ? given[field.name] : undefined;
      let used = field.length;
      if (field.offsets) {
        if (length !== undefined) throw new TypeError(`publish() takes no length for ${field.name}, which is ragged.`);
        const items = this.input[field.name] as HostItems;
        headers.setLength(this.#slot, field.offsets.id, items.length + 1);
        used = items.values.length;
      } else if (length !== undefined) {
        used = checkLength('publish()', field, length);
      }
      headers.setLength(this.#slot, field.id, used);
    }
    writeValue(headers, this.#slot, 'meta', meta, values);
    return HeldSlot.end(this, Outcome.ok);
  }

  skip(): void {
    this.#check();
    HeldSlot.end(this, Outcome.skipped);
  }

  fail(error: unknown): void {
    storeError(this.#check().views.headers, this.#slot, error);
    HeldSlot.end(this, Outcome.failed);
  }

  [Symbol.dispose](): void {
    if (this.#open) this.#filler.disposed(this);
  }

  #check(): Filler {
    this.#filler.check();
    if (this.#open) return this.#filler;
    throw new TypeError(`Slot ${this.index} has already ended. Call exactly one of publish(), skip() and fail().`);
  }
}
