// An answer never depends on who else is calling: random models, shapes, cancellations and deaths, against model() alone.
import { expect, test } from 'vitest';
import { canRunModels, onnx } from '../models/support.ts';
import { isStress, randomFrom, seed } from '../ring/seed.ts';
import { onGpu } from '../support/index.ts';
import { expectClose, lengthOf, referenceFor, withService } from './support.ts';

const MODELS = isStress ? 120 : 8;
const RANK = 3;

/** Each step gives `y` the shape of `x`, and tells whether it mixes the values along `axis`. */
const STEPS = [
  (x, y) => [false, ['Tanh', [x], [y]]],
  (x, y) => [false, ['Add', [x, 'other'], [y]]],
  (x, y) => [false, ['Mul', [x, 'gain'], [y]]],
  (x, y, axis) => [true, ['Softmax', [x], [y], { axis: axis - RANK }]],
  (x, y, axis) => [true, ['CumSum', [x, `scalar${axis}`], [y]]],
  (x, y, axis) => [true, ['Slice', [x, 'back', 'end', `axis${axis}`, 'back'], [y]]],
  ...['ReduceMax', 'ReduceMin', 'ReduceMean'].map((reduce) => (x, y, axis) => [
    true,
    ['Transpose', [x], [`${y}t`]],
    [reduce, [`${y}t`], [`${y}r`], { axes: [RANK - 1 - axis] }],
    ['Transpose', [`${y}r`], [`${y}b`]],
    ['Add', [x, `${y}b`], [y]],
  ]),
  (x, y, axis) => [
    true,
    ['Shape', [x], [`${y}s`]],
    ['Gather', [`${y}s`, `scalar${axis}`], [`${y}n`]],
    ['Cast', [`${y}n`], [`${y}f`], { to: 1 }],
    ['Add', [x, `${y}f`], [y]],
  ],
];

function randomModel(random) {
  const shape = [
    ['batch', 'length', 2],
    ['length', 'batch', 4],
    [3, 'length', 'batch'],
    ['batch', 1, 4],
  ][random(4)];
  const steps = Array.from({ length: 1 + random(4) }, (_, at) => {
    const axis = random(RANK);
    const [isAlong, ...nodes] = STEPS[random(STEPS.length)](`v${at}`, `v${at + 1}`, axis);
    return { nodes, mixes: isAlong && shape[axis] === 'batch' };
  });
  const last = `v${steps.length}`;
  const weights = { back: [BigInt64Array.of(-1n)], end: [BigInt64Array.of(-1000n)] };
  for (const axis of [0n, 1n, 2n]) {
    weights[`axis${axis}`] = [BigInt64Array.of(axis)];
    weights[`scalar${axis}`] = [BigInt64Array.of(axis), []];
  }
  const nodes = [...steps.flatMap((step) => step.nodes), ['Transpose', [last], ['turned']]];
  const file = onnx({
    inputs: { v0: ['float', shape], other: ['float', shape], gain: ['float', [1]] },
    outputs: { [last]: ['float', shape], turned: ['float', ['a', 'b', 'c']] },
    nodes,
    weights,
  });
  return { file, shape, mixes: steps.some((step) => step.mixes), about: `${shape}: ${nodes.map(([name]) => name)}` };
}

function randomCall(random, declared) {
  const sizes = { batch: random(4) ? 1 : 1 + random(12), length: 1 + random(3) };
  const shape = declared.map((size) => sizes[size] ?? size);
  const scale = [0.01, 1, 30][random(3)];
  const tensor = () => ({
    data: Float32Array.from({ length: lengthOf(shape) }, () => (random(201) / 100 - 1) * scale),
    shape,
  });
  return { v0: tensor(), other: tensor(), gain: Float32Array.of(1 + random(2)) };
}

test.skipIf(!canRunModels).each(Array.from({ length: MODELS }, (_, at) => seed * 1000 + at))('seed %i', async (own) => {
  const random = randomFrom(own);
  const { file, shape, mixes, about } = randomModel(random);
  const [isolate, alone] = [own % 4 === 0, await referenceFor(file)];
  await withService(file, { isolate, maxRows: 2 + random(7) }, async (served) => {
    if (!mixes) expect(served.batching, about).toEqual({ dimension: 'batch', why: null });
    const calls = [];
    const killAt = isolate ? random(100) : -1;
    for (let at = 0; at < 120; at++) {
      const [inputs, stop] = [randomCall(random, shape), new AbortController()];
      const answer = served.run(inputs, { signal: stop.signal, priority: random(3) ? 'normal' : 'low' });
      calls.push({ inputs, stop, answer: answer.catch((error) => error) });
      if (random(10) === 0) calls[calls.length - 1 - random(Math.min(12, calls.length))].stop.abort('cancelled');
      if (random(16) === 0) await (random(2) ? new Promise(setImmediate) : calls[at].answer);
      if (at === killAt) process.kill(served.stats().pid, 'SIGKILL');
    }
    for (const { inputs, stop, answer } of calls) {
      if (stop.signal.aborted && (await answer) === 'cancelled') continue;
      expect(await answer, about).not.toBeInstanceOf(Error);
      expectClose(await answer, await alone(inputs), onGpu ? 1e-3 : 1e-4, about);
    }
    const { answered, cancelled, failed, restarts } = served.stats();
    expect([answered + cancelled, failed, restarts]).toEqual([120, 0, Number(isolate)]);
  });
});
