import { array, Stream, synchronize, task, withPriority } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { latch, listOf, openLatches, scenario } from './support.ts';

afterEach(openLatches);

const id = () => Stream.current.id;

describe('a task', () => {
  test('resolves to its value, or rejects with its error', async () => {
    expect(await task(() => 5)).toBe(5);
    const error = new Error('mine');
    expect(await failureOf(task(() => Promise.reject(error)))).toBe(error);
    expect((await failureOf(task(() => JSON.parse('')))).name).toBe('SyntaxError');
  });

  test('keeps its stream and device across await, then, timers and thenables', async () => {
    const run = async () => {
      const where = () => `${Stream.current.device} ${id()}`;
      const seen = [where()];
      // biome-ignore lint/suspicious/noThenProperty: a thenable is what is tested
      const thenable = { then: (resolve) => resolve(seen.push(where())) };
      await array(Uint8Array, 1).read();
      seen.push(where(), await synchronize().then(where));
      for (const later of [setTimeout, setImmediate, queueMicrotask, process.nextTick]) {
        seen.push(await new Promise((resolve) => later(() => resolve(where()))));
      }
      await thenable;
      expect(seen).toEqual(Array(8).fill(seen[0]));
      return seen[0];
    };
    const places = await Promise.all([task(run), task(run), task(run, { device: 'cpu:1' })]);
    expect(new Set(places).size).toBe(3);
    expect(places[2]).toMatch(/^cpu:1 /);
    // biome-ignore lint/suspicious/noThenProperty: a thenable is what is tested
    const returned = await task(() => ({ then: (resolve) => resolve(Stream.current.priority) }), { priority: 'low' });
    expect(returned).toBe('low');
  });

  test("starts on its parent's device, with another stream", async () => {
    const inner = () => task(() => [Stream.current.device, id()]);
    const [outerId, [device, innerId]] = await task(async () => [id(), await inner()], { device: 'cpu:1' });
    expect(device).toBe('cpu:1');
    expect(innerId).not.toBe(outerId);
  });

  test('never shares a stream with the 300 that run beside it', async () => {
    const run = async (i) => [id(), (await array(Int32Array, 1).fill(i).read())[0]];
    const results = await Promise.all(Array.from({ length: 300 }, (_, i) => task(() => run(i))));
    expect(new Set([id(), ...results.map(([stream]) => stream)]).size).toBe(301);
    expect(results.map(([, value]) => value)).toEqual(results.map((_, i) => i));
  });

  test('keeps its stream from others until its work is done', async () => {
    const [parkedId, open] = await task(() => [id(), latch()]);
    for (let i = 0; i < 20; i++) expect(await task(() => synchronize().then(id))).not.toBe(parkedId);
    open();
  });

  test('10,000 in turn leave a handful of streams', async () => {
    const values = array(Int32Array, 1);
    const ids = new Set();
    for (let i = 0; i < 10_000; i++) {
      await task(() => {
        ids.add(id());
        if (i % 50 === 49) return values.fill(i).read();
      });
    }
    expect(ids.size).toBeLessThan(10);
    expect(await listOf(values)).toEqual([9999]);
  });

  test('10,000 at once work on the CPU device, and give their threads back', async () => {
    const { value } = await scenario('crowd', { PINRING_DEVICE: 'cpu' });
    expect(value).toEqual({ streams: 10_000, right: 10_000, again: true });
  });

  test("leaves a late callback on the thread's stream, and its own Stream DISPOSED", async () => {
    const { late, stream } = await task(() => ({
      stream: Stream.current,
      late: new Promise((resolve) => setTimeout(() => resolve(id()))),
    }));
    expect(await late).toBe(id());
    expect((await failureOf(() => stream.record())).code).toBe('DISPOSED');
  });

  test('can hand an explicit stream to another', async () => {
    using stream = await task(() => new Stream());
    const values = await task(() => stream.run(() => array(Int32Array, 1).fill(2)));
    expect(await task(() => stream.run(async () => [id(), await listOf(values)]))).toEqual([stream.id, [2]]);
  });

  test.each([
    [() => task(), /must be a function/],
    [() => task(() => {}, { stream: 1 }), /no option 'stream'/],
    [() => task(() => {}, { priority: 0 }), /priority must be one of/],
    [() => withPriority('top', () => {}), /'top'/],
    [() => withPriority('high'), /must be a function/],
    [() => synchronize(0), /device must be/],
  ])('refuses misuse %#', async (attempt, message) => {
    expect((await failureOf(attempt)).message).toMatch(message);
  });
});

describe('priority', () => {
  test.each(['high', 'normal', 'low'])('%s reaches the stream, and not a new task', async (priority) => {
    const run = async () => [Stream.current.priority, await task(() => Stream.current.priority)];
    expect(await task(run, { priority })).toEqual([priority, 'normal']);
    expect(await withPriority(priority, run)).toEqual([priority, 'normal']);
  });

  test('is restored after its scope, also on a throw', () =>
    task(async () => {
      const before = Stream.current;
      const inside = withPriority('high', () => synchronize().then(() => Stream.current.priority));
      expect(Stream.current).toBe(before);
      expect(await inside).toBe('high');
      expect(() => withPriority('low', () => JSON.parse(''))).toThrow();
      await failureOf(withPriority('low', () => Promise.reject(new Error('mine'))));
      expect(Stream.current).toBe(before);
    }));

  test("changes reuse the task's streams, and keep its arrays in order", () =>
    task(async () => {
      const ids = new Set([id()]);
      const values = array(Int32Array, 1);
      const open = latch();
      values.fill(-1);
      for (let i = 0; i < 99; i++) {
        withPriority(['high', 'normal', 'low'][i % 3], () => ids.add(id()) && values.fill(i));
      }
      open();
      expect([ids.size, await listOf(values)]).toEqual([3, [98]]);
    }));
});
