// What one request may hold, and all of them together. docs/server.md states these.
import { getHeapStatistics } from 'node:v8';
import { type Meter, Refusal } from './exchange.ts';

const MIB = 2 ** 20;

export const MAX_BODY_BYTES = 64 * MIB;
export const MAX_JSON_BYTES = 32 * MIB;
export const MAX_JSON_DEPTH = 32;
export const MAX_JSON_VALUES = 2 ** 21;
/** Strings, lists and objects, each of which takes far more of the heap than a number. */
export const MAX_JSON_OBJECTS = 2 ** 17;
export const MAX_TEXTS = 2048;
export const MAX_QUERY_CHARACTERS = 2 ** 15;

const TOTAL_BYTES = 256 * MIB;
const REQUEST_BYTES = 4096;
/** Larger requests leave a quarter of the memory to these, so that a few slow uploads cannot take it all. */
const SMALL_BYTES = 2 * MIB;

export const tooLarge = (what: string, limit: number): Refusal =>
  new Refusal(413, `The request has more than ${limit} ${what}. Send it in parts.`, 'request_too_large');

/** The memory of all requests, from a body's first byte until its reply has left. */
export class Memory {
  /** Node's heap may be capped. Bun's is not, and reports a limit that only follows its use. */
  readonly limit = Math.min(TOTAL_BYTES, process.versions.bun ? Infinity : getHeapStatistics().heap_size_limit / 8);
  held = 0;
}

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
    const others = memory.held - this.#held;
    const mine = (this.#held || REQUEST_BYTES) + bytes;
    const limit = mine > SMALL_BYTES ? memory.limit * 0.75 : memory.limit;
    // However large a request is, it gets its turn once the others hold little.
    if (others + Math.min(mine, limit / 2) > limit) {
      throw new Refusal(429, 'The server has as many requests as it can hold. Try again later.', 'overloaded');
    }
    this.#held = mine;
    memory.held = others + mine;
  }

  release(): void {
    this.#memory.held -= this.#held;
    this.#held = 0;
  }
}
