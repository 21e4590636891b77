// A failure belongs to the work that failed: to what a refused run wrote, and to what was computed from that.
import {
  array,
  cast,
  elementwise,
  imageDecoder,
  kernel,
  matmul,
  model,
  pinned,
  reduce,
  Stream,
  sort,
  synchronize,
  task,
} from 'pinring';
import { describe, expect, test } from 'vitest';
import { canDecode, fixture } from '../media/pictures.ts';
import { failureOf } from '../support/index.ts';
import { canRunModels, LOOKUP, LOOP, linear, onnx } from './support.ts';

const ONE = { grid: 1, block: 1 };
const BAD = 99;
const FAILED = 'MODEL_FAILED';
const ids = (...values) => ({ ids: array(Int32Array.from(values)) });
const seen = (data) =>
  data.read().then(
    (values) => [...values],
    ({ code }) => code,
  );
const lookUp = canRunModels ? await model(LOOKUP) : undefined;
function answerTo(id, y = array(Float32Array, 1)) {
  lookUp(ids(id), { y });
  return y;
}

describe.skipIf(!canRunModels)('a refused run', () => {
  test('fails every read of its output until that is written again, and nobody else', async () => {
    const bad = answerTo(BAD, answerTo(7));
    expect(await seen(answerTo(3))).toEqual([103]);
    expect([await seen(bad), await seen(bad), await task(() => seen(bad))]).toEqual([FAILED, FAILED, FAILED]);
    expect((await failureOf(bad.read(pinned(Float32Array, 1)))).code).toBe(FAILED);
    await synchronize();
    expect(await seen(answerTo(4, bad))).toEqual([104]);
    expect(await seen(answerTo(BAD).fill(1))).toEqual([1]);
    await answerTo(BAD, bad).write(Float32Array.of(2));
    expect(await seen(bad)).toEqual([2]);
    expect((await failureOf(synchronize())).code).toBe(FAILED);
  });

  test('fails only its own part of an array', async () => {
    const pool = array(Float32Array, 3);
    for (const [at, id] of [1, BAD, 3].entries()) answerTo(id, pool.subarray(at, at + 1));
    const parts = [0, 1, 2].map((at) => seen(pool.subarray(at, at + 1)));
    expect([await Promise.all(parts), await seen(pool)]).toEqual([[[101], FAILED, [103]], FAILED]);
    pool.subarray(1, 2).fill(0);
    expect(await seen(pool)).toEqual([101, 0, 103]);
  });

  test('fails what is computed from it, by any kind of work and on any stream', async () => {
    const [double, twice] = [await model(linear(1, 1, [2])), await elementwise('x *= 2', { x: Float32Array })];
    const move = await kernel('__global__ void move(float* from, float* to) { *to = *from; }', 'move');
    const into = (work) => (x) => {
      const y = array(Float32Array, 1);
      work(x, y);
      return y;
    };
    const steps = [
      into((x, y) => y.write(x)),
      into((x, y) => move(ONE, x, y)),
      into((x, y) => double({ x }, { y })),
      into((x, y) => new Stream().run(() => move(ONE, x, y))),
      (x) => twice({ x }) ?? x,
      (x) => sort(x) ?? x,
      (x) => reduce(x, 'sum'),
      (x) => cast(x, Float64Array),
      (x) => matmul(x, x, { m: 1, n: 1, k: 1 }),
    ];
    for (const step of steps) {
      const [bad, good] = [step(answerTo(BAD)), step(answerTo(1))];
      expect([(await seen(good))[0] > 100, await seen(bad)], String(step)).toEqual([true, FAILED]);
    }
    expect((await failureOf(double.run({ x: answerTo(BAD) }))).code).toBe(FAILED);
    await synchronize();
  });

  test("does not stay in an operator's scratch memory, nor in a kernel's once it has been read", async () => {
    const sumAfter = (id) => {
      const many = array(Float32Array, 1 << 20);
      answerTo(id, many.subarray(0, 1));
      return reduce(many, 'sum');
    };
    const [bad, good] = [sumAfter(BAD), sumAfter(2)];
    expect([await seen(good), await seen(bad)]).toEqual([[102], FAILED]);

    const move = await kernel('__global__ void move(const float* from, float* to) { *to = *from; }', 'move');
    const scratch = array(Float32Array, 1);
    const reads = [BAD, 5].map((id) => {
      const y = array(Float32Array, 1);
      move(ONE, answerTo(id), scratch);
      move(ONE, scratch, y);
      return seen(y);
    });
    expect(await Promise.all(reads)).toEqual([FAILED, [105]]);
  });

  test.skipIf(!canDecode)('is forgotten where an image decoder has written, and only there', async () => {
    const decode = await imageDecoder({ width: 2, height: 2 });
    const file = fixture('422');
    const files = { length: 1, values: array(file), offsets: array(Int32Array.of(0, file.length)) };
    const expected = await seen(decode(files).pixels);
    const out = array(Float32Array, 13);
    const [pixels, rest] = [out.subarray(0, 12), out.subarray(12)];
    for (const part of [pixels, rest]) answerTo(BAD, part.subarray(0, 1));
    decode(files, { out });
    expect([await seen(pixels), await seen(rest)]).toEqual([expected, FAILED]);
    expect(expected).toHaveLength(12);
    expect((await failureOf(synchronize())).code).toBe(FAILED);
  });

  test("outlasts someone else's synchronize(), and a shorter run", async () => {
    const twice = await elementwise('x *= 2', { x: Float32Array });
    const x = answerTo(BAD);
    const told = failureOf(synchronize());
    twice({ x });
    expect([await seen(x), (await told).code]).toEqual([FAILED, FAILED]);

    const y = array(Float32Array, 2);
    lookUp(ids(BAD, 1), { y });
    answerTo(3, y);
    expect([await seen(y.subarray(0, 1)), await seen(y)]).toEqual([[103], FAILED]);
  });

  test('that nobody reads is told once by synchronize(), on its own stream', async () => {
    answerTo(BAD);
    await task(() => synchronize());
    expect((await failureOf(synchronize())).code).toBe(FAILED);
    await synchronize();
  });
});

describe.skipIf(!canRunModels)('a signal', () => {
  test('stops a run that would not end, and keeps one that waits from starting', async () => {
    const net = await model(LOOP);
    const steps = (count) => ({ steps: array(BigInt64Array.of(count)) });
    const [running, waiting] = [new AbortController(), new AbortController()];
    const runs = [running, waiting].map(({ signal }) => failureOf(net.run(steps(1n << 50n), { signal })));
    waiting.abort('second');
    expect(await runs[1]).toBe('second');
    await task(() => array(Float32Array, 1).read());
    running.abort('first');
    expect(await runs[0]).toBe('first');
    expect(await seen((await net.run(steps(3n))).y.data)).toEqual([3]);
    expect(net.stats().runs).toBe(1);
    expect(await failureOf(net.run(steps(1n), { signal: AbortSignal.abort('early') }))).toBe('early');
  });
});

test.skipIf(!canRunModels).each([true, false])(
  'a convolution refuses a shape every time, and goes on, with graphs %s',
  async (graphs) => {
    const file = onnx({
      inputs: { x: ['float', [1, 1, 'n']] },
      outputs: { y: ['float', [1, 1, 'm']] },
      weights: { w: [Float32Array.of(1, 1, 1, 1), [1, 1, 4]] },
      nodes: [['Conv', ['x', 'w'], ['y']]],
    });
    using net = await model(file, { graphs });
    const outcomes = [];
    for (const length of [2, 2, 5, 2, 2, 5, 5]) {
      const run = net.run({ x: { data: array(new Float32Array(length).fill(1)), shape: [1, 1, length] } });
      outcomes.push(
        await run.then(
          ({ y }) => seen(y.data),
          ({ code }) => code,
        ),
      );
    }
    expect(outcomes).toEqual([FAILED, FAILED, [4, 4], FAILED, FAILED, [4, 4], [4, 4]]);
  },
);
