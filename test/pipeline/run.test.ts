import { PinringError, type Pipeline, pipeline } from 'pinring';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect, expectBoom, expectOutput, latch, opener, probe, sharedWords, upTo } from './support.ts';

const open = opener();
const tasksOf = (results) => results.map(({ task }) => task?.n ?? task);

describe('run', () => {
  let pipe: Pipeline;
  beforeAll(async () => {
    pipe = await pipeline(probe, { producers: 2, slots: 4 });
  });
  afterAll(() => pipe.close());

  test('a count gives tasks from 0, in order, and the index counts on across runs', async () => {
    const results = await collect(pipe.run(200));
    expect(tasksOf(results)).toEqual(upTo(200));
    for (const result of results) expectOutput(result, result.task);
    const [next] = await collect(pipe.run(1));
    expect([...results, next].map(({ index }) => index - results[0].index)).toEqual(upTo(201));
  });

  test('no tasks give no results', async () => {
    for (const tasks of [0, [], (async function* () {})()]) expect(await collect(pipe.run(tasks))).toEqual([]);
  });

  test.each(['sync', 'async'])('a %s iterable is pulled only as slots come free, and closed by break', async (kind) => {
    let [pulled, closed] = [0, false];
    function* numbers() {
      try {
        for (;;) yield pulled++;
      } finally {
        closed = true;
      }
    }
    async function* later() {
      yield* numbers();
    }
    let read = 0;
    for await (const result of pipe.run(kind === 'sync' ? numbers() : later())) {
      expectOutput(result, read++);
      await pipe.consumers[0].thread();
      expect(pulled).toBeLessThanOrEqual(read + pipe.slots);
      if (read === 20) break;
    }
    await until(() => closed);
  });

  test('results flow while an async iterable waits for them', async () => {
    let read = 0;
    async function* echo() {
      for (let n = 0; n < 10; n++) {
        yield n;
        await until(() => read > n);
      }
    }
    for await (const result of pipe.run(echo())) expectOutput(result, read++);
    expect(read).toBe(10);
  });

  test("an iterable's error comes after the results before it", async () => {
    const error = new Error('no more');
    function* broken() {
      yield* upTo(6);
      throw error;
    }
    async function* brokenLater() {
      yield* broken();
    }
    for (const tasks of [broken(), brokenLater()]) {
      const results = [];
      expect(await failureOf(collect(pipe.run(tasks), results))).toBe(error);
      expect(tasksOf(results)).toEqual(upTo(6));
    }
  });

  test('break drops what is unread, and the next run gets only its own results', async () => {
    for (let round = 0; round < 30; round++) {
      for await (const { task } of pipe.run(Infinity)) if (task === round % 5) break;
      const results = await collect(pipe.run([500, 501, 502]));
      expect(tasksOf(results)).toEqual([500, 501, 502]);
      for (const result of results) expectOutput(result, result.task);
    }
  });

  test('overlapping next() calls are answered in order', async () => {
    const run = pipe.run(6);
    const steps = await Promise.all(upTo(8).map(() => run.next()));
    expect(steps.map(({ done, value }) => (done ? 'done' : value.task))).toEqual([...upTo(6), 'done', 'done']);
  });

  test('a skipped chunk is left out', async () => {
    const tasks = [0, { fill: 'skip' }, 2, { fill: 'skip' }, 4, { fill: 'skip' }];
    expect(tasksOf(await collect(pipe.run(tasks)))).toEqual([0, 2, 4]);
  });

  test.each([
    ['slot', { n: 2, fill: 'fail' }],
    ['chunk', { n: 2, meta: { act: 'fail' } }],
  ])('%s.fail() throws at its place in the order', async (_, bad) => {
    const results = [];
    const error = await failureOf(collect(pipe.run([0, 1, bad, 3]), results));
    expect(tasksOf(results)).toEqual([0, 1]);
    expect(error).toBeInstanceOf(PinringError);
    expect([error.code, error.index]).toEqual(['CHUNK_FAILED', results[1].index + 1]);
    expect(error.task).toBe(bad);
    expectBoom(error.cause);
  });

  test('onError gets each failure in order, and the run goes on', async () => {
    const order = [];
    const tasks = [0, { n: 1, fill: 'fail' }, 2, { n: 3, meta: { act: 'fail' } }, 4];
    for await (const { task } of pipe.run(tasks, { onError: (error) => order.push(`!${error.task.n}`) }))
      order.push(task);
    expect(order).toEqual([0, '!1', 2, '!3', 4]);
  });

  test('an onError that throws ends the run', async () => {
    const onError = () => {
      throw 'enough';
    };
    expect(await failureOf(collect(pipe.run([{ fill: 'fail' }, 1], { onError })))).toBe('enough');
    expectOutput(await pipe.submit(1), 1);
  });

  test('runs overlap with each other and with calls, also calls made while a result is in hand', async () => {
    const nested = async () => {
      for await (const { task } of pipe.run(20)) expectOutput(await pipe.submit(task + 100), task + 100);
    };
    const [first, second] = await Promise.all([collect(pipe.run(50)), collect(pipe.run(30)), nested()]);
    expect([tasksOf(first), tasksOf(second)]).toEqual([upTo(50), upTo(30)]);
  });

  test('a run goes on beside calls that always fill the queue', async () => {
    let isOver = false;
    const callers = upTo(12).map(async () => {
      while (!isOver) await pipe.submit(1);
    });
    expect(tasksOf(await collect(pipe.run(10)))).toEqual(upTo(10));
    isOver = true;
    await Promise.all(callers);
  });

  test('several leases keep their contents, and one is held while the rest flow', async () => {
    const held = [];
    for await (const lease of pipe.run(60, { lease: true })) {
      expectOutput(lease, lease.task);
      if (held.length < 3) held.push(lease);
      else lease.release();
    }
    for (const [n, lease] of held.entries()) {
      expectOutput(lease, n);
      expect(lease.input.words[5]).toBe(n * 1000 + 5);
      expect(lease.output.words.buffer).toBeInstanceOf(SharedArrayBuffer);
      lease[Symbol.dispose]();
      lease.release();
    }
  });

  test('a run ends although its leases hold every slot', async () => {
    async function* later() {
      yield* upTo(4);
    }
    for (const tasks of [4, upTo(4), later()]) {
      const leases = await collect(pipe.run(tasks, { lease: true }));
      expect(tasksOf(leases)).toEqual(upTo(4));
      for (const { release } of leases) release();
    }
  });

  test('a run that waits for a lease loses no task', async () => {
    const run = pipe.run(upTo(6), { lease: true });
    const leases = [];
    while (leases.length < 4) leases.push((await run.next()).value);
    const fifth = run.next();
    await pipe.consumers[0].thread();
    for (const { release } of leases) release();
    const rest = [(await fifth).value, ...(await collect(run))];
    expect(tasksOf(rest)).toEqual([4, 5]);
    for (const { release } of rest) release();
  });
});

test('a reader that always finds a result lets timers run', async () => {
  const pipe = await open({ slots: 32 });
  const run = pipe.run(32);
  await until(() => pipe.stats().chunks === 32);
  let [read, readWhenFired] = [0, Infinity];
  for await (const _ of run) {
    if (read++ === 0) {
      setTimeout(() => {
        readWhenFired = read;
      });
    }
    Atomics.wait(sharedWords(1), 0, 0, 2);
  }
  expect(readWhenFired).toBeLessThan(32);
});

test('asking for more while leases hold every slot is reported, and the pipeline goes on', async () => {
  const pipe = await open({ slots: 2, leaseTimeoutMs: 20 });
  const leases = [];
  expect((await failureOf(collect(pipe.run(upTo(3), { lease: true }), leases))).code).toBe('WOULD_DEADLOCK');
  expect((await failureOf(pipe.submit(1))).message).toMatch(/Release one/);
  leases[0].release();
  expectOutput(await pipe.submit(7), 7);
  expectOutput(leases[1], 1);
});

describe('a slow producer', () => {
  test('in order, holds up the results behind it, and no more tasks are taken than there are slots', async () => {
    const pipe = await open({ producers: 2 });
    const slow = latch();
    const run = collect(pipe.run([{ n: 0, latch: slow.words }, ...upTo(20).slice(1)]));
    const seen = async () => (await Promise.all(pipe.producers.map((it) => it.tasksSeen()))).flat().length;
    await until(async () => (await seen()) >= 4);
    expect([await seen(), pipe.stats().chunks]).toEqual([4, 0]);
    slow.open();
    expect(tasksOf(await run)).toEqual(upTo(20));
    expect((await pipe.close())[0].indexes).toEqual(upTo(20));
  });

  test('unordered, holds up nobody', async () => {
    const pipe = await open({ producers: 2, ordered: false });
    const slow = latch();
    const order = [];
    for await (const result of pipe.run([{ n: 0, latch: slow.words }, ...upTo(40).slice(1)])) {
      expectOutput(result, result.index);
      if (order.push(result.index) === 39) slow.open();
    }
    expect(order.at(-1)).toBe(0);
    expect(order.sort((a, b) => a - b)).toEqual(upTo(40));
  });
});
