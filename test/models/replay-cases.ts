// Each runs in a process of its own, with the inspector, and throws if something is wrong.
import { deepStrictEqual, equal, match, ok, rejects } from 'node:assert';
import { array, float16, internals, model, Stream } from 'pinring';
import { checkReturnsTo } from '../stress/inside.ts';
import { linear, onnx } from './models.ts';

const onGpu = () => Stream.current.device.startsWith('cuda');
const fail = (method) => internals.addon().inspectFail(1, method);
const lengthOf = (shape) => shape.reduce((a, b) => a * b, 1);
let seed = 0;
const fresh = (length) => Float32Array.from({ length }, () => Math.sin(seed++ * 1.7));
const halves = (values) => Uint16Array.from(values, (value) => float16.toBits(value));
const through = (shape, nodes, weights, out = shape) =>
  onnx({ inputs: { x: ['float', shape] }, outputs: { y: ['float', out] }, nodes, weights });

/** Gives the model, and a function that runs new values of a shape through it and through one with no graphs. */
async function beside(file, options = {}, tolerance = 1e-4) {
  const [net, plain] = [await model(file, options), await model(file, { graphs: false })];
  async function check(shape, times = 1) {
    for (let lap = 0; lap < times; lap++) {
      const x = { data: array(fresh(lengthOf(shape))), shape };
      const [got, wanted] = [await net.run({ x }), await plain.run({ x })];
      for (const name in wanted) {
        const [a, b] = [await got[name].data.read(), await wanted[name].data.read()];
        const at = b.findIndex((value, i) => !(Math.abs(value - a[i]) <= tolerance * (1 + Math.abs(value))));
        equal(at, -1, `${name}[${at}] is ${a[at]}, not ${b[at]}, for ${shape}: ${JSON.stringify(net.stats())}`);
      }
    }
  }
  return { net, check };
}

function expectStats(net, wanted) {
  const stats = net.stats();
  deepStrictEqual(stats, { ...stats, ...wanted });
}

const NEGATE = through(['n'], [['Neg', ['x'], ['y']]]);

function convolution(convert, type) {
  const weights = { w: [convert(fresh(16 * 16 * 9).map((it) => it / 12)), [16, 16, 3, 3]], b: [convert(fresh(16))] };
  const nodes = [
    ['Cast', ['x'], ['a'], { to: type }],
    ['Conv', ['a', 'w', 'b'], ['c'], { pads: [1, 1, 1, 1] }],
    ['Conv', ['c', 'w', 'b'], ['d'], { pads: [1, 1, 1, 1] }],
    ['Cast', ['d'], ['y'], { to: 1 }],
  ];
  return through(['n', 16, 8, 8], nodes, weights);
}

async function checkFusion(file, options) {
  const { net, check } = await beside(file, options, 0.03);
  for (const start = Date.now(); net.stats().fused < 2; ) {
    ok(Date.now() - start < 40_000, JSON.stringify(net.stats()));
    for (const rows of [8, 2]) await check([rows, 16, 8, 8]);
  }
  for (const rows of [1, 8, 3, 2, 8]) await check([rows, 16, 8, 8]);
}

export const CASES = {
  async 'larger shapes leave the graphs of the smaller ones, up to a limit'() {
    const { net, check } = await beside(NEGATE);
    for (let length = 1; length <= 520; length++) await check([length * 50], 2);
    expectStats(net, { graphs: 512, replayed: 0 });
    for (const length of [1, 2, 300, 512, 520]) await check([length * 50]);
    expectStats(net, { graphs: 512, replayed: 4 });
  },

  async 'a failing shape leaves the other graphs'() {
    const pairs = { shape: [BigInt64Array.of(-1n, 2n)] };
    const nodes = [
      ['Reshape', ['x', 'shape'], ['r']],
      ['Neg', ['r'], ['y']],
    ];
    const { net, check } = await beside(through(['n'], nodes, pairs, ['m', 2]));
    await check([4], 3);
    for (let lap = 0; lap < 3; lap++)
      await rejects(net.run({ x: array(Float32Array, 100_001) }), { code: 'MODEL_FAILED' });
    await check([4]);
    expectStats(net, { graphs: 1, replayed: 2 });
  },

  async 'a graph goes when memory that it points into has gone'() {
    const { net, check } = await beside(linear(2, 2, [1, 0, 0, 1], [10, 20]), {}, 0.01);
    await check([2, 2], 3);
    // On a GPU, ONNX Runtime frees Gemm's row of ones for a longer one. Other arrays then take its place.
    if (!onGpu()) fail('isAllocated');
    await check([1 << 20, 2]);
    if (!onGpu()) expectStats(net, { graphs: 0 });
    const others = Array.from({ length: 32 }, () => array(Float32Array, 1 << 18).fill(7));
    await others[31].read();
    await check([2, 2], 3);
    expectStats(net, { graphs: 1 });
  },

  async 'a capture that fails is tried again, but not for ever'() {
    const { net, check } = await beside(NEGATE);
    fail('capture');
    await check([3], 4);
    expectStats(net, { graphs: 1, replayed: 1, whyNoGraphs: null });
    for (let lap = 0; lap < 12; lap++) {
      fail('capture');
      await check([5]);
    }
    match(net.stats().whyNoGraphs, /its capture failed/);
    await check([3]);
    expectStats(net, { graphs: 1, replayed: 2 });
  },

  async 'a graph that gives other values than a plain run is not used'() {
    // The inspector's next launch of a graph does nothing.
    const { net, check } = await beside(NEGATE);
    fail('launchGraph does nothing');
    await check([3], 2);
    expectStats(net, { graphs: 0 });
    await check([3], 2);
    expectStats(net, { graphs: 1, replayed: 1 });
  },

  async 'a file that pinring cannot read gets none'() {
    const net = await model(new URL('./random.ort', import.meta.url));
    const draws = new Set();
    for (let lap = 0; lap < 5; lap++)
      draws.add(String(await (await net.run({ x: array(Float32Array, 4) })).y.data.read()));
    equal(draws.size, 5);
    match(net.stats().whyNoGraphs, /cannot read/);
  },

  async 'an output that is a weight is right, and so is a branch with a node on the CPU'() {
    const outputs = { y: ['float', ['n']], bias: ['float', [1]] };
    const weights = { bias: [Float32Array.of(5)] };
    const nodes = [['Add', ['x', 'bias'], ['y']]];
    await (await beside(onnx({ inputs: { x: ['float', ['n']] }, outputs, nodes, weights }))).check([9], 6);

    const branch = { outputs: { z: ['float', []] }, nodes: [['Det', ['h'], ['z']]] };
    const steps = [
      ['Neg', ['x'], ['h']],
      ['Size', ['x'], ['size']],
      ['Cast', ['size'], ['any'], { to: 9 }],
      ['If', ['any'], ['y'], { then_branch: branch, else_branch: branch }],
    ];
    const net = await model(through(['n', 'n'], steps, {}, []));
    for (let k = 1; k < 8; k++) {
      const { y } = await net.run({ x: { data: array(Float32Array.of(k, 0, 0, 2)), shape: [2, 2] } });
      deepStrictEqual([...(await y.data.read())], [2 * k]);
    }
    match(net.stats().whyNoGraphs, /branches/);
  },

  async 'each shape of a convolution keeps its own plans'() {
    const { net, check } = await beside(convolution(halves, 10), { cuda: { fuse_conv_bias: false } }, 0.03);
    for (let lap = 0; lap < 4; lap++) for (const rows of [8, 2, 5]) await check([rows, 16, 8, 8]);
    expectStats(net, { graphs: 3, replayed: 6, fused: 0 });
    for (let rows = 9; rows < 25; rows++) await check([rows, 16, 8, 8], 2);
    ok(net.stats().graphs < 16);
    await check([8, 16, 8, 8]);
  },

  'half-precision convolutions are fused once their shape keeps coming': () => checkFusion(convolution(halves, 10)),

  async 'fuse_conv_bias is right for float32'() {
    const file = convolution((it) => it, 1);
    await checkFusion(file, { cuda: { fuse_conv_bias: true } });
    await (await beside(file, { graphs: false, cuda: { fuse_conv_bias: true } }, 0.03)).check([4, 16, 8, 8], 4);
  },

  async 'fused attention outlives the thread that queued it'() {
    const nodes = [
      ['Cast', ['x'], ['q'], { to: onGpu() ? 10 : 1 }],
      ['Abs', ['q'], ['k']],
      ['MultiHeadAttention@com.microsoft', ['q', 'k', 'q'], ['o'], { num_heads: 2 }],
      ['Cast', ['o'], ['y'], { to: 1 }],
    ];
    for (const cuda of [{}, { sdpa_kernel: 8 }]) {
      const { net, check } = await beside(through(['n', 256, 128], nodes), { cuda }, 0.02);
      for (const rows of [2, 1, 2]) {
        await check([rows, 256, 128], 3);
        await checkReturnsTo({ threads: 1 });
      }
      expectStats(net, { graphs: 2 });
    }
  },

  async 'tables from the host are neither leaked nor lost, and disposal is safe at any moment'() {
    const parts = Array.from({ length: 41 }, (_, i) => (i % 2 ? 'x' : 'w'));
    const file = through(['n'], [['Concat', parts, ['y'], { axis: 0 }]], { w: [fresh(150)] }, ['m']);
    const { net, check } = await beside(file);
    for (const length of [200, 7, 200, 33, 7]) await check([length], 3);
    expectStats(net, { graphs: 3 });

    const [x, y] = [array(Float32Array, 250), array(Float32Array, 8150)];
    for (const runs of [0, 1, 2, 3, 50, 3000]) {
      using doomed = await model(file, { graphs: runs < 100 });
      let before = 0;
      for (let lap = 1; lap <= runs; lap++) {
        doomed({ x }, { y });
        if (lap % 500 === 0) await y.read();
        if (lap === 500) before = process.memoryUsage.rss();
      }
      // A leaked table would be 64 KiB for each run.
      ok(before === 0 || process.memoryUsage.rss() - before < 80 << 20);
    }
    await y.read();
    await checkReturnsTo({ threads: 1, graphNodes: 3 });
  },
};
