import { array, internals, pinned, Stream, synchronize, task } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { isHeld, latch, listOf, openLatches, scenario, word } from './support.ts';

afterEach(openLatches);

const homes = { pinned: word, device: (Type) => array(Type, 2).subarray(1) };
const widths = { 32: Uint32Array, 64: BigUint64Array };

// For each comparison: the value waited for, words that must not end the wait, and one that must.
const cases = (top) => [
  ['eq', top + 5n, [0n, 5n, top + 6n], top + 5n],
  ['geq', 5n, [4n, top + 6n], 6n],
  ['geq', 2n, [top * 2n - 3n, top * 2n - 1n, 1n], 2n],
  ['geq', top * 2n - 2n, [top * 2n - 3n], 1n],
  ['and', top + 2n, [0n, 5n], top],
  ['nor', top - 1n, [top, top * 2n - 1n], 1n],
];

async function checkWaits(home, bits) {
  using waiter = new Stream();
  using writer = new Stream();
  for (const [compare, value, misses, hit] of cases(1n << BigInt(bits - 1))) {
    const target = homes[home](widths[bits]);
    writer.writeValue(target, misses[0]);
    await writer.synchronize();
    waiter.waitValue(target, value, compare);
    const passed = waiter.record();
    for (const miss of misses) {
      writer.writeValue(target, miss);
      await writer.synchronize();
    }
    expect([compare, await isHeld(passed)]).toEqual([compare, true]);
    writer.writeValue(target, hit);
    await passed.synchronize();
  }
}

describe.each(['pinned', 'device'])('a %s word', (home) => {
  test.each([32, 64])('of %d bits ends each kind of wait when it should', (bits) => checkWaits(home, bits));

  test.each([32, 64])('of %d bits does the same while many other streams are parked', async (bits) => {
    const crowd = Array.from({ length: 10 }, () => new Stream());
    const open = latch(...crowd);
    await checkWaits(home, bits);
    open();
    await Promise.all(crowd.map((stream) => stream.synchronize().then(() => stream.dispose())));
  });
});

test('a write sets element 0 alone, signed or not', async () => {
  const [narrow, wide] = [array(Int32Array, 3), array(BigInt64Array, 3)];
  Stream.current.writeValue(narrow.subarray(1), -2);
  Stream.current.writeValue(wide.subarray(1), 2n ** 64n - 2n ** 40n);
  expect(await listOf(narrow)).toEqual([0, -2, 0]);
  expect(await listOf(wide)).toEqual([0n, -(2n ** 40n), 0n]);
});

test("a thread releases a stream, and sees the stream's earlier writes when it sees its word", async () => {
  const [go, done] = [word(), word()];
  const host = pinned(Int32Array, 1 << 20);
  const values = array(Int32Array, host.length);
  for (let round = 1; round <= 10; round++) {
    Stream.current.waitValue(go, round);
    values.fill(round).read(host);
    Stream.current.writeValue(done, round);
  }
  for (let round = 1; round <= 10; round++) {
    expect(Atomics.load(done, 0)).toBe(round - 1);
    Atomics.store(go, 0, round);
    while (Atomics.load(done, 0) !== round);
    expect([host.at(-1), host[0]]).toEqual([round, round]);
  }
});

test('words are not tracked, so a fill on another stream can release a wait', async () => {
  const flag = array(Uint32Array, 1);
  Stream.current.waitValue(flag, 1);
  await task(() => flag.fill(1));
  await synchronize();
});

test('a pinned word joins streams of two devices', async () => {
  using elsewhere = new Stream({ device: 'cpu:1' });
  const flag = word();
  elsewhere.waitValue(flag, 1);
  expect(await isHeld(elsewhere.record())).toBe(true);
  Stream.current.writeValue(flag, 1);
  await elsewhere.synchronize();
});

describe('a batch', () => {
  test.each([0, 1, 255, 256, 3000])('of %d writes does them all', async (count) => {
    const values = array(Uint32Array, count);
    const expected = Array.from({ length: count }, (_, i) => i + 1);
    Stream.current.batch(expected.map((value, i) => ({ write: values.subarray(i), value })));
    expect(await listOf(values)).toEqual(expected);
  });

  test('stops at each of its waits, also past the place where it is split', async () => {
    const [gate, count] = [word(), word()];
    const operations = Array.from({ length: 600 }, (_, i) => ({ write: count, value: i + 1 }));
    operations.splice(400, 0, { wait: gate, value: 2, compare: 'eq' });
    operations.splice(100, 0, { wait: gate, value: 1 });
    Stream.current.batch(operations);
    for (const [i, reached] of [100, 400].entries()) {
      await until(() => Atomics.load(count, 0) >= reached);
      expect(await isHeld(Stream.current.record())).toBe(true);
      expect(Atomics.load(count, 0)).toBe(reached);
      Atomics.store(gate, 0, i + 1);
    }
    await synchronize();
    expect(count[0]).toBe(600);
  });

  test('with one bad operation queues none', async () => {
    const target = word();
    const writes = [target, new Uint32Array(1)].map((write) => ({ write, value: 1 }));
    expect(() => Stream.current.batch(writes)).toThrow(/pageable/);
    await synchronize();
    expect(target[0]).toBe(0);
  });
});

describe('refused by name:', () => {
  const wait = (...args) => Stream.current.waitValue(...args);
  const elsewhere = () => task(() => array(Uint32Array, 1), { device: 'cpu:1' });
  test.each([
    ['pageable memory', () => wait(new Uint32Array(1), 0), 'TypeError', /pageable/],
    ['unpinned shared memory', () => wait(new Uint32Array(new SharedArrayBuffer(4)), 0), 'TypeError', /pageable/],
    ['floats', () => wait(word(Float32Array), 0), 'TypeError', /Float32Array/],
    ['narrow integers', () => wait(array(Uint16Array, 2), 0), 'TypeError', /Uint16Array/],
    ['no word', () => wait(undefined, 0), 'TypeError', /A word must be/],
    ['an empty array', () => wait(array(Uint32Array, 0), 0), 'RangeError', /empty/],
    ["another device's word", async () => wait(await elsewhere(), 0), 'TypeError', /cannot reach a word on cpu:1/],
    ['a value too wide', () => wait(word(), 2 ** 32), 'RangeError', /value/],
    ['no value', () => Stream.current.writeValue(word()), 'TypeError', /value/],
    ['an unknown comparison', () => wait(word(), 0, 'gt'), 'RangeError', /'gt'/],
    ["an 'and' that nothing satisfies", () => wait(word(), 0, 'and'), 'RangeError', /No word satisfies/],
    ["a 'nor' that nothing satisfies", () => wait(word(), -1, 'nor'), 'RangeError', /No word satisfies/],
    ['a batch that is no array', () => Stream.current.batch({}), 'TypeError', /array of operations/],
    ['an operation of no kind', () => Stream.current.batch([{ value: 1 }]), 'TypeError', /Operation 0/],
  ])('%s', async (_, attempt, name, message) => {
    expect(await failureOf(attempt)).toMatchObject({ name, message: expect.stringMatching(message) });
  });

  // A typed array is aligned within its buffer, so only the addon can be handed such a word.
  test('misaligned memory', () => {
    const addon = internals.addon();
    const stream = addon.legacyStream(internals.findDevice(Stream.current.device).number);
    const write = new Uint8Array(BigUint64Array.of(0n, 0n, 4n, 4n, 1n).buffer);
    expect(() => addon.wordOps(stream, [new Uint8Array(word().buffer, 2, 4)], write)).toThrow(/misaligned/);
  });

  test('what the device does not support', async () => {
    const { value } = await scenario('basicWaits', { PINRING_DEVICE: 'cpu', PINRING_CPU_BASIC_WAITS: '1' });
    expect(value).toMatchObject({ capabilities: { waitValue64: false, waitValueNor: false }, word: 6 });
    const refusal = (text) => ({ code: 'UNSUPPORTED', message: expect.stringContaining(text) });
    expect(value.refused).toEqual([refusal('64-bit'), refusal('64-bit'), refusal("'nor'")]);
  });
});
