// The same search in plain JavaScript, to check the device's answers.
import type { Vectors } from './vectors.ts';

/** `k` pairs of index and squared distance, nearest first, and of equals the first. */
export function bruteForce({ bytes, count, dimensions }: Vectors, query: Uint8Array, k: number): Uint32Array {
  const best = new Uint32Array(2 * k).fill(0xffffffff);
  for (let index = 0; index < count; index++) {
    let distance = 0;
    for (let d = 0; d < dimensions; d++) {
      const difference = bytes[index * dimensions + d] - query[d];
      distance += difference * difference;
    }
    offer(best, index, distance);
  }
  return best;
}

/** Puts a pair in its place among the best so far, if it has one. */
export function offer(best: Uint32Array, index: number, distance: number): void {
  let at = best.length;
  while (at > 0 && distance < best[at - 1]) at -= 2;
  if (at < best.length) best.copyWithin(at + 2, at).set([index, distance], at);
}
