// Runs without tasks, and a producer's own claim() and tryClaim().
import { expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect, jobNamed, latch, opener, sharedWords, upTo } from './support.ts';

const open = opener(jobNamed('source'));

test.each([true, false])('a run lasts until every producer has returned, with ordered: %s', async (ordered) => {
  const pipe = await open({ producers: 2, ordered, params: { source: 'counted', count: 50 } });
  const results = await collect(pipe.run());
  for (const producer of [0, 1]) {
    const own = results.map(({ meta }) => meta).filter(([index]) => index === producer);
    if (!ordered) own.sort((a, b) => a[1] - b[1]);
    expect(own).toEqual(upTo(50).map((n) => [producer, n, 'no task']));
  }
  expect([results[0].task, results[0].output]).toEqual([undefined, {}]);
  const again = await failureOf(collect(pipe.run(undefined, { onError() {} })));
  expect([again.code, again.message]).toEqual(['PRODUCER_FAILED', expect.stringMatching(/all have returned/)]);
  expect(await pipe.close()).toEqual([100]);
});

test('a run without tasks excludes all other work, and the other way round', async () => {
  const pipe = await open({ params: { source: 'counted', count: 50 } });
  const run = pipe.run();
  for (const call of [() => pipe.run(), () => pipe.run(1), () => pipe.submit(1), () => pipe.claim()])
    expect((await failureOf(call)).code).toBe('BUSY');
  await run.return();
  const submitted = pipe.submit(1);
  expect((await failureOf(() => pipe.run())).code).toBe('BUSY');
  await submitted;
});

test('a producer may hold several slots, give up a claim, and wait in one while the pipeline closes', async () => {
  const pipe = await open({ params: { source: 'pairs' } });
  await until(async () => (await pipe.producers[0].claims()).length > 0);
  expect(await pipe.producers[0].claims()).toEqual(['not now']);
  expect((await collect(pipe.run(20))).map(({ meta }) => meta)).toEqual(upTo(20));
  expect(await pipe.close()).toEqual([20]);
});

test.each([true, false])("a source's error comes after its results, with no restart; ordered: %s", async (ordered) => {
  const [held, births] = [latch(), sharedWords(1)];
  const pipe = await open({ ordered, params: { source: 'broken', count: 3, latch: held.words, births } });
  const results = [];
  const failure = failureOf(collect(pipe.run(), results));
  await failureOf(until(async () => (await pipe.producers[0].drops()) < 0));
  held.open();
  const error = await failure;
  expect([error.code, error.cause.message]).toEqual(['PRODUCER_FAILED', 'The source broke.']);
  expect(results.map(({ meta }) => meta)).toEqual([0, 1, 2]);
  expect(births[0]).toBe(1);
});

test('a live source drops while the ring is full, and close() ends its run', async () => {
  const pipe = await open({ slots: 2, params: { source: 'live' } });
  const [producer] = pipe.producers;
  const frames = [];
  for await (const { meta } of pipe.run()) {
    frames.push(meta);
    if (frames.length === 1) {
      const before = await producer.drops();
      await until(async () => (await producer.drops()) > before + 3);
    }
    if (frames.length === 6) await pipe.close();
  }
  expect(frames).toEqual(frames.toSorted((a, b) => a - b));
  expect(frames.at(-1) - frames[0]).toBeGreaterThan(frames.length);
});

test("close() ends a silent source through the producer's signal", async () => {
  const pipe = await open({ params: { source: 'silent' } });
  const run = pipe.run();
  expect((await run.next()).value.index).toBe(0);
  const [rest, values] = await Promise.all([collect(run), pipe.close()]);
  expect([rest, values]).toEqual([[], [1]]);
  expect(pipe.stats().failed).toBe(0);
});
