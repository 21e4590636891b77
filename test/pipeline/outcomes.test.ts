// Every task ends in one result, error or skip that the job asked for.
import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect, jobNamed, latch, opener, upTo, watch } from './support.ts';

const open = opener(jobNamed('scripted'));
const tasksWith = (bad, count = 6) => upTo(count).map((id) => (id === count - 1 ? { id, ...bad } : { id }));

async function outcomes(pipe, tasks) {
  const errors = [];
  const results = await collect(pipe.run(tasks, { onError: (error) => errors.push(error) }));
  return { ids: results.map(({ output }) => output.id[0]), errors };
}

describe('a throw', () => {
  test.each([
    ['plain', 1],
    ['plain', 3],
    ['using', 1],
    ['using', 3],
    ['claims', 1],
  ])('fails its chunk however long its clean-up takes, in the style %s with %i loops', async (style, count) => {
    const cleanUp = latch();
    const pipe = await open({ params: { style, count, cleanUp: cleanUp.words } });
    const run = outcomes(pipe, tasksWith({ action: 'throw' }));
    const state = watch(run);
    await cleanUp.reached();
    await until(() => pipe.stats().chunks === 5);
    // A slot that was disposed of, or left beside other loops, has failed by now.
    const waits = style === 'plain' && count === 1;
    if (waits) expect(state.settled).toBe(false);
    cleanUp.open();
    const { ids, errors } = await run;
    expect([ids, errors[0].code]).toEqual([upTo(5), 'PRODUCER_FAILED']);
    if (waits) expect(errors.map(({ cause }) => cause.message)).toEqual(['thrown for 5']);
  });

  test.each(['plain', 'using', 'claims'])('is the cause of its own chunk, in the style %s', async (style) => {
    const pipe = await open({ params: { style, count: 2 } });
    const error = await failureOf(pipe.submit({ id: 1, action: 'throw' }));
    expect([error.code, error.task.id, error.cause.message]).toEqual(['PRODUCER_FAILED', 1, 'thrown for 1']);
  });

  test('that is caught fails the chunk, and the same producer goes on', async () => {
    const pipe = await open({ params: { catches: true } });
    const { ids, errors } = await outcomes(pipe, [{ id: 0 }, { id: 1, action: 'throw' }, { id: 2 }]);
    expect([ids, errors.map(({ code, task }) => [code, task.id])]).toEqual([[0, 2], [['PRODUCER_FAILED', 1]]]);
    expect(errors[0].message).toMatch(/left the loop, and went on/);
  });
});

test('a loop that is left beside one that waits fails its chunk', async () => {
  const pipe = await open({ params: { count: 2 } });
  expect((await failureOf(pipe.submit({ id: 1, action: 'break' }))).code).toBe('PRODUCER_FAILED');
  expect((await pipe.submit({ id: 2 })).output.id[0]).toBe(2);
});

test.each(['plain', 'claims'])(
  "disposing of a task's slot fails it, whatever the producer then waits for: %s",
  async (style) => {
    const pipe = await open({ params: { style } });
    const error = await failureOf(pipe.submit({ action: 'dispose', after: 'for ever' }));
    expect([error.code, error.message]).toEqual(['PRODUCER_FAILED', expect.stringMatching(/disposed of the slot/)]);
    expect(pipe.stats()).toMatchObject({ skipped: 0, failed: 1 });
  },
);

test('a producer that returns skips the slot that it left its loop with, but not one that it disposed of', async () => {
  const codes = ['plain', 'using'].map(
    async (style) => (await failureOf((await open({ params: { style } })).submit({ action: 'break' }))).code,
  );
  expect(await Promise.all(codes)).toEqual(['SKIPPED', 'PRODUCER_FAILED']);
});

test.each([true, false])(
  'a new run gets all that a live source delivers after a break; ordered: %s',
  async (ordered) => {
    const pipe = await open({ ordered, params: { source: 'mailbox' } }, jobNamed('source'));
    const [producer] = pipe.producers;
    await producer.send('header');
    for await (const { meta } of pipe.run()) {
      expect(meta).toBe('header');
      await until(() => producer.isWaiting());
      break;
    }
    await producer.send('between');
    await until(() => pipe.stats().chunks === 2);
    for await (const { meta } of pipe.run()) {
      expect(meta).toBe('between');
      await until(() => producer.isWaiting());
      break;
    }
    const run = pipe.run();
    for (const line of ['one', 'two', null]) await producer.send(line);
    expect((await collect(run)).map(({ meta }) => meta)).toEqual(['one', 'two']);
  },
);

test('leaving a run closes a source that is idle', async () => {
  const pipe = await open();
  const stream = new PassThrough({ objectMode: true });
  stream.write({ id: 1 });
  for await (const _ of pipe.run(stream)) break;
  expect(stream.destroyed).toBe(true);
});
