import 'pinring/onnxruntime';
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import ort from 'onnxruntime-node';
import { model } from 'pinring';
import { describe, expect, test } from 'vitest';
import { findCopies } from '../../lib/onnxruntime/copies.ts';
import { findPadding } from '../../lib/onnxruntime/padding.ts';
import { SUITE } from '../models/backend-cases.ts';
import { canRunModels, LOOP, linear, onnx } from '../models/support.ts';
import { lacks } from '../support/gpu.ts';
import { failureOf, onGpu, runScript, scratchFolder } from '../support/index.ts';

const { InferenceSession, Tensor } = ort;
const open = (file, options = {}) => InferenceSession.create(file, { executionProviders: ['pinring'], ...options });
const floats = (values, dims) => new Tensor('float32', Float32Array.from(values), dims);
const plain = (outputs) => Object.entries(outputs).map(([name, { type, dims, data }]) => [name, type, dims, data]);

const typed = (shape) =>
  onnx({
    inputs: { x: ['float', shape], flags: ['bool', shape], counts: ['int64', shape] },
    outputs: { negative: ['float', shape], flipped: ['bool', shape], twice: ['int64', shape] },
    nodes: [
      ['Neg', ['x'], ['negative']],
      ['Not', ['flags'], ['flipped']],
      ['Add', ['counts', 'counts'], ['twice']],
    ],
  });
const feeds = {
  x: floats([1, 2], [1, 2]),
  flags: new Tensor('bool', [true, false], [1, 2]),
  counts: new Tensor('int64', [2n ** 60n + 1n, -3n], [1, 2]),
};
const GROWING = onnx({
  inputs: { x: ['float', [1]], 'past_key_values.0.key': ['float', ['past']] },
  outputs: { 'present.0.key': ['float', ['total']] },
  nodes: [['Concat', ['past_key_values.0.key', 'x'], ['present.0.key'], { axis: 0 }]],
});

describe.skipIf(!canRunModels)("the execution provider 'pinring'", () => {
  test.each([
    ['fixed', [1, 2]],
    ['open', ['batch', 2]],
  ])("has onnxruntime-node's metadata, answers, fetches and release(), with %s shapes", async (_name, shape) => {
    const [ours, theirs] = [await open(typed(shape)), await InferenceSession.create(typed(shape))];
    for (const key of ['inputNames', 'outputNames', 'inputMetadata', 'outputMetadata'])
      expect(ours[key]).toEqual(theirs[key]);
    for (const args of [
      [feeds],
      [{ ...feeds, unused: feeds.x }],
      [feeds, ['twice', 'negative']],
      [feeds, { flipped: null }],
    ])
      expect(plain(await ours.run(...args))).toEqual(plain(await theirs.run(...args)));
    const negative = floats([0, 0], [1, 2]);
    expect([...(await ours.run(feeds, { negative })).negative.data, ...negative.data]).toEqual([-1, -2, -1, -2]);
    await expect(ours.run(feeds, { negative: floats([0], [1]) })).rejects.toThrow('dims [1, 2]');
    await expect(ours.run({ ...feeds, flags: new Tensor('uint8', [1, 0], [1, 2]) })).rejects.toThrow('bool, not uint8');
    await expect(ours.run({ ...feeds, x: floats([1], [1, 1]) })).rejects.toThrow("'x'");

    const last = ours.run(feeds);
    await Promise.all([ours.release(), theirs.release()]);
    expect((await last).negative).toBeInstanceOf(Tensor);
    expect((await failureOf(ours.run(feeds))).message).toBe((await failureOf(theirs.run(feeds))).message);
  });

  test('takes and gives float16', async () => {
    const cast = (to) => ['Cast', [to === 1 ? 'x' : 'wide'], [to === 1 ? 'wide' : 'y'], { to }];
    const session = await open(
      onnx({ inputs: { x: ['float16', [2]] }, outputs: { y: ['float16', [2]] }, nodes: [cast(1), cast(10)] }),
    );
    const x = new Tensor('float16', Uint16Array.of(0, 0x3c00, 0xc000).subarray(1), [2]);
    expect([...(await session.run({ x })).y.data]).toEqual([...x.data]);
    await session.release();
  });

  test('gives each of many callers its own rows', async () => {
    const session = await open(linear(2, 1, [1, 100]));
    const numbers = Array.from({ length: 200 }, (_, at) => at);
    const answers = await Promise.all(numbers.map((at) => session.run({ x: floats([at, 1], [1, 2]) })));
    expect(answers.map(({ y }) => [y.dims, ...y.data])).toEqual(numbers.map((at) => [[1, 1], at + 100]));
    await session.release();
  });

  test('leaves the event loop free during a run', async () => {
    const session = await open(LOOP);
    let turns = 0;
    const timer = setInterval(() => turns++, 0);
    // Longer and longer, until one run has let timers fire.
    for (let steps = 1000n; turns < 3; steps *= 2n) {
      turns = 0;
      await session.run({ steps: new Tensor('int64', [steps], []) });
    }
    clearInterval(timer);
    expect(turns).toBeGreaterThanOrEqual(3);
    await session.release();
  });

  test("keeps a decoder's cache on the device, unless it is told otherwise", async () => {
    const step = async (session, value, past) =>
      (await session.run({ x: floats([value], [1]), 'past_key_values.0.key': past }))['present.0.key'];
    const [session, onHost] = [await open(GROWING), await open(GROWING, { preferredOutputLocation: 'cpu' })];
    const first = await step(session, 1, floats([], [0]));
    const [left, right] = await Promise.all([step(session, 2, first), step(onHost, 3, first)]);
    first.dispose();
    expect([left.location, right.location]).toEqual(['gpu-buffer', 'cpu']);
    expect([...(await left.getData(true)), ...right.data]).toEqual([1, 2, 1, 3]);
    await Promise.all([session.release(), onHost.release()]);
  });

  test('honours an option, or refuses it', async () => {
    const file = linear(1, 1, [2]);
    const session = await open(file, {
      freeDimensionOverrides: { batch: 3 },
      intraOpNumThreads: 0,
      graphOptimizationLevel: 'all',
    });
    expect(session.inputMetadata[0].shape).toEqual([3, 1]);
    await expect(session.run({ x: floats([1, 2, 3], [3, 1]) }, { terminate: true })).rejects.toThrow('terminate');
    await session.release();
    const refused = {
      enableProfiling: true,
      graphOptimizationLevel: 'basic',
      optimizedModelFilePath: 'x',
      logSeverityLevel: 0,
      preferredOutputLocation: 'texture',
    };
    for (const [key, value] of Object.entries(refused)) await expect(open(file, { [key]: value })).rejects.toThrow(key);
    await expect(open(file, { executionProviders: [{ name: 'pinring', maxrows: 1 }] })).rejects.toThrow('maxrows');
  });

  test('pads texts only where that changes nothing, and only to lengths that the model takes', async () => {
    const tokens = ['int64', ['batch', 'length']];
    const paddingOf = async (nodes, shape, weights) => {
      const inputs = { input_ids: tokens, attention_mask: tokens };
      using net = await model(
        onnx({
          inputs,
          outputs: { y: ['float', shape] },
          nodes: [['Cast', ['input_ids'], ['x'], { to: 1 }], ...nodes],
          weights,
        }),
      );
      return await findPadding(net);
    };
    expect(await paddingOf([['Neg', ['x'], ['y']]], tokens[1])).toEqual({ length: [16, 32, 64, 128, 256, 512] });
    expect(await paddingOf([['ReduceMean', ['x'], ['y'], { axes: [1] }]], ['batch', 1])).toBeUndefined();
    const positions = [
      ['Shape', ['x'], ['end'], { start: 1 }],
      ['Slice', ['table', 'zero', 'end'], ['places']],
      ['Add', ['x', 'places'], ['y']],
    ];
    const weights = { table: [new Float32Array(77).fill(1)], zero: [BigInt64Array.of(0n)] };
    expect(await paddingOf(positions, tokens[1], weights)).toEqual({ length: [16, 32, 64] });
  });
});

test.skipIf(!canRunModels || (await lacks(() => existsSync(SUITE))))(
  "passes ONNX's backend tests",
  async () => {
    const count = onGpu ? Math.min(8, availableParallelism()) : 1;
    const script = new URL('./backend.child.ts', import.meta.url);
    const shards = await Promise.all(
      Array.from({ length: count }, (_, at) => runScript(script, [at, count], { timeoutMs: 200_000 })),
    );
    for (const { status, signal, stdout, stderr } of shards) {
      // A session is freed in the background, so the cause may be the case before the last.
      const [before, last] = stdout.trimEnd().split('\n').slice(-2);
      const cause = stderr.replace(/^pinring: ONNX Runtime runs part.*\n/gm, '').slice(0, 3000);
      expect([status, signal], `It ended in ${last}, after ${before}\n${cause}`).toEqual([0, null]);
    }
    const lines = shards.flatMap(({ stdout }) => stdout.split('\n'));
    const [passed, onlyTheirs] = ['passed', 'onlyTheirs'].map((it) => lines.filter((line) => line.includes(` ${it} `)));
    console.log(
      `${passed.length} passed. Only onnxruntime-node's CPU provider passes: ${onlyTheirs.join('\n') || 'none'}`,
    );
    if (!onGpu) expect(onlyTheirs).toEqual([]);
    expect(passed.length).toBeGreaterThanOrEqual(950);
  },
  210_000,
);

test('finds the copies of onnxruntime-common where npm, pnpm and Bun put them', () => {
  const { path, remove } = scratchFolder();
  const at = (name) => join(path, name.replaceAll('~', 'node_modules'));
  const copies = ['~', '~/@scope/a/~/onnxruntime-node/~', 'app/~/.pnpm/common@1/~', 'app/~/.bun/common@2/~'].map(
    (it) => `${it}/onnxruntime-common`,
  );
  for (const folder of [...copies, 'app/~/.pnpm/b@1/~/b', 'app/~/.bun/c@1/~/@scope/c'])
    mkdirSync(at(folder), { recursive: true });
  const links = {
    'app/~/b': 'app/~/.pnpm/b@1/~/b',
    'app/~/.pnpm/b@1/~/onnxruntime-common': copies[2],
    'app/~/@scope/c': 'app/~/.bun/c@1/~/@scope/c',
    'app/~/.bun/c@1/~/onnxruntime-common': copies[3],
    'app/~/itself': 'app',
    'app/~/broken': 'absent',
  };
  for (const [name, target] of Object.entries(links)) {
    mkdirSync(dirname(at(name)), { recursive: true });
    symlinkSync(at(target), at(name));
  }
  writeFileSync(at('app/main.js'), '');
  expect(findCopies([at('app/main.js')]).sort()).toEqual(copies.map(at).sort());
  remove();
});
