// Tasks and meta values cross threads whole, and at the cost of their own size.
import { getEventListeners } from 'node:events';
import { type Pipeline, pipeline } from 'pinring';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { jobNamed, sharedWords, upTo } from './support.ts';
import * as job from './values.job.ts';

describe.each([
  ['in workers', jobNamed('values')],
  ['on this thread', job],
])('%s', (_, where) => {
  let pipe: Pipeline;
  beforeAll(async () => {
    pipe = await pipeline(where, { producers: 1, slots: 4 });
  });
  afterAll(() => pipe.close());
  const echo = async (value) => (await pipe.submit(value)).meta;

  test.each([
    ['special numbers', [-Infinity, NaN, -0, 2n ** 70n, undefined]],
    ['minus infinity', -Infinity],
    ['a string that looks tagged', '~["undefined"]'],
    ['typed arrays', [Int32Array.of(-1, 2), BigInt64Array.of(-3n), new Float64Array([1, NaN]).subarray(1)]],
    ['other binary data', [Buffer.from('é'), new Uint8Array([1, 2]).buffer, new DataView(new ArrayBuffer(3))]],
    ['many typed arrays', upTo(900).map((n) => new Float64Array(n % 9).fill(n))],
    ['many Buffers', upTo(9).map((n) => Buffer.from('é'.repeat(n)))],
    ['many binary parts', upTo(900).map((n) => ({ a: new Int16Array(n % 30).fill(n), b: Buffer.of(n) }))],
    ['a large typed array', { list: Float32Array.from(upTo(100_000)) }],
    ['collections', new Map([[{ key: 1 }, new Set([new Date(5), /x/gi])]])],
    ['much JSON with one field that JSON lacks', { rows: upTo(2500).map((x) => ({ x, y: x })), note: undefined }],
    ['holes and extra fields', Object.assign(new Array(3), { 1: 'b', note: 1n })],
    ['a field named __proto__', JSON.parse('{"__proto__":{"a":1}}', (key, value) => (key === 'a' ? 1n : value))],
  ])('%s', async (_name, value) => {
    expect(await echo(value)).toStrictEqual(value);
  });

  test('a consumer sees the same meta', async () => {
    const value = new Map([[1, Int32Array.from(upTo(50_000))]]);
    await echo(value);
    expect(await pipe.consumers[0].consumerSaw()).toEqual(value);
  });

  test('errors, URLs, blobs, cycles and repeated parts', async () => {
    const part = new Set();
    const error = Object.assign(new RangeError('bad'), { code: 'E_BAD' });
    const value = { error, url: new URL('file:///a?b'), blob: new Blob(['abc']), parts: [part, part] };
    part.add(value);
    const back = await echo(value);
    expect([back.error instanceof RangeError, back.error.code, back.url.href]).toEqual([true, 'E_BAD', 'file:///a?b']);
    expect(await back.blob.text()).toBe('abc');
    expect([back.parts[0] === back.parts[1], back.parts[0].has(back)]).toEqual([true, true]);
  });

  test('a plain object that occurs many times crosses once', async () => {
    const part = { text: 'x'.repeat(30_000) };
    const back = await echo([part, { parts: new Array(1000).fill(part) }]);
    expect([back[0], new Set([back[0], ...back[1].parts]).size]).toEqual([part, 1]);
    // Written out, this would have 8 ** 15 leaves.
    const tree = await echo(upTo(15).reduce((inner) => new Array(8).fill(inner), [1]));
    expect(tree[0]).toBe(tree[7]);
  });

  test('an error whose message is not a string', async () => {
    expect(await echo(Object.assign(new Error('', { cause: 1 }), { message: 5 }))).toBeTypeOf('string');
  });

  test('a value may be nested 1,000 deep, and no more', async () => {
    const nested = (depth) => upTo(depth).reduce((inner) => ({ inner }), null);
    expect(JSON.stringify(await echo(nested(1000)))).toBe(JSON.stringify(nested(1000)));
    expect((await failureOf(pipe.submit(nested(1001)))).message).toMatch(/nested more than 1000 deep/);
  });

  test('a view leaves the rest of its buffer behind', async () => {
    const whole = new Uint8Array(8 << 20).fill(9);
    for (const bytes of [1024, 1 << 20])
      expect(await echo({ measure: whole.subarray(8, 8 + bytes) })).toEqual([bytes, 9]);
  });

  test('a long list of views keeps which are the same, and which are shared', async () => {
    const list = upTo(9).map((n) => Int32Array.of(n));
    const last = {};
    const back = await echo([list[3], [...list, list[5]], last, last, [...list, sharedWords(1)]]);
    expect([back[0] === back[1][3], back[1][5] === back[1][9], back[2] === back[3]]).toEqual([true, true, true]);
    expect(back[1].map((item) => [item[0], item.buffer.byteLength])).toEqual([...upTo(9), 5].map((n) => [n, 4]));
    expect(back[4][9].buffer).toBeInstanceOf(SharedArrayBuffer);
  });

  test('a view of shared memory stays shared', async () => {
    const shared = new Int32Array(new SharedArrayBuffer(16), 8, 1);
    (await echo({ shared })).shared[0]++;
    expect(shared[0]).toBe(3);
  });

  test("meta is what an instance's toJSON() gives", async () => {
    const slot = await pipe.claim();
    expect((await slot.publish({}, { price: { toJSON: () => '1.50' } })).meta).toEqual({ price: '1.50' });
  });

  test.each([
    [{ a: [{ call() {} }] }, /task\.a\[0\]\.call .*function/],
    [{ signal: new AbortController().signal }, /task\.signal .*AbortSignal/],
    [new Map([['head', new Headers()]]), /task\[0\] .*Headers/],
    [{ later: Promise.resolve() }, /task\.later .*Promise/],
  ])('what cannot cross fails its chunk by name: %#', async (task, text) => {
    const error = await failureOf(pipe.submit(task));
    expect([error.code, error.message]).toEqual(['CHUNK_FAILED', expect.stringMatching(text)]);
    expect(await echo(1)).toBe(1);
  });

  test('calls that share a signal share one listener', async () => {
    const controller = new AbortController();
    const { signal } = controller;
    const errors = Promise.all(upTo(100).map((n) => failureOf(pipe.submit(n, { signal }))));
    expect(getEventListeners(signal, 'abort').length).toBe(1);
    controller.abort('no');
    expect(new Set(await errors)).toEqual(new Set(['no']));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test('binary tasks of any size stay whole and apart, for producers and for finishers', async () => {
    const other = await pipeline(where, { producers: 1, finishers: 1, slots: 2, params: { words: 50_000 } });
    const bytes = crypto.getRandomValues(new Uint8Array(60_000));
    // The last ones are larger than a slot.
    const tasks = upTo(12).map((n) => upTo(1 + (n >> 1)).map((i) => [Int16Array.of(n), bytes.subarray(n + i, 40_001)]));
    const results = await Promise.all(tasks.map((task) => other.submit(task))).finally(() => other.close());
    const flat = (task) => Buffer.concat(task.flat().map(({ buffer }) => new Uint8Array(buffer)));
    for (const { task, meta, value } of results) {
      const expected = flat(task.map((pair) => pair.map((part) => part.slice())));
      expect([flat(meta).equals(expected), flat(value).equals(expected)]).toEqual([true, true]);
    }
  });

  test('a worker call whose argument cannot be cloned rejects', async () => {
    expect((await failureOf(pipe.consumers[0].consumerSaw(() => {}))).name).toBe('DataCloneError');
  });
});

test('a producer takes a large binary task while the application is blocked', async () => {
  const taken = sharedWords(1);
  const pipe = await pipeline(jobNamed('values'), { producers: 1, slots: 1, params: { words: 50_000, taken } });
  try {
    await pipe.submit(new Uint8Array(40_000));
    const task = crypto.getRandomValues(new Uint8Array(40_000));
    const result = pipe.submit(task);
    expect(Atomics.wait(taken, 0, 1, 20_000)).not.toBe('timed-out');
    expect((await result).meta).toEqual(task);
  } finally {
    await pipe.close();
  }
});

test('a task for which memory runs out fails alone', async () => {
  await using pipe = await pipeline(jobNamed('values'), { producers: 1, slots: 1, params: { words: 100_000 } });
  await pipe.submit(new Uint8Array(40_000));
  const real = SharedArrayBuffer;
  globalThis.SharedArrayBuffer = class {
    constructor() {
      throw new RangeError('No memory.');
    }
  };
  const error = await failureOf(pipe.submit(new Uint8Array(200_000))).finally(() => {
    globalThis.SharedArrayBuffer = real;
  });
  expect(error.code).toBe('CHUNK_FAILED');
  const task = new Uint8Array(40_000).fill(7);
  expect((await pipe.submit(task)).meta).toEqual(task);
});
