// A worker of the baseline: it answers queries by brute force, taking the next from a shared counter.
import { parentPort, workerData } from 'node:worker_threads';
import { offer } from '../../examples/search/reference.ts';
import type { Vectors } from '../../examples/search/vectors.ts';

export interface BaselineData {
  vectors: Vectors;
  queries: Vectors;
  k: number;
  answers: Uint32Array;
  next: Int32Array;
  durationMs: number;
}

const { vectors, queries, k, answers, next, durationMs }: BaselineData = workerData;
const query = (index: number) =>
  Int32Array.from(queries.bytes.subarray(index * queries.dimensions, (index + 1) * queries.dimensions));

// The device's method (norms, then a dot product for each vector), reading four bytes at a time. That is about twice
// as fast as a loop over differences.
function dot(words: Int32Array, start: number, query: Int32Array): number {
  let sum = 0;
  for (let d = 0, at = start; d < query.length; d += 4, at++) {
    const word = words[at];
    const low = Math.imul(word & 255, query[d]) + Math.imul((word >> 8) & 255, query[d + 1]);
    sum = (sum + low + Math.imul((word >> 16) & 255, query[d + 2]) + Math.imul(word >>> 24, query[d + 3])) | 0;
  }
  return sum;
}

function squaredNorm(values: Uint8Array | Int32Array): number {
  let sum = 0;
  for (let d = 0; d < values.length; d++) sum += values[d] * values[d];
  return sum;
}

function search(words: Int32Array, norms: Int32Array, query: Int32Array): Uint32Array {
  const best = new Uint32Array(2 * k).fill(0xffffffff);
  const norm = squaredNorm(query);
  const stride = query.length >> 2;
  for (let i = 0; i < norms.length; i++) offer(best, i, norm + norms[i] - 2 * dot(words, i * stride, query));
  return best;
}

const { bytes, count, dimensions } = vectors;
if (dimensions % 4) throw new RangeError(`The baseline needs a multiple of 4 dimensions, not ${dimensions}.`);
const words = new Int32Array(bytes.buffer);
const norms = new Int32Array(count).map((_, i) => squaredNorm(bytes.subarray(i * dimensions, (i + 1) * dimensions)));

// Lets the compiler finish before the clock starts.
for (let round = 0; round < 5; round++) search(words, norms, query(round));
parentPort?.once('message', () => {
  const start = performance.now();
  let done = 0;
  do {
    const index = Atomics.add(next, 0, 1) % queries.count;
    answers.set(search(words, norms, query(index)), index * k * 2);
    done++;
  } while (performance.now() - start < durationMs);
  parentPort?.postMessage((done * 1000) / (performance.now() - start));
});
parentPort?.postMessage('ready');
