import { readFileSync } from 'node:fs';
import { setEnvironmentData } from 'node:worker_threads';
import { expect, test } from 'vitest';
import { failureOf, scratchFolder, until } from '../support/index.ts';
import * as job from './served.job.ts';
import { collect, jobNamed, latch, opener, upTo } from './support.ts';

const openPlain = opener(jobNamed('served'));
const open = (options, which) => openPlain({ finishers: 1, ...options }, which);

test.each([
  ['in workers', undefined],
  ['on this thread', job],
])("a finisher sees the slot's own memory, and its value replaces the output, %s", async (_, which) => {
  const pipe = await open({ finishers: 2, slots: 1, params: { mark: 'm' } }, which);
  const task = [{ n: 3, finish: 'describe' }, 4];
  const value = { index: 0, meta: { count: 2 }, n: Int32Array.of(3, 4), isShared: true, mark: 'm', count: 2 };
  expect(await pipe.submit(task)).toStrictEqual({ index: 0, task, meta: { count: 2 }, value });
  const view = (await pipe.submit({ n: 7, finish: 'view' })).value;
  const lease = await pipe.submit(9, { lease: true });
  expect([lease.value, ...lease.output.rows, ...view]).toEqual([18, 9, 18, 7, 14]);
  lease.release();
  await pipe.close();
});

test('a large view of the slot is copied too', async () => {
  const pipe = await open({ slots: 1, params: { width: 50_000 } });
  const results = await collect(pipe.run([1, 2].map((n) => ({ n, finish: 'view' }))));
  expect(results.map(({ value }) => [value.length, value[0], value.at(-1)])).toEqual([
    [50_000, 1, 2],
    [50_000, 2, 4],
  ]);
});

test('without the option, the export is like any other', async () => {
  const pipe = await open({ finishers: undefined });
  const result = await pipe.submit({ n: 1, finish: 'throw' });
  expect([Object.keys(result), pipe.finishers]).toEqual([['index', 'task', 'meta', 'output'], []]);
  expect(await pipe.consumers[0].finisher({ task: 1, output: { rows: [1, 2] } })).toBe(2);
  expect((await failureOf(open({}, jobNamed('probe')))).message).toMatch(/must export a function finisher/);
});

test('they work side by side, a run keeps its order, and close() waits for them', async () => {
  const pipe = await open({ finishers: 2, slots: 8 });
  const gate = latch();
  const results = collect(pipe.run([{ n: 0, finish: 'wait', latch: gate.words }, 1, 2, 3, 4]));
  await until(() => pipe.stats().chunks === 4);
  const closing = pipe.close();
  gate.open();
  expect((await results).map(({ value }) => value)).toEqual([0, 2, 4, 6, 8]);
  await closing;
});

test.each([
  ['throw', 'FINISHER_FAILED', /thrown in finish/, false],
  ['function', 'FINISHER_FAILED', /value.sleep cannot be cloned/, false],
  ['exit', 'FINISHER_FAILED', /code 3/, true],
  ['uncaught', 'FINISHER_FAILED', /nobody caught this/, true],
  ['hang', 'TIMEOUT', /finisher 0 more than/, true],
  ['spin', 'TIMEOUT', /finisher 0 more than/, true],
])('%s in a finisher fails that one chunk', async (finish, code, message, isReplaced) => {
  const pipe = await open({ slots: 2, taskTimeoutMs: code === 'TIMEOUT' ? 600 : Infinity });
  const thread = await pipe.finishers[0].thread();
  const tasks = [1, { n: 2, finish }, 3, 4, 5];
  const ends = [];
  await collect(pipe.run(tasks, { onError: (error) => ends.push(error) }), ends);
  expect(ends.map((end) => end.value ?? end.code)).toEqual([2, code, 6, 8, 10]);
  expect(ends[1]).toMatchObject({ task: tasks[1], index: 1, message: expect.stringMatching(message) });
  expect((await pipe.finishers[0].thread()) !== thread).toBe(isReplaced);
  expect(pipe.stats()).toMatchObject({ chunks: 4, failed: 1 });
});

test('a finisher that dies between two chunks loses none', async () => {
  const pipe = await open();
  for (const n of upTo(3)) {
    await pipe.finishers[0].dieWhenHanded();
    expect((await pipe.submit(n)).value).toBe(2 * n);
  }
});

test.each([
  ['throw', 'FINISHER_FAILED', /no finisher left.*cannot load again/],
  ['hang', 'TIMEOUT', /no finisher ready/],
])(
  'chunks fail when new finishers %s while they load',
  async (loading, code, message) => {
    const pipe = await open({ taskTimeoutMs: code === 'TIMEOUT' ? 600 : Infinity });
    setEnvironmentData('loading', loading);
    try {
      const [, error] = await Promise.all([{ n: 1, finish: 'exit' }, 2].map((task) => failureOf(pipe.submit(task))));
      expect(error).toMatchObject({ code, task: 2, message: expect.stringMatching(message) });
    } finally {
      setEnvironmentData('loading', undefined);
    }
  },
  60_000,
);

test('close() does not wait for ever for a finisher whose result nobody wants', async () => {
  const pipe = await open();
  const gate = latch();
  const controller = new AbortController();
  const refusal = failureOf(pipe.submit({ n: 1, finish: 'wait', latch: gate.words }, { signal: controller.signal }));
  const wanted = pipe.submit(2);
  await gate.reached();
  controller.abort('gone');
  await pipe.close();
  expect([await refusal, (await wanted).value]).toEqual(['gone', 4]);
});

test("a batcher's callers get their own values, and a bad item fails alone", async () => {
  const call = (await open()).batcher({ maxItems: 7 });
  const items = [1, { n: 2, finish: 'throw' }, 3, 4, { n: 5, finish: 'short' }, 6];
  const ends = await Promise.all(items.map((item) => call(item).catch((error) => error.code)));
  expect(ends).toEqual([{ value: 2 }, 'FINISHER_FAILED', { value: 6 }, { value: 8 }, 'FINISHER_FAILED', { value: 12 }]);
});

test('stats() and the trace name slow finishers', async () => {
  const folder = scratchFolder();
  const trace = `${folder.path}/trace.json`;
  const pipe = await open({ trace });
  const gate = latch();
  const result = pipe.submit({ n: 1, finish: 'wait', latch: gate.words });
  await gate.reached();
  const before = pipe.stats().busyMs;
  await until(() => pipe.stats().busyMs > 4 * before + 50);
  gate.open();
  await result;
  expect(pipe.stats()).toMatchObject({ bottleneck: 'finish', advice: expect.stringMatching(/Raise finishers/) });
  await pipe.close();
  const { dur } = JSON.parse(readFileSync(trace, 'utf8')).traceEvents.find(({ name }) => name === 'finish');
  expect(dur / 1000).toBeCloseTo(pipe.stats().legMs.finish, 1);
  folder.remove();
});

test("an Error as one item's value fails that item alone, and no item is done again", async () => {
  const pipe = await open();
  const call = pipe.batcher({ maxItems: 4 });
  const bad = { n: 2, finish: 'error' };
  const [first, error, last] = await Promise.all([call(1), failureOf(call(bad)), call(3)]);
  expect([first, last]).toEqual([{ value: 2 }, { value: 6 }]);
  expect([error.code, error.task, error.cause.name]).toEqual(['FINISHER_FAILED', [bad], 'RangeError']);
  expect(await pipe.producers[0].batchesSeen()).toEqual([[1, 2, 3]]);
});
