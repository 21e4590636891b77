// What one request may hold, and all of them together. docs/server.md states these.
import { getHeapStatistics } from 'node:v8';
import { type Meter, Refusal } from './exchange.ts';

const MIB = 2 ** 20;

/** For all requests together. Node's heap may be capped. Bun's is not, and reports a limit that only follows its use. */
const TOTAL_BYTES = Math.min(256 * MIB, process.versions.bun ? Infinity : getHeapStatistics().heap_size_limit / 8);

export const MAX_BODY_BYTES = 64 * MIB;
/** A text may double in size on the heap, and be copied there several times. */
export const MAX_JSON_BYTES = Math.min(32 * MIB, Math.floor(TOTAL_BYTES / 6));
export const MAX_JSON_DEPTH = 32;
export const MAX_JSON_VALUES = 2 ** 21;
/** Strings, lists and objects, each of which takes far more of the heap than a number. */
export const MAX_JSON_OBJECTS = 2 ** 17;
export const MAX_TEXTS = 2048;
export const MAX_QUERY_CHARACTERS = 2 ** 15;
export const MAX_RUNS = 2 ** 14;
export const MAX_OUTPUT_BYTES = 1024 * MIB;

const REQUEST_BYTES = 4096;
/** Larger requests leave a quarter of the memory to these, so that a few slow uploads cannot take it all. */
const SMALL_BYTES = 2 * MIB;

export const tooLarge = (what: string, limit: number): Refusal =>
  new Refusal(413, `The request has more than ${limit} ${what}. Send it in parts.`, 'request_too_large');

/** The memory of all requests, from a body's first byte until its reply has left. */
export class Memory {
  held = 0;
  /** As `held`, but with no request as more than half of the limit. So any one gets its turn, and shuts no others out. */
  counted = 0;
}

const counted = (bytes: number): number => Math.min(bytes, TOTAL_BYTES / 2);

/** One request's share of that memory. */
export class Share implements Meter {
  readonly #memory: Memory;
  #held = 0;
  #bodyBytes = 0;

  constructor(memory: Memory) {
    this.#memory = memory;
  }

  /** A character takes up to two bytes once it is parsed. */
  received(bytes: number): void {
    this.#bodyBytes += bytes;
    if (this.#bodyBytes > MAX_BODY_BYTES) throw tooLarge('bytes', MAX_BODY_BYTES);
    this.reserve(2 * bytes);
  }

  reserve(bytes: number): void {
    const memory = this.#memory;
    const mine = (this.#held || REQUEST_BYTES) + bytes;
    const all = memory.counted - counted(this.#held) + counted(mine);
    if (all > (mine > SMALL_BYTES ? 0.75 * TOTAL_BYTES : TOTAL_BYTES)) {
      throw new Refusal(429, 'The server has as many requests as it can hold. Try again later.', 'overloaded');
    }
    memory.counted = all;
    memory.held += mine - this.#held;
    this.#held = mine;
  }

  release(): void {
    this.#memory.counted -= counted(this.#held);
    this.#memory.held -= this.#held;
    this.#held = 0;
  }
}
