// What the pipeline's tests share.
import { pipeline } from 'pinring';
import { afterEach, expect } from 'vitest';
import { until } from '../support/index.ts';

export const jobNamed = (name) => new URL(`./${name}.job.ts`, import.meta.url);
export const probe = jobNamed('probe');
export const upTo = (count) => Array.from({ length: count }, (_, i) => i);
export const sharedWords = (length) => new Int32Array(new SharedArrayBuffer(length * 4));

/** Call it once in a file. The pipelines that it opens end with their test. */
export function opener(defaultJob = probe) {
  const opened = [];
  afterEach(() => Promise.all(opened.splice(0).map((pipe) => pipe.abort())));
  return async (options = {}, job = defaultJob) => {
    const pipe = await pipeline(job, { producers: 1, slots: 4, ...options });
    opened.push(pipe);
    return pipe;
  };
}

/** Holds a job at one point. `words` goes to the job, which counts its arrivals in the first and waits for the second. */
export function latch() {
  const words = sharedWords(2);
  return {
    words,
    reached: (count = 1) => until(() => Atomics.load(words, 0) >= count),
    open: () => Atomics.store(words, 1, 1),
  };
}

export async function collect(results, into = []) {
  for await (const result of results) into.push(result);
  return into;
}

/** Fills a slot as the probe job would. */
export function fill(slot, n) {
  slot.input.words.set(upTo(slot.input.words.length).map((i) => n * 1000 + i));
  return slot;
}

/** Checks the probe job's output for the number n. */
export function expectOutput({ output }, n, length = 16) {
  expect(output.words.length).toBe(length);
  expect(output.words.findIndex((word, i) => word !== (n * 1000 + i) * 3)).toBe(-1);
}

/** Checks that the probe job's error has come through whole. */
export function expectBoom(error) {
  expect([error.message, error.code]).toEqual(['boom', 'E_BOOM']);
  expect(error.stack).toContain('probe.job.ts');
  expect(error.cause).toBeInstanceOf(RangeError);
}

/** An object whose `settled` turns true with the promise. */
export function watch(promise) {
  const state = { settled: false };
  Promise.allSettled([promise]).then(() => {
    state.settled = true;
  });
  return state;
}
