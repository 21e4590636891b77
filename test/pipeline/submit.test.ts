import { getEventListeners } from 'node:events';
import { type Pipeline, pipeline } from 'pinring';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { expectBoom, expectOutput, fill, jobNamed, latch, opener, probe, upTo, watch } from './support.ts';

const open = opener();
let pipe: Pipeline;
beforeAll(async () => {
  pipe = await pipeline(probe, { producers: 1, slots: 4 });
});
afterAll(() => pipe.close());

describe('submit', () => {
  test("many overlap, and each gets the caller's own copy", async () => {
    const results = await Promise.all(upTo(500).map((n) => pipe.submit(n)));
    for (const [n, result] of results.entries()) expectOutput(result, n);
    expect(results[0].output.words.buffer).toBeInstanceOf(ArrayBuffer);
  });

  test('the caller may refill one buffer, also while its calls have to queue', async () => {
    const values = await open({ slots: 2 }, jobNamed('values'));
    const numbers = new Int32Array(1);
    const results = await Promise.all(upTo(12).map((n) => values.submit({ numbers: numbers.fill(n) })));
    expect(results.map(({ meta }) => meta.numbers[0])).toEqual(upTo(12));
  });

  const cycle = { name: 'cycle' };
  cycle.self = cycle;
  test.each([
    ['undefined', undefined],
    ['null', null],
    ['a fraction', -1.5],
    ['NaN', NaN],
    ['a string', 'grüße \u{1f600} \ud800 "\n'],
    ['an empty string', ''],
    ['false', false],
    ['a bigint', 2n ** 70n],
    ['JSON', { list: [1, 'two', { three: null }] }],
    ['what JSON would change', { a: undefined, b: -0, c: Infinity, d: new Date(5), e: /x/g }],
    ['a map and a set', new Map([[1, new Set(['a'])]])],
    ['a typed array', new Float64Array([1, 2.5])],
    ['a cycle', cycle],
    ['a long string', 'é'.repeat(40_000)],
    ['two megabytes', { text: 'x'.repeat(1 << 20), bytes: Buffer.alloc(1 << 20, 7).toString('latin1'), big: 1n }],
  ])('a task may be %s', async (_, task) => {
    expect((await pipe.submit(task)).task).toBe(task);
    expect((await pipe.producers[0].tasksSeen()).at(-1)).toEqual(task);
  });

  test('a task that cannot be cloned fails alone', async () => {
    const thread = await pipe.producers[0].thread();
    for (const task of [() => {}, { call() {} }, Symbol('no')]) {
      const [error, result] = await Promise.all([failureOf(pipe.submit(task)), pipe.submit(3)]);
      expect([error.code, error.task]).toEqual(['CHUNK_FAILED', task]);
      expect(error.message).toMatch(/cannot be cloned/);
      expectOutput(result, 3);
    }
    expect(await pipe.producers[0].thread()).toBe(thread);
  });

  test('a skip and a failure reject, with the task and the index', async () => {
    const { index } = await pipe.submit(0);
    const tasks = [{ fill: 'skip' }, { fill: 'fail' }];
    const [skipped, failed] = await Promise.all(tasks.map((task) => failureOf(pipe.submit(task))));
    expect([skipped.code, skipped.task, skipped.index]).toEqual(['SKIPPED', tasks[0], index + 1]);
    expect([failed.code, failed.task, failed.index]).toEqual(['CHUNK_FAILED', tasks[1], index + 2]);
    expectBoom(failed.cause);
  });

  test('a signal rejects at once, and work that has not begun is never done', async () => {
    const [slow, controller] = [latch(), new AbortController()];
    const { signal } = controller;
    // One is being filled, three are offered, and the rest wait for slots.
    const tasks = [{ latch: slow.words }, ...upTo(9).map((n) => 900 + n)];
    const errors = Promise.all(tasks.map((task) => failureOf(pipe.submit(task, { signal }))));
    const survivor = pipe.submit(8);
    await slow.reached();
    controller.abort('changed my mind');
    expect(await errors).toEqual(tasks.map(() => 'changed my mind'));
    expect(await failureOf(pipe.submit(900, { signal }))).toBe('changed my mind');
    slow.open();
    expectOutput(await survivor, 8);
    expect((await pipe.producers[0].tasksSeen()).filter((task) => typeof task === 'number' && task >= 900)).toEqual([]);
  });

  test('a signal keeps no listener after the result', async () => {
    const { signal } = new AbortController();
    await Promise.all([pipe.submit(1, { signal }), failureOf(pipe.submit({ fill: 'skip' }, { signal }))]);
    (await pipe.claim({ signal })).skip();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test('past maxQueued, calls get QUEUE_FULL until there is room', async () => {
    const small = await open({ slots: 1, maxQueued: 2 });
    const accepted = [small.submit(0), small.submit(1), small.submit(2)];
    const lease = await small.submit(3).catch((error) => error);
    expect(lease.code).toBe('QUEUE_FULL');
    await Promise.all(accepted);
    const held = await small.claim();
    const waiting = [small.submit(4), small.submit(5)];
    expect((await failureOf(small.claim())).code).toBe('QUEUE_FULL');
    held.skip();
    expectOutput((await Promise.all(waiting))[1], 5);
  });

  test('unordered, a result comes as soon as it is done', async () => {
    const [loose, slow] = [await open({ producers: 2, ordered: false }), latch()];
    const first = loose.submit({ n: 1, latch: slow.words });
    expectOutput(await loose.submit(2), 2);
    slow.open();
    expectOutput(await first, 1);
  });
});

describe('claim', () => {
  test('publish() gives the result, with its lengths and meta', async () => {
    const slot = fill(await pipe.claim({ lease: true }), 4);
    const lease = await slot.publish({ words: 3 }, { tag: 'é', trim: { words: 3 } });
    expectOutput(lease, 4, 3);
    expect([lease.index, lease.task, lease.meta.tag]).toEqual([slot.index, undefined, 'é']);
    expect([...lease.input.words]).toEqual([4000, 4001, 4002]);
    lease.release();
  });

  test('tryClaim() gives null when all are taken, and claim() waits; publishing may be in any order', async () => {
    const slots = upTo(4).map((n) => fill(pipe.tryClaim(), n));
    expect(pipe.tryClaim()).toBe(null);
    const fifth = pipe.claim();
    const state = watch(fifth);
    await pipe.consumers[0].thread();
    expect(state.settled).toBe(false);
    const results = await Promise.all(slots.reverse().map((slot) => slot.publish()));
    for (const [n, result] of results.reverse().entries()) expectOutput(result, n);
    expectOutput(await fill(await fifth, 9).publish(), 9);
  });

  test('a loop of tryClaim() finds freed slots with no turn of the event loop', async () => {
    const results = [];
    while (results.length < 50) {
      const slot = pipe.tryClaim();
      if (slot) results.push(fill(slot, results.length).publish());
    }
    for (const [n, result] of (await Promise.all(results)).entries()) expectOutput(result, n);
  });

  test('skip(), fail() and disposal each free the slot, and end it once', async () => {
    for (const end of [(it) => it.skip(), (it) => it.fail(new Error('no')), (it) => it[Symbol.dispose]()]) {
      for (let i = 0; i < 5; i++) {
        const slot = await pipe.claim();
        end(slot);
        expect(() => slot.publish()).toThrow(/already ended/);
        slot[Symbol.dispose]();
      }
    }
    expectOutput(await pipe.submit(1), 1);
  });

  test('a slot whose signal aborts is given to nobody else while its holder may write', async () => {
    const controller = new AbortController();
    const slot = await pipe.claim({ signal: controller.signal });
    controller.abort('late');
    slot.input.words.fill(77);
    await Promise.all(upTo(20).map((n) => pipe.submit(n)));
    expect([...slot.input.words]).toEqual(new Array(16).fill(77));
    expect(await failureOf(() => slot.publish())).toBe('late');
    for (const again of await Promise.all(upTo(4).map(() => pipe.claim()))) again.skip();
  });

  test('bad lengths and meta are named, and leave the slot open', async () => {
    const slot = fill(await pipe.claim(), 2);
    for (const [args, Type, text] of [
      [[{ words: 17 }], RangeError, /words.*0 to 16.*17/],
      [[{ words: -1 }], RangeError, /words/],
      [[{ words: 1.5 }], RangeError, /words/],
      [[{ words: '1' }], TypeError, /words/],
      [[{ wrods: 1 }], TypeError, /wrods.*words/],
      [[5], TypeError, /lengths/],
      [[{}, { list: [Symbol()] }], TypeError, /meta\.list\[0\].*symbol/],
      [[{}, () => {}], TypeError, /meta/],
      [[{}, 'x'.repeat(1 << 16)], RangeError, /meta.*65536/],
    ]) {
      const error = await failureOf(() => slot.publish(...args));
      expect(error).toBeInstanceOf(Type);
      expect(error.message).toMatch(text);
    }
    expectOutput(await slot.publish(), 2);
  });

  test('a huge error still fits its slot', async () => {
    const before = pipe.stats().failed;
    (await pipe.claim()).fail(new Error('\u0001'.repeat(1e6), { cause: new Error('y'.repeat(1e6)) }));
    expectOutput(await pipe.submit(1), 1);
    expect(pipe.stats().failed).toBe(before + 1);
  });
});
