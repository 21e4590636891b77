import { array, elementwise, float16, model, pinned, Stream, synchronize, task } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf, onGpu } from '../support/index.ts';
import { canRunModels, linear, onnx } from './support.ts';

const floats = (values) => array(Float32Array.from(values));
const count = (length, from = 0) => Array.from({ length }, (_, i) => i + from);
const valuesOf = async (data) => [...(await data.read())];
/** Each row [a, b] gives [a + 1, b + 2, a + b + 3]. */
const AFFINE = linear(2, 3, [1, 0, 1, 0, 1, 1], [1, 2, 3]);
const affine = (x) => x.flatMap((a, i) => (i % 2 ? [] : [a + 1, x[i + 1] + 2, a + x[i + 1] + 3]));
const EXACT = { cuda: { use_tf32: false } };
const vector = (nodes, more = {}) =>
  onnx({ inputs: { x: ['float', ['n']] }, outputs: { y: ['float', [null]] }, nodes, ...more });

describe.skipIf(!canRunModels)('a model', () => {
  test('lists its inputs and outputs, and fills the start of a longer output', async () => {
    const net = await model(AFFINE);
    expect(net.inputs).toEqual([{ name: 'x', type: Float32Array, onnxType: 'float32', shape: ['batch', 2] }]);
    expect(net.outputs).toEqual([{ name: 'y', type: Float32Array, onnxType: 'float32', shape: ['batch', 3] }]);
    const y = array(Float32Array, 8).fill(-1);
    net({ x: floats([1, 2, 3, 4]) }, { y });
    expect(await valuesOf(y)).toEqual([2, 4, 6, 4, 6, 10, -1, -1]);
    net({ x: floats([]) }, { y });
    expect((await net.run({ x: floats([]) })).y.shape).toEqual([0, 3]);
  });

  test("another stream can read run()'s arrays, whatever is queued behind the run", async () => {
    const net = await model(AFFINE, EXACT);
    const x = floats([1, 2]);
    for (let i = 0; i < 3; i++) await net.run({ x });
    const [gate, other] = [pinned(Uint32Array, 1), new Stream()];
    const running = net.run({ x });
    Stream.current.waitValue(gate, 1);
    const { y } = await running;
    expect(await other.run(() => valuesOf(y.data))).toEqual([2, 4, 6]);
    Atomics.store(gate, 0, 1);
    await synchronize();
    other.dispose();
  });

  test('gives right answers as sizes and addresses change, with one graph for each shape', async () => {
    const net = await model(AFFINE, EXACT);
    const values = count(400);
    const [x, y] = [floats(values), array(Float32Array, 600)];
    const sizes = [1, 2, 3, 50, 7];
    for (let lap = 0; lap < 6; lap++) {
      for (const [at, rows] of sizes.entries()) {
        const from = lap * 11 + at;
        const out = y.subarray(from, from + rows * 3);
        for (let again = 0; again < 3; again++) net({ x: x.subarray(from, from + rows * 2) }, { y: out.fill(0) });
        expect(await valuesOf(out)).toEqual(affine(values.slice(from, from + rows * 2)));
      }
    }
    const { runs, replayed, graphs, whyNoGraphs } = net.stats();
    expect([runs, graphs, whyNoGraphs]).toEqual(onGpu ? [90, 5, null] : [90, 0, 'it runs on the CPU device']);
    expect(replayed > 70).toBe(onGpu);
  });

  test('pads batches to batchSizes, and gives only the real rows', async () => {
    const net = await model(AFFINE, { batchSizes: [8, 4] });
    for (const rows of [9, 8, 7, 5, 4, 3, 1, 2]) {
      const x = count(rows * 2, rows);
      const y = array(Float32Array, rows * 3 + 1);
      net({ x: floats(x) }, { y });
      expect(await valuesOf(y)).toEqual([...affine(x), 0]);
      expect((await net.run({ x: floats(x) })).y.shape).toEqual([rows, 3]);
    }
    expect(net.stats().graphs).toBe(onGpu ? 3 : 0);
  });

  test('pads only where the declared shapes show the batch, and with rows that cannot fail', async () => {
    const of = (shape, nodes) =>
      model(onnx({ inputs: { x: ['float', ['n', 4]] }, outputs: { y: ['float', shape] }, nodes }), { batchSizes: [4] });
    expect((await failureOf(of([4, 'n'], [['Transpose', ['x'], ['y']]]))).message).toMatch(/'y'.*Leave out batchSizes/);
    const square = [
      ['Transpose', ['x'], ['t']],
      ['MatMul', ['x', 't'], ['y']],
    ];
    expect((await failureOf(of(['n', 'n'], square))).message).toMatch(/'y'.*Leave out batchSizes/);
    // With four rows it would have four values too, which are no rows.
    const sums = await of(
      ['m'],
      [
        ['ReduceMax', ['x'], ['most'], { axes: [0], keepdims: 0 }],
        ['Greater', ['most', 'most'], ['never']],
        ['Not', ['never'], ['all']],
        ['Compress', ['most', 'all'], ['y']],
      ],
    );
    expect(await valuesOf((await sums.run({ x: floats([1, 2, 3, 4]) })).y.data)).toEqual([1, 2, 3, 4]);

    const ints = { inputs: { a: ['int32', ['n']], b: ['int32', ['n']] }, outputs: { y: ['int32', ['n']] } };
    const divide = await model(onnx({ ...ints, nodes: [['Div', ['a', 'b'], ['y']]] }), { batchSizes: [8] });
    const { y } = await divide.run({ a: array(Int32Array.of(6, 20, 9)), b: array(Int32Array.of(3, 5, 1)) });
    expect(await valuesOf(y.data)).toEqual([2, 4, 9]);
  });

  test('matches outputs by name, also where one is listed twice', async () => {
    const port = ['float', ['n']];
    const nodes = [
      ['Neg', ['x'], ['a']],
      ['Relu', ['x'], ['b']],
    ];
    const net = await model(
      onnx({ inputs: { x: port }, outputs: { a: port }, outputsAgain: { a: port, b: port }, nodes }),
    );
    const { a, b } = await net.run({ x: floats([3, -5]) });
    expect([await valuesOf(a.data), await valuesOf(b.data)]).toEqual([
      [-3, 5],
      [3, 0],
    ]);
    expect(net.outputs.map(({ name }) => name)).toEqual(['a', 'b']);
  });

  test('takes an input that has a default, or does without it', async () => {
    const inputs = { x: ['float', ['n']], scale: ['float', [1]] };
    const file = vector([['Mul', ['x', 'scale'], ['y']]], { inputs, weights: { scale: [Float32Array.of(2)] } });
    const net = await model(file);
    expect([net.inputs, net.optionalInputs].map((list) => list.map(({ name }) => name))).toEqual([['x'], ['scale']]);
    for (let lap = 1; lap < 5; lap++) {
      expect(await valuesOf((await net.run({ x: floats([lap]) })).y.data)).toEqual([2 * lap]);
      expect(await valuesOf((await net.run({ x: floats([3]), scale: floats([lap]) })).y.data)).toEqual([3 * lap]);
    }
  });

  test('is ordered with kernels, and shared by tasks', async () => {
    const net = await model(AFFINE, EXACT);
    const add = await elementwise('x += 1', { x: Float32Array });
    const chain = async (start) => {
      const [x, y] = [floats([start, 0]), array(Float32Array, 3)];
      for (let step = 0; step < 50; step++) {
        add({ x });
        net({ x }, { y });
        x.write(y.subarray(0, 2));
      }
      return await valuesOf(x);
    };
    const results = await Promise.all(count(4).map((start) => task(() => chain(start))));
    expect(results).toEqual(count(4).map((start) => [start + 100, 150]));
  });

  test('gives outputs that another stream may read at once, and that outlive it', async () => {
    const net = await model(AFFINE);
    const pending = count(5).map((i) => net.run({ x: floats([i, 1]) }));
    net.dispose();
    net.dispose();
    for (const [i, { y }] of (await Promise.all(pending)).entries()) {
      expect(await new Stream().run(() => valuesOf(y.data))).toEqual(affine([i, 1]));
    }
    expect((await failureOf(() => net({}, {}))).code).toBe('DISPOSED');
    expect((await failureOf(net.run({}))).code).toBe('DISPOSED');
  });

  test('takes half precision, fixed dimensions, and a choice of outputs', async () => {
    const halves = (values) => Uint16Array.from(values, (value) => float16.toBits(value));
    const file = onnx({
      inputs: { x: ['float16', ['n', 1, 'h', 'w']] },
      outputs: { y: ['float16', ['n', 1, 'h', 'w']], positive: ['bool', ['n', 1, 'h', 'w']] },
      weights: { k: [halves([2]), [1, 1, 1, 1]], zero: [halves([0])] },
      nodes: [
        ['Conv', ['x', 'k'], ['y']],
        ['Greater', ['y', 'zero'], ['positive']],
      ],
    });
    const net = await model(file, { dimensions: { h: 2, w: 2 } });
    expect(net.inputs).toEqual([{ name: 'x', type: float16, onnxType: 'float16', shape: ['n', 1, 2, 2] }]);
    expect(net.outputs[1]).toMatchObject({ type: Uint8Array, onnxType: 'bool' });
    const [x, y, positive] = [array(halves([1, -2, 3, 4])).view(float16), array(float16, 4), array(Uint8Array, 4)];
    for (let lap = 0; lap < 3; lap++) {
      net({ x }, { y: y.fill(0) });
      net({ x }, { positive: positive.fill(9) });
      expect([await y.read(), await valuesOf(positive)]).toEqual([halves([2, -4, 6, 8]), [1, 0, 1, 1]]);
    }
  });

  const branch = (operator) => ({ outputs: { z: ['float', [null]] }, nodes: [[operator, ['x'], ['z']]] });
  const weights = { zero: [Float32Array.of(0), []], pair: [Float32Array.of(7, 8)] };
  const AWKWARD = {
    'shapes that depend on the data': [
      [
        ['Greater', ['x', 'zero'], ['keep']],
        ['Compress', ['x', 'keep'], ['y']],
      ],
      (x) => x.filter((value) => value > 0),
    ],
    'control flow': [
      [
        ['ReduceSum', ['x'], ['sum'], { keepdims: 0 }],
        ['Greater', ['sum', 'zero'], ['up']],
        ['If', ['up'], ['y'], { then_branch: branch('Abs'), else_branch: branch('Neg') }],
      ],
      (x) => x.map(x[0] + x[1] + x[2] > 0 ? Math.abs : (value) => -value),
    ],
    'a table that the host copies in': [
      [['Concat', ['x', 'pair', 'x'], ['y'], { axis: 0 }]],
      (x) => [...x, 7, 8, ...x],
      true,
    ],
    'an output that is its input': [[['Identity', ['x'], ['y']]], (x) => x, true],
    'an output that the host works out': [
      [
        ['Shape', ['x'], ['size']],
        ['Cast', ['size'], ['y'], { to: 1 }],
      ],
      () => [3],
    ],
  };
  test.each(Object.keys(AWKWARD))('gives right answers with %s', async (kind) => {
    const [nodes, expected, isReplayed] = AWKWARD[kind];
    const net = await model(vector(nodes, { weights }));
    for (let lap = 0; lap < 12; lap++) {
      const x = [lap % 3 ? 9 : -9, lap % 2 ? 1 : -1, lap / 4 + 0.125];
      if (lap === 6) await net.run({ x: floats([1]) });
      const { y } = await net.run({ x: floats(x) });
      expect([y.shape, await valuesOf(y.data)]).toEqual([[expected(x).length], expected(x)]);
    }
    expect(net.stats().replayed).toBe(onGpu && isReplayed ? 10 : 0);
  });

  test('reads an input that sets a shape anew for each run', async () => {
    const inputs = { x: ['float', ['n']], shape: ['int64', [2]] };
    const outputs = { y: ['float', [null, null]] };
    const net = await model(onnx({ inputs, outputs, nodes: [['Reshape', ['x', 'shape'], ['y']]] }));
    for (const rows of [1, 2, 3, 4, 6, 12]) {
      const { y } = await net.run({ x: floats(count(12)), shape: array(BigInt64Array.of(BigInt(rows), -1n)) });
      expect(y.shape).toEqual([rows, 12 / rows]);
    }
    const bad = { x: floats(count(12)), shape: array(BigInt64Array.of(5n, 5n)) };
    expect((await failureOf(net.run(bad))).code).toBe('MODEL_FAILED');
    net(bad, { y: array(Float32Array, 25) });
    expect(await failureOf(synchronize())).toMatchObject({
      code: 'MODEL_FAILED',
      message: expect.stringMatching(/Reshape/),
    });
    expect((await net.run({ ...bad, shape: array(BigInt64Array.of(4n, 3n)) })).y.shape).toEqual([4, 3]);
  });

  test("takes an output's stated shape at its word, where the model gives two sizes one name", async () => {
    const ports = { inputs: { x: ['float', ['n', 1, 'w']] }, outputs: { y: ['float', ['n', 1, 'w']] } };
    const nodes = [['MaxPool', ['x'], ['y'], { kernel_shape: [2], strides: [2] }]];
    const net = await model(onnx({ ...ports, nodes }));
    const y = array(Float32Array, 2);
    net({ x: { data: floats([1, 2, 4, 3]), shape: [1, 1, 4] } }, { y: { data: y, shape: [1, 1, 2] } });
    expect(await valuesOf(y)).toEqual([2, 4]);
  });

  test('draws new random numbers for each run', async () => {
    const net = await model(vector([['RandomUniformLike', ['x'], ['y']]]));
    const draws = new Set();
    for (let lap = 0; lap < 6; lap++) draws.add(String(await (await net.run({ x: floats(count(4)) })).y.data.read()));
    expect(draws.size).toBe(6);
  });

  test('refuses an output that proves too short, and writes nothing past it', async () => {
    const net = await model(vector([['Concat', ['x', 'x'], ['y'], { axis: 0 }]]));
    const [x, y] = [floats([1, 2]), array(Float32Array, 4).fill(9)];
    for (let lap = 0; lap < 4; lap++) {
      const error = await failureOf(() => net({ x }, { y: y.subarray(0, 3) }) ?? synchronize());
      expect([error.name, error.message]).toEqual(['RangeError', expect.stringMatching(/'y' needs length 4 .* not 3/)]);
    }
    expect(await valuesOf(y.subarray(3))).toEqual([9]);
  });
});
