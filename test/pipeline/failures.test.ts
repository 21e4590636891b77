import { describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import * as job from './probe.job.ts';
import { collect, expectBoom, expectOutput, jobNamed, latch, opener, sharedWords, upTo } from './support.ts';

const open = opener();

describe('a producer', () => {
  test('that dies, in any way, fails only the chunk that it held, and is replaced', async () => {
    const pipe = await open({ slots: 2 });
    const ways = ['throw', 'exit', 'uncaught', 'unhandled', 'forget'];
    const errors = [];
    const tasks = ways.flatMap((fill, n) => [{ fill }, n]);
    const results = await collect(pipe.run(tasks, { onError: (error) => errors.push(error) }));
    expect(results.map(({ task }) => task)).toEqual(upTo(5));
    for (const result of results) expectOutput(result, result.task);
    expect(errors.map(({ code, task, index }) => [code, task.fill, index])).toEqual(
      ways.map((fill, n) => ['PRODUCER_FAILED', fill, n * 2]),
    );
    expectBoom(errors[0].cause);
    for (const { cause } of errors.slice(2, 4)) expect([cause.message, cause.code]).toEqual(['boom', 'E_BOOM']);
    expect(errors[1].message).toMatch(/exited with code 7/);
    expect(errors[4].message).toMatch(/no publish\(\), skip\(\) or fail\(\)/);
    // No half-filled slot reached the consumer.
    expect((await pipe.close())[0].indexes).toEqual([1, 3, 5, 7, 9]);
  });

  test('that dies after each task is replaced each time, however late its results come', async () => {
    const held = latch();
    const pipe = await open({ slots: 8, params: { latch: held.words } });
    const last = latch();
    const tasks = [
      { meta: { act: 'await' } },
      ...upTo(4).map((n) => ({ n, fill: 'thenThrow' })),
      { latch: last.words },
    ];
    const results = Promise.all(tasks.map((task) => pipe.submit(task)));
    await Promise.race([last.reached(), results]);
    last.open();
    held.open();
    expect((await results).length).toBe(6);
  });

  test('is not replaced for ever if its successors take no task', async () => {
    const births = sharedWords(2);
    births[1] = 1;
    const pipe = await open({ slots: 2, params: { births } });
    const errors = await Promise.all([{ fill: 'throw' }, 1, 2, 3].map((task) => failureOf(pipe.submit(task))));
    expect(errors.map(({ code, task }) => [code, task.fill ?? task])).toEqual(
      ['throw', 1, 2, 3].map((task) => ['PRODUCER_FAILED', task]),
    );
    expectBoom(errors[3].cause);
    expect(births[0]).toBe(4);
    expect((await failureOf(collect(pipe.run(1)))).code).toBe('PRODUCER_FAILED');
  });

  test('that leaves its loop skips its slot, and the tasks that are left reject', async () => {
    const pipe = await open({ slots: 2 });
    const [skipped, ...left] = await Promise.all([{ fill: 'break' }, 1, 2].map((task) => failureOf(pipe.submit(task))));
    expect([skipped, ...left].map(({ code }) => code)).toEqual(['SKIPPED', 'PRODUCER_FAILED', 'PRODUCER_FAILED']);
    expect((await failureOf(pipe.submit(3))).message).toMatch(/all have returned/);
    (await pipe.claim()).skip();
  });

  test('that returns leaves the work to the others, and a run throws when the last has gone', async () => {
    const pipe = await open({ producers: 2 });
    const leave = { fill: 'thenReturn' };
    expect((await collect(pipe.run([leave, ...upTo(20)]))).length).toBe(21);
    const results = [];
    expect((await failureOf(collect(pipe.run([0, leave, ...upTo(20)]), results))).code).toBe('PRODUCER_FAILED');
    expect(results.length).toBe(2);
  });

  test('that spins past taskTimeoutMs fails its task, and is replaced', async () => {
    const pipe = await open({ slots: 1, taskTimeoutMs: 700, leaseTimeoutMs: Infinity });
    const stuck = pipe.submit({ n: 123, fill: 'spin', latch: latch().words });
    const [error, next] = await Promise.all([failureOf(stuck), pipe.submit(5)]);
    expect([error.code, error.task.n]).toEqual(['TIMEOUT', 123]);
    expect(error.message).toMatch(/taskTimeoutMs/);
    expectOutput(next, 5);
  });

  test('on this thread is replaced too', async () => {
    const pipe = await open({}, job);
    const [error, next] = await Promise.all([failureOf(pipe.submit({ fill: 'throw' })), pipe.submit(5)]);
    expect(error.code).toBe('PRODUCER_FAILED');
    expectOutput(next, 5);
  });
});

describe('a consumer fails the pipeline', () => {
  test.each([
    ['throws', { act: 'throw' }, /boom/],
    ['exits', { act: 'exit' }, /code 7/],
    ['has an uncaught error', { act: 'uncaught' }, /boom/],
    ['returns', { act: 'return' }, /returned before the pipeline closed/],
    ['catches a throw and loops again', { act: 'caught' }, /left its loop/],
    ['leaves its loop and never returns', { act: 'break' }, /left its loop/],
    ['trims to too much', { trim: { words: 17 } }, /words in trim\(\).*17/],
  ])('if it %s', async (_, meta, text) => {
    const pipe = await open({ slots: 2, params: { ending: meta.act === 'break' ? 'hang' : undefined } });
    const errors = await Promise.all([{ meta }, 1, 2, 3].map((task) => failureOf(pipe.submit(task))));
    expect(errors.map(({ code }) => code)).toEqual(new Array(4).fill('CONSUMER_FAILED'));
    expect(errors[0].message).toMatch(text);
    expect(await failureOf(pipe.closed)).toBe(errors[0]);
    const later = await failureOf(pipe.submit(1));
    expect([later.code, later.cause]).toEqual(['CLOSED', errors[0]]);
    await pipe.close();
  });

  test('past onError, on this thread too', async () => {
    const pipe = await open({}, job);
    const error = await failureOf(collect(pipe.run([0, { meta: { act: 'throw' } }, 2], { onError() {} })));
    expect(error.code).toBe('CONSUMER_FAILED');
    expectBoom(error.cause);
  });

  test('and the next call hears of it, if nobody was waiting', async () => {
    const held = latch();
    const pipe = await open();
    const controller = new AbortController();
    const dropped = failureOf(
      pipe.submit({ latch: held.words, meta: { act: 'throw' } }, { signal: controller.signal }),
    );
    await held.reached();
    controller.abort();
    await dropped;
    held.open();
    let over = false;
    pipe.closed.catch(() => {
      over = true;
    });
    await until(() => over);
    expect((await failureOf(pipe.close())).code).toBe('CONSUMER_FAILED');
  });

  test.each([
    ['throw', /boom/],
    ['function', /return value cannot be cloned/],
  ])('at close(), if it ends with a %s', async (ending, text) => {
    const error = await failureOf((await open({ params: { ending } })).close());
    expect(error.code).toBe('CONSUMER_FAILED');
    expect(error.message).toMatch(text);
  });
});

test('a result that cannot be copied fails its own caller, and its slot comes back', async () => {
  const pipe = await open({ slots: 1 }, jobNamed('served'));
  const calls = [() => pipe.submit(1), () => pipe.batcher({ maxItems: 8 })(1), () => collect(pipe.run([1]))];
  Int32Array.prototype.slice = () => {
    throw new RangeError('No memory.');
  };
  const errors = await Promise.all(calls.map(failureOf)).finally(() => delete Int32Array.prototype.slice);
  expect(errors.map(({ code, cause }) => [code, cause.message])).toEqual(
    calls.map(() => ['CHUNK_FAILED', 'No memory.']),
  );
  expect([...(await pipe.submit(4)).output.rows]).toEqual([4, 8]);
});
