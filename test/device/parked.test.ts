// The deadlock rules of docs/streams.md.
import { array, kernel, pin, pinned, pipeline, Stream, task } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import { isHeld, latch, listOf, loadAdd, openLatches, scenario, word } from './support.ts';

const add = await loadAdd();
afterEach(openLatches);

describe('while a stream is parked, other code can', () => {
  async function whileParked(fn) {
    using parked = new Stream();
    const open = latch(parked);
    await fn();
    expect(await isHeld(parked.record())).toBe(true);
    open();
    await parked.synchronize();
  }

  test('allocate, launch, copy and dispose in new tasks', () =>
    whileParked(async () => {
      const run = async (i) => {
        using values = array(Int32Array, 1 << 20);
        add({ threads: 1 }, values, array(Int32Array.of(i)), 1, 1);
        return await listOf(values.subarray(0, 1));
      };
      const tasks = Array.from({ length: 40 }, (_, i) => task(() => run(i)));
      expect(await Promise.all(tasks)).toEqual(tasks.map((_, i) => [i + 1]));
    }));

  test('keep more streams busy than the device has queues', () =>
    whileParked(async () => {
      const run = async (i) => {
        using values = array(Int32Array, 1 << 20);
        for (let round = 0; round < 10; round++) add({ threads: values.length }, values, values, i, values.length);
        return (await values.subarray(0, 1).read(word(Int32Array)))[0];
      };
      const tasks = Array.from({ length: 40 }, (_, i) => task(() => run(i)));
      expect(await Promise.all(tasks)).toEqual(tasks.map((_, i) => 10 * i));
    }));

  test('load a new kernel', () =>
    whileParked(async () => {
      const one = await kernel('__global__ void whileParked(int* out) { *out = 1; }', 'whileParked');
      const out = array(Int32Array, 1);
      one({ grid: 1, block: 1 }, out);
      expect(await listOf(out)).toEqual([1]);
    }));

  test('pin, unpin and pin again', () =>
    whileParked(async () => {
      const view = new Int32Array(new SharedArrayBuffer(4096));
      for (const value of [1, 2]) {
        using _lock = pin(view);
        expect((await array(Int32Array, 1024).fill(value).read(view))[9]).toBe(value);
      }
      expect(await array(Int32Array, 1).fill(3).read(pinned(Int32Array, 1))).toEqual(Int32Array.of(3));
    }));

  test('open, use and close a pipeline', () =>
    whileParked(async () => {
      const pipe = await pipeline(new URL('./echo.job.ts', import.meta.url), { producers: 1 });
      expect([...(await pipe.submit(4)).output.y]).toEqual([4, 4]);
      await pipe.close();
    }));
});

test('what would wait for a stream parked in the driver is WOULD_DEADLOCK, and works after its release', async () => {
  const { during, after } = (await scenario('refusals')).value;
  const { knownKernel, ...refused } = during;
  expect(knownKernel.code).toBe('ok');
  expect(Object.keys(refused)).toEqual(['newKernel', 'random', 'matmul', 'streams']);
  for (const outcome of Object.values(refused)) {
    expect(outcome).toMatchObject({ code: 'WOULD_DEADLOCK', message: expect.stringContaining('before parking') });
  }
  expect(Object.values(after)).toEqual(Array(5).fill({ code: 'ok' }));
});

test('a disposed stream stays parked, and runs on when it is released', async () => {
  const stream = new Stream();
  const written = word();
  const open = latch(stream);
  stream.writeValue(written, 1);
  const end = stream.record();
  stream.dispose();
  expect(await isHeld(end)).toBe(true);
  open();
  await end.synchronize();
  expect(written[0]).toBe(1);
});

test('a process with parked streams ends by itself', async () => {
  expect((await scenario('endParked')).value).toBe('ended');
});

test('process.exit() ends a process with parked streams in two threads', async () => {
  expect((await scenario('exitParked')).status).toBe(0);
});
