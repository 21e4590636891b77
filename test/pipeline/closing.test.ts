import { pinned, pipeline } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect, expectBoom, expectOutput, fill, latch, opener, probe, sharedWords, upTo, watch } from './support.ts';

const open = opener();

async function expectClosed(pipe) {
  const calls = [() => pipe.run(1), () => pipe.submit(1), () => pipe.claim(), () => pipe.tryClaim()];
  for (const call of [...calls, () => pipe.consumers[0].thread()]) expect((await failureOf(call)).code).toBe('CLOSED');
}

describe('close', () => {
  test("finishes what was accepted, and gives the consumers' values, twice", async () => {
    const [slow, stopped] = [latch(), sharedWords(1)];
    const pipe = await open({ slots: 2, params: { stopped } });
    const slot = fill(await pipe.claim(), 0);
    const accepted = [{ n: 1, latch: slow.words }, 2, 3, 4].map((task) => pipe.submit(task));
    const closing = pipe.close();
    const claimed = slot.publish();
    const state = watch(pipe.closed);
    expect((await failureOf(pipe.submit(9))).code).toBe('CLOSED');
    await slow.reached();
    expect([state.settled, stopped[0]]).toEqual([false, 0]);
    slow.open();
    expect((await closing)[0].indexes).toEqual(upTo(5));
    for (const [n, result] of (await Promise.all([claimed, ...accepted])).entries()) expectOutput(result, n);
    expect(await pipe.close()).toEqual(await closing);
    await pipe[Symbol.asyncDispose]();
    await pipe.abort();
    expect(await pipe.closed).toBe(undefined);
    await expectClosed(pipe);
  });

  test('lets a run give the tasks that it took, and then throw CLOSED', async () => {
    const pipe = await open();
    const run = pipe.run(100);
    await pipe[Symbol.asyncDispose]();
    const results = [];
    expect((await failureOf(collect(run, results))).code).toBe('CLOSED');
    expect(results.map(({ task }) => task)).toEqual(upTo(4));
    for (const result of results) expectOutput(result, result.task);
  });

  test('from inside a run that has no tasks left ends it quietly, and its leases stay readable', async () => {
    const pipe = await open();
    const leases = [];
    for await (const lease of pipe.run(upTo(4), { lease: true })) if (leases.push(lease) === 1) await pipe.close();
    expect(leases.length).toBe(4);
    for (const lease of leases) expectOutput(lease, lease.task);
  });

  test('does not wait for ever for what nobody wants', async () => {
    const [pipe, never, controller] = [await open(), latch(), new AbortController()];
    const { signal } = controller;
    const dropped = [{ latch: never.words }, 1].map((task) => failureOf(pipe.submit(task, { signal })));
    const unpublished = await pipe.claim();
    await never.reached();
    controller.abort();
    await Promise.all(dropped);
    expect((await pipe.close())[0].indexes).toEqual([]);
    expect((await failureOf(() => unpublished.publish())).code).toBe('CLOSED');
  });
});

describe('abort', () => {
  test('rejects all that is pending, though a producer spins and a stream is parked', async () => {
    const [spin, gate] = [latch(), pinned(Uint32Array, 1)];
    const pipe = await open({ slots: 2, params: { gate } });
    const tasks = [{ meta: { act: 'park' } }, { fill: 'spin', latch: spin.words }, 2];
    const pending = [...tasks.map((task) => pipe.submit(task)), pipe.claim(), pipe.consumers[0].wait(latch().words)];
    const errors = Promise.all([...pending, pipe.close(), pipe.closed].map(failureOf));
    await spin.reached();
    await pipe.abort();
    expect((await errors).map(({ code }) => code)).toEqual(new Array(7).fill('ABORTED'));
    await expectClosed(pipe);
  });

  test("by the signal gives a run the signal's reason, and tells the producers", async () => {
    const [controller, stopped] = [new AbortController(), sharedWords(1)];
    const pipe = await open({ signal: controller.signal, params: { stopped } });
    const error = await failureOf(async () => {
      for await (const { task } of pipe.run(Infinity)) if (task === 10) controller.abort('enough');
    });
    expect([error, await failureOf(pipe.closed)]).toEqual(['enough', 'enough']);
    expect(await pipe.close()).toEqual([]);
    await expectClosed(pipe);
  });

  test("keeps its first reason when an iterable's clean-up aborts again", async () => {
    const pipe = await open();
    function* tasks() {
      try {
        for (;;) yield 1;
      } finally {
        pipe.abort('second');
      }
    }
    const run = pipe.run(tasks());
    await pipe.abort('first');
    expect([await failureOf(run.next()), await failureOf(pipe.closed)]).toEqual(['first', 'first']);
  });

  test('before and during the start rejects pipeline()', async () => {
    expect(await failureOf(pipeline(probe, { signal: AbortSignal.abort('early') }))).toBe('early');
    const controller = new AbortController();
    const opening = pipeline(probe, { signal: controller.signal });
    controller.abort('during');
    expect(await failureOf(opening)).toBe('during');
  });
});

describe('worker calls', () => {
  test('reach each worker, and carry values and errors', async () => {
    const pipe = await open({ producers: 2 });
    const workers = [...pipe.producers, ...pipe.consumers];
    expect(new Set(await Promise.all(workers.map((worker) => worker.thread()))).size).toBe(3);
    const [consumer] = pipe.consumers;
    expect([await consumer.add(2, 3), await consumer.answer, await consumer.answer.value]).toEqual([
      5,
      { value: 42 },
      42,
    ]);
    expectBoom(await failureOf(consumer.throwBoom()));
    expect((await failureOf(consumer.missing())).message).toMatch(/no other export 'missing'/);
    expect((await failureOf(consumer.consumer())).message).toMatch(/no other export/);
    expect((await failureOf(consumer.answer())).message).toMatch(/not a function/);
    await failureOf(consumer.giveFunction());
    await failureOf(consumer.add(() => {}));

    const held = latch();
    const accepted = consumer.wait(held.words);
    await held.reached();
    const closing = pipe.close();
    held.open();
    await Promise.all([accepted, closing]);
  });

  test.each(['callback', 'poll'])('are answered at full load, with release: %s', async (release) => {
    const pipe = await open({ slots: 256, release });
    let answers = null;
    for await (const { task } of pipe.run(Infinity)) {
      if (task === 500) answers = watch(Promise.all([pipe.producers[0].add(1, 2), pipe.consumers[0].add(3, 4)]));
      if (answers?.settled) break;
    }
    expect(await pipe.consumers[0].add(3, 4)).toBe(7);
  });

  test('reject when their worker dies, and then reach its successor', async () => {
    const pipe = await open();
    const [producer] = pipe.producers;
    const before = await producer.thread();
    const errors = await Promise.all([producer.wait(latch().words), producer.exit()].map(failureOf));
    expect(errors.map(({ code }) => code)).toEqual(['PRODUCER_FAILED', 'PRODUCER_FAILED']);
    await until(async () => (await producer.thread()) !== before);
    expectOutput(await pipe.submit(1), 1);
    expect((await failureOf(pipe.consumers[0].exit())).code).toBe('CONSUMER_FAILED');
  });
});
