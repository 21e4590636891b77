// Random bodies of a consumer's loop, and what they give when run one step at a time.
import { deepStrictEqual } from 'node:assert';
import { pipeline } from 'pinring';
import { randomFrom } from '../ring/seed.ts';
import { LENGTH } from './body.job.ts';

const SLOTS = 64;
const [INPUT, OUTPUT] = [0, 1];

/**
 * Bodies that graphs can replay: `apart` writes only its own chunk, and `shared` anything.
 * `hidden` writes a __device__ variable. A `wild` one also does all that ends a graph.
 */
const KINDS = {
  apart: ['mix', 'mix', 'fill'],
  shared: ['mix', 'mix', 'fill', 'trim'],
  hidden: ['ticket'],
  wild: ['mix', 'mix', 'mix', 'fill', 'copy', 'elsewhere', 'await', 'fail', 'trim', 'allocate'],
};
export const STYLES = Object.keys(KINDS);
/** Steps after which chunks.repeat() must call the body for every chunk. */
export const UNREPEATABLE = ['copy', 'elsewhere', 'await', 'fail', 'trim', 'cut', 'allocate', 'index', 'meta', 'count'];

class Model {
  shared = [0, 1].map(() => new Uint32Array(LENGTH).fill(5));
  tickets = 0;
  chunks = 0;

  /** The chunk's output, or 'failed'. */
  run(input, steps, meta) {
    const arrays = [input.slice(), new Uint32Array(LENGTH), ...this.shared];
    let [failed, outputLength] = [false, LENGTH];
    const index = this.chunks++;
    for (const step of steps) {
      const { kind, to, from, variant } = step;
      const length = Math.min(step.length, input.length);
      const salts = { index: index >> 7, count: Math.floor(index / 7), meta };
      const value = salts[kind] ?? step.value;
      const [target, origin] = [to, from].map((which) => arrays[which].subarray(0, length));
      const mix = (into, source) => into.set(into.map((old, i) => old * [31, 17][variant] + source[i] + value));
      if (kind === 'mix' || kind === 'elsewhere' || kind in salts) mix(target, origin);
      if (kind === 'fill') target.fill(value);
      if (kind === 'copy') target.set(origin);
      if (kind === 'ticket') target[0] = ++this.tickets;
      if (kind === 'fail') failed = true;
      if (kind === 'trim' || kind === 'cut') outputLength = length;
      if (kind !== 'allocate') continue;
      const brief = new Uint32Array(length);
      mix(brief, origin);
      mix(target, brief);
    }
    return failed ? 'failed' : [...arrays[OUTPUT].subarray(0, outputLength)];
  }
}

function randomStep(random, style) {
  return {
    kind: KINDS[style][random(KINDS[style].length)],
    to: style === 'apart' || style === 'hidden' ? OUTPUT : random(4),
    from: random(4),
    length: LENGTH - random(2),
    value: random(1000),
    variant: random(2),
  };
}

function randomBody(random, style) {
  return [
    { ...randomStep(random, style), kind: 'mix', to: OUTPUT, from: INPUT },
    ...Array.from({ length: 1 + random(4) }, () => randomStep(random, style)),
  ];
}

/** Runs many laps of the ring, and throws if any value differs. `plan(lap, i)` gives a chunk's steps, meta and length. */
async function checkLaps(random, options, plan) {
  const model = new Model();
  const pipe = await pipeline(new URL('./body.job.ts', import.meta.url), { slots: SLOTS, ...options });
  try {
    for (let lap = 0; lap < 24; lap++) {
      const count = lap % 4 === 3 ? 1 + random(SLOTS) : lap % 8 === 2 ? 1 : SLOTS;
      const slots = await Promise.all(Array.from({ length: count }, () => pipe.claim()));
      const plans = slots.map((_, i) => ({ length: LENGTH, ...plan(lap, i) }));
      const expected = slots.map(({ input }, i) => {
        input.words.set(Array.from({ length: LENGTH }, () => random(1e6)));
        return model.run(input.words.subarray(0, plans[i].length), plans[i].steps, plans[i].meta);
      });
      // Published last to first, the chunks become ready together.
      const results = [];
      for (let i = count - 1; i >= 0; i--) results[i] = slots[i].publish({ words: plans[i].length }, plans[i].meta);
      const toValue = ({ value, reason }) =>
        value ? [...value.output.words] : reason.cause === 'on purpose' ? 'failed' : reason;
      deepStrictEqual((await Promise.allSettled(results)).map(toValue), expected);
    }
    deepStrictEqual(
      await pipe.consumers[0].readShared(),
      model.shared.map((it) => [...it]),
    );
    const calls = await pipe.consumers[0].bodyCalls();
    await pipe.close();
    return { ...pipe.stats(), calls, sent: model.chunks };
  } finally {
    await pipe.abort();
  }
}

/** Checks one random body in a loop. Returns the pipeline's stats. */
export function checkBody(seed, style, options = {}) {
  const random = randomFrom(seed);
  const body = randomBody(random, style);
  // From chunk to chunk a scalar, a length or an array may change, and now and then a whole step.
  const vary = (step) => {
    if (style === 'wild' && random(40) === 0) return randomStep(random, style);
    const key = ['value', 'length', 'from'][random(12)];
    return key ? { ...step, [key]: randomStep(random, style)[key] } : step;
  };
  return checkLaps(random, options, () => {
    const steps = body.map(vary);
    return { steps, meta: steps };
  });
}

/**
 * Checks chunks.repeat() with two random bodies, between which it switches from outside, and with lengths that change.
 * Each body gets a step of the `extra` kind, if there is one. Returns the stats, with the counts `sent` and `calls`.
 */
export function checkRepeat(seed, style, options = {}, extra = undefined) {
  const random = randomFrom(seed);
  const bodies = [0, 1].map(() => [
    ...randomBody(random, style).filter(({ kind }) => kind !== 'trim'),
    ...(extra ? [{ ...randomStep(random, style), kind: extra, to: OUTPUT, from: INPUT, length: LENGTH - 1 }] : []),
  ]);
  const chosen = new Int32Array(new SharedArrayBuffer(4));
  let length = LENGTH;
  return checkLaps(random, { ...options, params: { repeated: { bodies, chosen } } }, (lap, i) => {
    if (i === 0) Atomics.store(chosen, 0, random(2));
    if (random(lap % 5 === 4 ? 2 : 30) === 0) length = LENGTH - random(3);
    return { steps: bodies[chosen[0]], meta: lap < 12 ? 0 : random(2), length };
  });
}
