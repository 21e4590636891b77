// What waits is bounded, and work that nobody wants any more does not reach the device.
import { expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { jobNamed, latch, opener, upTo } from './support.ts';

const open = opener(jobNamed('served'));
const endOf = (answer) => answer.then(() => 'ok').catch((error) => error.code ?? error);

/** A pipeline on this thread with many slots, whose consumer takes no chunk before `device.open()`. */
async function stalled(options = {}) {
  const [device, filled] = [Promise.withResolvers(), []];
  const job = {
    layout: { input: { x: [Int32Array, 2] } },
    async producer(slots) {
      for await (const slot of slots) {
        filled.push(...slot.task);
        slot.publish();
      }
    },
    async consumer(chunks) {
      for await (const _ of chunks) await device.promise;
    },
  };
  const pipe = await open({ slots: 64, ...options }, job);
  return { call: pipe.batcher({ maxItems: 2 }), filled, resume: device.resolve };
}

test('while the device is busy, full batches wait in the batcher, where calls can give up and be refused', async () => {
  const { call, filled, resume } = await stalled({ maxQueued: 20 });
  const controller = new AbortController();
  const ends = upTo(30).map((n) => endOf(call(n, n < 22 ? { signal: controller.signal } : {})));
  await until(() => filled.length >= 4);
  controller.abort('expired');
  resume();
  expect(await Promise.all(ends)).toEqual(upTo(30).map((n) => (n < 22 ? 'expired' : n < 24 ? 'ok' : 'QUEUE_FULL')));
  expect(filled).toEqual([0, 1, 2, 3, 22, 23]);
});

test('batches that all their callers have given up on still count while the device has them', async () => {
  const { call, filled, resume } = await stalled();
  for (const n of upTo(20)) {
    const controller = new AbortController();
    const end = endOf(call(n, { signal: controller.signal }));
    await (n < 2 ? until(() => filled.length > n) : new Promise(setImmediate));
    controller.abort();
    await end;
  }
  resume();
  await call('last');
  expect(filled).toEqual([0, 1, 'last']);
});

test('a producer with many loops gets as many batches as it can work on', async () => {
  const pipe = await open({ slots: 16, ordered: false, params: { count: 6 } }, jobNamed('scripted'));
  const [call, network] = [pipe.batcher({ maxItems: 1 }), latch()];
  const answers = upTo(6).map((id) => call({ id, latch: network.words }));
  await network.reached(6);
  network.open();
  expect((await Promise.all(answers)).map(({ output }) => output.id[0])).toEqual(upTo(6));
});

test('calls that a batcher holds back behind leases get WOULD_DEADLOCK together', async () => {
  const pipe = await open({ slots: 1, leaseTimeoutMs: 100 });
  await pipe.submit(1, { lease: true });
  const call = pipe.batcher({ maxItems: 1 });
  const ends = upTo(1000).map((n) => endOf(call(n)));
  expect(new Set(await Promise.all(ends))).toEqual(new Set(['WOULD_DEADLOCK']));
});

const part = new Uint8Array(4000);
test.each([
  ['a typed array', () => new Float32Array(1000)],
  ['nested parts', () => [new Map([[1, { a: new ArrayBuffer(2000) }]]), new Set([new Blob([part.subarray(2000)])])]],
  ['one part many times', () => [part, part, part, new Uint8Array(new SharedArrayBuffer(1 << 20))]],
  ['a long text', () => 'x'.repeat(4000)],
])('maxQueuedBytes bounds waiting calls that hold %s', async (_, data) => {
  const pipe = await open({ slots: 1, maxQueuedBytes: 10_000 });
  const call = pipe.batcher({ maxItems: 8 });
  const [gate, controller] = [latch(), new AbortController()];
  const send = (how, options) => endOf(how({ n: 1, data: data() }, options));
  const submit = pipe.submit.bind(pipe);
  const held = pipe.submit({ n: 0, fill: 'wait', latch: gate.words });
  const ends = [send(call, { signal: controller.signal }), send(submit), send(call), send(submit), endOf(call(1))];
  controller.abort('gone');
  ends.push(send(submit), send(call));
  gate.open();
  await held;
  expect(await Promise.all(ends)).toEqual(['gone', 'ok', 'QUEUE_FULL', 'QUEUE_FULL', 'ok', 'ok', 'QUEUE_FULL']);
  expect(await Promise.all([send(submit), send(submit), send(submit)])).toEqual(['ok', 'ok', 'ok']);
});

test('a call larger than maxQueuedBytes goes if it need not wait', async () => {
  const pipe = await open({ slots: 1, maxQueuedBytes: 10 });
  const task = { n: 1, part };
  await pipe.batcher({ maxItems: 8 })(task);
  const gate = latch();
  const held = pipe.submit({ ...task, fill: 'wait', latch: gate.words });
  const error = await failureOf(pipe.submit(task));
  gate.open();
  await held;
  expect([error.code, error.message]).toEqual(['QUEUE_FULL', expect.stringMatching(/raise maxQueuedBytes/)]);
});
