// What the load generator is given, and how it checks a reply.

export const CHECK_EVERY = 32;

export interface Given {
  texts: string[];
  /** From `embedder()`, for the last of every CHECK_EVERY texts. */
  vectors: number[][];
  short: string;
  shortVector: number[];
}

/** Both have the length 1. */
export function checkVector(got: ArrayLike<number>, expected: number[]): void {
  const dot = expected.reduce((sum, value, at) => sum + value * got[at], 0);
  if (!(Math.abs(dot - 1) < 0.002)) throw new Error(`A wrong vector came: its product with the right one is ${dot}.`);
}
