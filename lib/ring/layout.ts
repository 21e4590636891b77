// Where everything lies in a ring's control memory. This is the only definition: native code never reads it.

/** Counters that different threads write lie this many Int32 words (128 bytes) apart. */
const LINE = 32;
const MAGIC = 0x70696e01;

/** What one slot can carry as text: a task on its way in, then a meta value or an error. */
export const TEXT_BYTES = 64 << 10;

/** Words of the whole ring. The first four never change. */
export const RingWord = {
  magic: 0,
  consumers: 1,
  slots: 2,
  fields: 3,
  status: 4,
  /** How many producers the recent fills keep busy, or 0 for all. Only a hint. */
  wantedProducers: 5,
  /** Until when the application expects another call. See staying-awake.ts. */
  awakeUntil: 6,
  /** Offers before it have been claimed. Anyone advances it. */
  head: LINE,
  /** The number of offers made. Producers in a short wait sleep on it. */
  tail: 2 * LINE,
  /** Producers with nothing to do for long sleep on it. */
  idleBell: 3 * LINE,
  /** At least how many of those there are. Only a hint. */
  idleProducers: 3 * LINE + 1,
  /** The tail that a spinning producer waits for. See staying-awake.ts. */
  watchedTail: 3 * LINE + 2,
  /** The application sleeps on it. */
  resultBell: 4 * LINE,
} as const;

/** Words of one consumer. */
export const ConsumerWord = { bell: 0, assigned: LINE, finished: 2 * LINE } as const;

/** Words of one slot. The lengths of its fields follow, inputs first. */
export const SlotWord = {
  state: 0,
  outcome: 1,
  valueKind: 2,
  textBytes: 3,
  cancelled: 4,
  producer: 5,
  lengths: 16,
} as const;

/** Float64 values of one slot, counted from its first word. */
export const SlotNumber = { index: 3, value: 4, claimedAt: 5, publishedAt: 6, needsZeros: 7 } as const;

export interface Dimensions {
  readonly consumers: number;
  /** For each consumer. */
  readonly slots: number;
  readonly fields: number;
}

const powerOfTwoAbove = (count: number): number => 2 ** Math.ceil(Math.log2(count + 1));
const wholeLines = (words: number): number => Math.ceil(words / LINE) * LINE;

/** Offsets in Int32 words. A queue is longer than the slots that can be in it, and a power of two so that it wraps. */
export class Offsets {
  readonly offerMask: number;
  readonly queueMask: number;
  readonly offers = 5 * LINE;
  readonly words: number;
  readonly #consumers: number;
  readonly #consumerWords: number;
  readonly #slots: number;
  readonly #slotWords: number;

  constructor({ consumers, slots, fields }: Dimensions) {
    this.offerMask = powerOfTwoAbove(consumers * slots + 1) - 1;
    this.queueMask = powerOfTwoAbove(slots) - 1;
    this.#consumers = this.offers + wholeLines(this.offerMask + 1);
    this.#consumerWords = 3 * LINE + 2 * wholeLines(this.queueMask + 1);
    this.#slots = this.#consumers + consumers * this.#consumerWords;
    this.#slotWords = wholeLines(SlotWord.lengths + fields);
    this.words = this.#slots + consumers * slots * this.#slotWords;
  }

  consumer(consumer: number): number {
    return this.#consumers + consumer * this.#consumerWords;
  }

  /** The slot that a consumer's nth chunk is in. */
  assignment(consumer: number, n: number): number {
    return this.consumer(consumer) + 3 * LINE + (n & this.queueMask);
  }

  /** The nth slot that a consumer finished. */
  completion(consumer: number, n: number): number {
    return this.assignment(consumer, n) + wholeLines(this.queueMask + 1);
  }

  slot(slot: number): number {
    return this.#slots + slot * this.#slotWords;
  }
}

/** A ring's shared memory, as it is sent to workers. */
export interface RingMemory extends Dimensions {
  readonly control: SharedArrayBuffer;
  readonly text: SharedArrayBuffer;
}

export function createRingMemory(dimensions: Dimensions): RingMemory {
  const { consumers, slots, fields } = dimensions;
  const control = new SharedArrayBuffer(new Offsets(dimensions).words * 4);
  new Int32Array(control).set([MAGIC, consumers, slots, fields]);
  return { consumers, slots, fields, control, text: new SharedArrayBuffer(consumers * slots * TEXT_BYTES) };
}

/** Whether this is a ring of this version, with the dimensions that it claims. */
export function isRingMemory({ consumers, slots, fields, control, text }: RingMemory): boolean {
  const words = new Int32Array(control);
  return (
    [MAGIC, consumers, slots, fields].every((value, at) => words[at] === value) &&
    words.length === new Offsets({ consumers, slots, fields }).words &&
    text.byteLength === consumers * slots * TEXT_BYTES
  );
}
