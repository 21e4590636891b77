import { expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect, expectOutput, jobNamed, latch, opener, upTo } from './support.ts';

const open = opener();
const tasksOf = (results) => results.map(({ task }) => task);

/** Counts from `first` for ever, and tells how far it was read. */
function counting(first = 0) {
  const state = { pulled: 0, closed: false };
  async function* source() {
    try {
      for (;;) yield first + state.pulled++;
    } finally {
      state.closed = true;
    }
  }
  return Object.assign(state, { source: source() });
}

test.each([true, false])(
  'maps overlap with each other and with submit(), each in order (ordered: %s)',
  async (ordered) => {
    const pipe = await open({ producers: 2, slots: 3, ordered, maxQueued: 1 });
    const lists = upTo(20).map((id) => upTo(15).map((i) => id * 100 + i));
    const maps = lists.map((tasks) => collect(pipe.map(tasks)));
    expect(() => pipe.run()).toThrow(/must wait/);
    expectOutput(await pipe.submit(7), 7);
    for (const [i, results] of (await Promise.all(maps)).entries()) {
      expect(tasksOf(results)).toEqual(lists[i]);
      for (const result of results) expectOutput(result, result.task);
    }
    expect(tasksOf(await collect(pipe.map(3)))).toEqual([0, 1, 2]);
    expect(await collect(pipe.map([]))).toEqual([]);
    expect((await collect(pipe.run(2))).length).toBe(2);
  },
);

test.each([false, true])('a client that stops reading holds up nobody (lease: %s)', async (lease) => {
  const pipe = await open({ slots: 4 });
  const stalled = counting();
  const results = pipe.map(stalled.source, { ahead: 3, lease });
  await until(() => pipe.stats().chunks === 3);
  expect((await collect(pipe.map(50))).length).toBe(50);
  expect(stalled.pulled).toBe(3);
  await results.return();
  await until(() => stalled.closed);
  for (const _ of upTo(4)) expect(pipe.tryClaim()).not.toBeNull();
});

test.skipIf(!ReadableStream.from)('cancelling a stream of a map cancels a source that is idle', async () => {
  const pipe = await open();
  let isCancelled = false;
  const source = new ReadableStream({
    start: (controller) => controller.enqueue(1),
    cancel() {
      isCancelled = true;
    },
  });
  const reader = ReadableStream.from(pipe.map(source)).getReader();
  expectOutput((await reader.read()).value, 1);
  const pending = reader.read();
  await reader.cancel();
  expect([(await pending).done, isCancelled]).toEqual([true, true]);
  await pipe.run().return();
});

test("errors come at their place, skips are left out, and a source's error comes last", async () => {
  const pipe = await open();
  const bad = { fill: 'fail' };
  function* tasks() {
    yield* [1, { fill: 'skip' }, bad, 2];
    throw new Error('the source');
  }
  const ends = [];
  const last = await failureOf(collect(pipe.map(tasks(), { onError: (error) => ends.push(error) }), ends));
  expect([tasksOf(ends), ends[1].code, last.message]).toEqual([[1, bad, 2], 'CHUNK_FAILED', 'the source']);
  const seen = [];
  expect((await failureOf(collect(pipe.map(tasks()), seen))).task).toBe(bad);
  expect(tasksOf(seen)).toEqual([1]);
});

test.each(['sync', 'async'])('a %s source may refill one buffer, also while its tasks have to queue', async (kind) => {
  const pipe = await open({ slots: 2 }, jobNamed('values'));
  function* refilled() {
    const task = { numbers: new Int32Array(1) };
    for (; task.numbers[0] < 12; task.numbers[0]++) yield task;
  }
  async function* later() {
    yield* refilled();
  }
  const results = await collect(pipe.map(kind === 'sync' ? refilled() : later(), { ahead: 6 }));
  expect(results.map(({ meta }) => meta.numbers[0])).toEqual(upTo(12));
});

test('a queued task that cannot be copied fails at its place', async () => {
  const pipe = await open({ slots: 1 });
  const [bad, ends] = [{ call() {} }, []];
  await collect(pipe.map([1, bad, 2], { ahead: 3, onError: (error) => ends.push(error) }), ends);
  expect([tasksOf(ends), ends[1].code]).toEqual([[1, bad, 2], 'CHUNK_FAILED']);
});

test('a signal or an abort ends it at once', async () => {
  const pipe = await open({ slots: 1 });
  const held = { latch: latch().words };
  const controller = new AbortController();
  const ends = [controller.signal, AbortSignal.abort('before'), undefined].map((signal) =>
    failureOf(collect(pipe.map([held, 1], { signal, onError() {} }))),
  );
  controller.abort('signal');
  await pipe.abort('abort');
  expect(await Promise.all(ends)).toEqual(['signal', 'before', 'abort']);
});

test('close() finishes the tasks that were taken, and a map that had more says so', async () => {
  const pipe = await open({ slots: 2 });
  const leased = pipe.map(5, { lease: true, ahead: 1 });
  const [whole, cut] = [pipe.map([1, 2, 3], { ahead: 3 }), pipe.map(9, { ahead: 2 })];
  const starved = pipe.map(3, { lease: true, ahead: 3 });
  await pipe.close();
  expect(tasksOf(await collect(whole))).toEqual([1, 2, 3]);
  for (const [results, tasks] of [
    [cut, [0, 1]],
    [leased, [0]],
    [starved, []],
  ]) {
    const seen = [];
    expect((await failureOf(collect(results, seen))).code).toBe('CLOSED');
    expect(tasksOf(seen)).toEqual(tasks);
    for (const result of seen) expectOutput(result, result.task);
  }
});

test('only a reader that waits behind leases gets WOULD_DEADLOCK', async () => {
  const pipe = await open({ slots: 2, leaseTimeoutMs: 20 });
  const slow = pipe.map(4, { lease: true, ahead: 4 });
  expect((await failureOf(collect(pipe.map(3, { onError() {} })))).code).toBe('WOULD_DEADLOCK');
  const seen = [];
  for await (const lease of slow) seen.push(lease.task, lease.release());
  expect(seen.filter(Number.isInteger)).toEqual([0, 1, 2, 3]);
});

test('close() does not wait for ever for an unread map that is behind leases', async () => {
  const pipe = await open({ slots: 1, leaseTimeoutMs: 20 });
  const unread = pipe.map(9, { ahead: 2 });
  const lease = await pipe.submit(5, { lease: true });
  const seen = [(await unread.next()).value];
  await pipe.close();
  expect((await failureOf(collect(unread, seen))).code).toBe('CLOSED');
  expect(tasksOf(seen)).toEqual([0, 1]);
  expectOutput(lease, 5);
});

test('misuse is thrown at the call', async () => {
  const pipe = await open();
  for (const args of [[], ['abc'], [1, { ahead: '1' }], [1, { head: 1 }]])
    expect(() => pipe.map(...args)).toThrow(TypeError);
  expect(() => pipe.map(1, { ahead: 0 })).toThrow(RangeError);
  await collect(pipe.run(1));
});
