import { getEventListeners } from 'node:events';
import { ragged } from 'pinring';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { failureOf } from '../support/index.ts';
import { jobNamed, latch, opener, upTo } from './support.ts';

const open = opener(jobNamed('served'));
const rowOf = async (answer) => [...(await answer).output.rows];
const endOf = (answer) => rowOf(answer).catch((error) => error.code ?? error);

/** Sends an item that its producer holds on to. */
async function hold(call) {
  const gate = latch();
  const held = call({ n: 0, fill: 'wait', latch: gate.words });
  await gate.reached();
  return { held, release: gate.open };
}

test('each caller gets its own copy of its own part', async () => {
  const pipe = await open({ producers: 2 });
  const call = pipe.batcher({ maxItems: 8 });
  const caller = async (id) => {
    for (const n of upTo(20).map((i) => id * 100 + i)) {
      const { rows } = (await call(n)).output;
      expect([...rows, rows.buffer.byteLength]).toEqual([n, 2 * n, 8]);
    }
  };
  await Promise.all(upTo(50).map(caller));
  const { meanBatch, chunks } = pipe.stats();
  expect(meanBatch).toBe(1000 / chunks);
  expect(meanBatch).toBeGreaterThan(4);
});

test.each([
  ['a typed array', () => new Float64Array(40), (item, n) => item.fill(n)],
  ['a Buffer', () => Buffer.alloc(3), (item, n) => item.fill(n)],
  ['a large array', () => new Int32Array(600), (item, n) => item.fill(n)],
  [
    'plain data',
    () => ({ list: [0], inner: [{ bytes: Buffer.alloc(1) }] }),
    (item, n) => item.inner[0].bytes.fill(n) && item.list.fill(n),
  ],
  ['a Map', () => ({ map: new Map() }), (item, n) => item.map.set('n', n)],
])('the caller may refill %s, also if its batch is mixed or tried again', async (_, make, refill) => {
  const seen = [];
  const job = {
    layout: { input: { x: [Uint8Array, 1] } },
    async producer(slots) {
      for await (const slot of slots) {
        if (slot.task.includes('bad')) slot.fail('bad');
        else slot.publish({}, seen.push(...slot.task));
      }
    },
    async consumer(chunks) {
      for await (const _ of chunks);
    },
  };
  const call = (await open({ slots: 1 }, job)).batcher({ maxItems: 16 });
  const [item, expected, calls] = [make(), [], []];
  for (const n of upTo(120)) {
    if (n === 110)
      calls.push(
        call('bad').catch(() => {}),
        call(Uint16Array.of(7)),
      );
    expected.push(make());
    refill(expected[n], n);
    refill(item, n);
    calls.push(call(item));
  }
  await Promise.all(calls);
  expect(seen).toHaveLength(121);
  expect(seen).toEqual(expect.arrayContaining([...expected, Uint16Array.of(7)]));
});

describe.each(['flat', 'ragged'])('an output that is not trimmed, with a %s input of 8 rows', (kind) => {
  /** The device gives `width` copies of each item, in an output of 16. */
  async function answers(width, maxItems, items) {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const job = {
      layout: {
        input: { x: kind === 'flat' ? [Int32Array, 8] : ragged(Int32Array, { elements: 99, items: 8 }) },
        output: { rows: [Int32Array, 16] },
      },
      async producer(slots) {
        for await (const slot of slots) {
          if (kind === 'flat') slot.input.x.set(slot.task);
          else for (const n of slot.task) slot.input.x.push([n]);
          slot.publish(kind === 'flat' ? { x: slot.task.length } : {}, slot.task);
        }
      },
      async consumer(chunks) {
        for await (const { meta, output } of chunks)
          for (const [i, n] of meta.entries()) output.rows.subarray(i * width, (i + 1) * width).fill(n);
      },
    };
    const pipe = await open({}, job);
    const call = pipe.batcher({ maxItems });
    const ends = await Promise.all(items.map((n) => endOf(call(n))));
    return { ends, chunks: pipe.stats().chunks, warnings: warn.mock.calls.length };
  }

  test("gives nobody another's answer if maxItems is too small", async () => {
    const { ends, warnings } = await answers(2, 4, [1, 2, 3]);
    expect([ends, warnings]).toEqual([[1, 2, 3].map((n) => [n, n, 0, 0]), 1]);
  });

  test.runIf(kind === 'ragged')('is refused if maxItems is too large', async () => {
    expect((await answers(2, 16, [1, 2])).ends).toEqual(['CHUNK_FAILED', 'CHUNK_FAILED']);
  });

  test('is cut by maxItems if the input only has room to spare, also when some answers are zeros', async () => {
    const items = [1, 2, 3, 4, 5, 0, 0, 0];
    expect(await answers(4, 4, items)).toEqual({ ends: items.map((n) => [n, n, n, n]), chunks: 2, warnings: 0 });
  });
});

test('large parts come whole', async () => {
  const width = 100_000;
  const call = (await open({ params: { width } })).batcher({ maxItems: 8 });
  const answers = await Promise.all(upTo(12).map((n) => call(n)));
  const ends = answers.map(({ output: { rows } }) => [rows[0], rows.at(-1), rows.buffer.byteLength]);
  expect(ends).toEqual(upTo(12).map((n) => [n, 2 * n, 4 * width]));
});

test('a lone item goes at once, and batches grow while the pipeline is busy, though slots are free', async () => {
  const pipe = await open({ slots: 64 });
  const call = pipe.batcher({ maxItems: 8 });
  const { held, release } = await hold(call);
  const answers = [held];
  for (const n of upTo(12)) {
    answers.push(call(n + 1));
    await new Promise(setImmediate);
  }
  release();
  await Promise.all(answers);
  expect(await pipe.producers[0].batchesSeen()).toEqual([[0], [1], [2, 3, 4, 5, 6, 7, 8, 9], [10, 11, 12]]);
});

test('batches that producers are slow with do not keep the other producers idle', async () => {
  const call = (await open({ producers: 4, slots: 8, ordered: false })).batcher({ maxItems: 8 });
  const slow = [await hold(call), await hold(call), await hold(call)];
  expect(await rowOf(call(4))).toEqual([4, 8]);
  for (const { held, release } of slow) await Promise.all([held, release()]);
});

test('size is a second limit, and a larger item goes alone', async () => {
  const pipe = await open();
  const call = pipe.batcher({ maxItems: 4, size: 10, sizeOf: (n) => n });
  await Promise.all([4, 5, 2, 30, 1, 1, 1, 1, 1, 9].map((n) => call(n)));
  expect(await pipe.producers[0].batchesSeen()).toEqual([[4, 5], [2], [30], [1, 1, 1, 1], [1, 9]]);
  expect(await failureOf(call(-1))).toBeInstanceOf(RangeError);
});

test('with delayMs a batch waits until it is full, its time has come, or the pipeline closes', async () => {
  const pipe = await open();
  expect(await rowOf(pipe.batcher({ maxItems: 8, delayMs: 1 })(9))).toEqual([9, 18]);
  const call = pipe.batcher({ maxItems: 2, delayMs: 1e9 });
  const first = call(1);
  await pipe.submit(5);
  await Promise.all([first, call(2)]);
  expect(await pipe.producers[0].batchesSeen()).toEqual([[9], [5], [1, 2]]);
  const last = call(3);
  expect(() => pipe.run()).toThrow(/must wait/);
  const closing = pipe.close();
  expect(await endOf(call(4))).toBe('CLOSED');
  await closing;
  expect(await rowOf(last)).toEqual([3, 6]);
});

test.each([
  ['fail', 'CHUNK_FAILED'],
  ['skip', 'SKIPPED'],
  ['throw', 'PRODUCER_FAILED'],
])('an item that makes its producer %s fails alone, also during close()', async (fill, code) => {
  const pipe = await open({ slots: 1 });
  const call = pipe.batcher({ maxItems: 8 });
  const bad = { n: 5, fill };
  const answers = upTo(7).map((n) => call(n === 5 ? bad : n));
  const ends = Promise.all(answers.map(endOf));
  await pipe.close();
  expect(await ends).toEqual(upTo(7).map((n) => (n === 5 ? code : [n, 2 * n])));
  expect((await failureOf(answers[5])).task).toEqual([bad]);
});

test('an item that cannot cross threads fails alone', async () => {
  const call = (await open()).batcher({ maxItems: 8 });
  expect(await Promise.all([1, () => {}, 3].map((item) => endOf(call(item))))).toEqual([
    [1, 2],
    'CHUNK_FAILED',
    [3, 6],
  ]);
});

test('a signal ends its own call, before or after the batch has gone', async () => {
  const pipe = await open({ slots: 1 });
  const call = pipe.batcher({ maxItems: 8 });
  const gate = latch();
  const [early, late, never] = upTo(3).map(() => new AbortController());
  const sent = [
    call({ n: 1, fill: 'wait', latch: gate.words }, { signal: late.signal }),
    call(2, { signal: never.signal }),
  ];
  await gate.reached();
  const queued = [
    call(3, { signal: early.signal }),
    call(4, { signal: never.signal }),
    call(5, { signal: early.signal }),
  ];
  early.abort('early');
  late.abort('late');
  expect(await Promise.all([sent[0], queued[0], queued[2], call(6, { signal: early.signal })].map(endOf))).toEqual([
    'late',
    'early',
    'early',
    'early',
  ]);
  gate.open();
  expect(await Promise.all([sent[1], queued[1]].map(rowOf))).toEqual([
    [2, 4],
    [4, 8],
  ]);
  expect(await pipe.producers[0].batchesSeen()).toEqual([[1, 2], [4]]);
  expect(getEventListeners(never.signal, 'abort')).toEqual([]);
});

test('past maxQueued items, calls are refused, and those that give up make room', async () => {
  const pipe = await open({ slots: 1, maxQueued: 3, params: { items: 2 } });
  const call = pipe.batcher({ maxItems: 2 });
  const { held, release } = await hold(call);
  const controller = new AbortController();
  const ends = [call(1, { signal: controller.signal }), call(2), call(3), call(4), pipe.submit(5)].map(endOf);
  controller.abort('gone');
  ends.push(endOf(call(6)), endOf(call(7)));
  release();
  await held;
  expect(await Promise.all(ends)).toEqual(['gone', [2, 4], [3, 6], 'QUEUE_FULL', 'QUEUE_FULL', [6, 12], 'QUEUE_FULL']);
  expect(await rowOf((await open({ maxQueued: 0 })).batcher({ maxItems: 2 })(1))).toEqual([1, 2]);
});

test('an abort, or the loss of all producers, reaches every caller', async () => {
  const pipe = await open({ slots: 1 });
  const call = pipe.batcher({ maxItems: 2 });
  const { held } = await hold(call);
  const ends = Promise.all([held, call(1), call(2), call(3)].map(endOf));
  await pipe.abort('stop');
  expect(await ends).toEqual(['stop', 'stop', 'stop', 'stop']);

  const other = (await open({ slots: 1 })).batcher({ maxItems: 2 });
  const answers = [other({ n: 1, fill: 'fail' }), other({ n: 2, fill: 'return' }), other(3), other(4), other(5)];
  expect(new Set(await Promise.all(answers.map(endOf)))).toEqual(new Set(['PRODUCER_FAILED']));
  expect(await endOf(other(6))).toBe('PRODUCER_FAILED');
});

test('bad options are refused when it is made', async () => {
  const pipe = await open();
  expect(() => pipe.batcher({ maxItems: 3 })).toThrow(/maxItems \(3\) does not divide output.rows \(16\)/);
  for (const options of [undefined, { maxItems: 2, sizeOf: () => 1 }, { maxItems: 2, delay: 1 }])
    expect(() => pipe.batcher(options)).toThrow(TypeError);
  const run = pipe.run();
  expect(await endOf(pipe.batcher({ maxItems: 2 })(1))).toBe('BUSY');
  await run.return();
});

test('batches that come back together are all answered, though one turn takes only some', async () => {
  const pipe = await open({ params: { items: 256 }, producers: 2, slots: 32 });
  const call = pipe.batcher({ maxItems: 256 });
  const gate = latch();
  // The batches behind the first finish with it, and no later result rings for them.
  const answers = upTo(32 * 256).map((n) => rowOf(call(n === 0 ? { n, fill: 'wait', latch: gate.words } : n)));
  await gate.reached();
  gate.open();
  expect(await Promise.all(answers)).toEqual(upTo(32 * 256).map((n) => [n, 2 * n]));
});
