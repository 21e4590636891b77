// The CPU reference, and the two gates. A gate returns what is wrong, or null.
import { INCREMENT, MIXER, MULTIPLIER, outputLength, type Steps, seedOf, WORDS_AN_ELEMENT } from './demo.job.ts';

/** Any number of steps `x * a + c` is one such step, so the reference needs none of the device's speed. */
function leap(steps: number): (x: number) => number {
  let [multiplier, increment] = [1, 0];
  let [a, c] = [MULTIPLIER, INCREMENT];
  for (let left = steps; left > 0; left >>>= 1) {
    if (left & 1) [multiplier, increment] = [Math.imul(multiplier, a), (Math.imul(increment, a) + c) | 0];
    [a, c] = [Math.imul(a, a), Math.imul(c, a + 1)];
  }
  return (x) => (Math.imul(x, multiplier) + increment) | 0;
}

function fold(seed: number, begin: number, end: number): number {
  let x = 0;
  for (let at = begin; at < end; at++) x = Math.imul(x ^ (x >>> 15) ^ seed ^ at, MIXER);
  return x;
}

/** Every chunk's output, one after another. */
export function reference(chunks: number, words: number, steps: Steps): Uint32Array {
  const seeds = Array.from({ length: chunks }, (_, chunk) => seedOf(chunk, steps.fill));
  const finish = leap(steps.kernel);
  const length = outputLength(words);
  return new Uint32Array(chunks * length).map((_, at) => {
    const begin = (at % length) * WORDS_AN_ELEMENT;
    return finish(fold(seeds[Math.floor(at / length)], begin, Math.min(words, begin + WORDS_AN_ELEMENT)));
  });
}

const firstDifference = (a: Uint32Array, b: Uint32Array): number => a.findIndex((value, at) => value !== b[at]);
const placeOf = (at: number, length: number): string => `chunk ${Math.floor(at / length)}, element ${at % length}`;

/** Gate 1. `length` is that of one chunk's output. */
export function matchReference(pipelined: Uint32Array, expected: Uint32Array, length: number): string | null {
  const at = firstDifference(pipelined, expected);
  return at < 0 ? null : `${placeOf(at, length)} is ${pipelined[at]}, and the CPU reference is ${expected[at]}`;
}

/** Gate 2. */
export function matchSerial(pipelined: Uint32Array, serial: Uint32Array, length: number): string | null {
  const at = firstDifference(pipelined, serial);
  if (at < 0) return null;
  return `they first differ at index ${at} (${placeOf(at, length)}): pipelined ${pipelined[at]}, serial ${serial[at]}`;
}
