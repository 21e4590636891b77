// The table of copies in docs/arrays.md, row by row.
import { array, kernel, pinned, Stream, synchronize, task } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import { isHeld, latch, listOf, openLatches, word } from './support.ts';

afterEach(openLatches);

const LENGTH = 1 << 16;
const hosts = [
  ['pinned', pinned(Int32Array, LENGTH)],
  ['pageable', new Int32Array(LENGTH)],
];
const distinct = (view) => [...new Set(view)];
const areEqual = (a, b) => Buffer.from(a.buffer).equals(Buffer.from(b.buffer));

describe('a copy returns at once, and', () => {
  test.each(hosts)('from %s memory reads its source until the promise resolves', async (_, host) => {
    const values = array(Int32Array, LENGTH);
    const open = latch();
    const writing = values.write(host.fill(1));
    expect(await isHeld(writing)).toBe(true);
    host.fill(2);
    open();
    await writing;
    host.fill(3);
    expect(distinct(await values.read())).toEqual([2]);
  });

  test.each(hosts)('to %s memory fills it when the stream gets there', async (_, host) => {
    const values = array(Int32Array, LENGTH).fill(7);
    const open = latch();
    const reading = values.read(host.fill(0));
    values.fill(8);
    expect(await isHeld(reading)).toBe(true);
    expect(distinct(host)).toEqual([0]);
    open();
    expect(await reading).toBe(host);
    expect(distinct(host)).toEqual([7]);
  });

  test.each(hosts)('by array() takes %s memory as it is at the call', async (_, host) => {
    const open = latch();
    const values = array(host.fill(1));
    host.fill(2);
    open();
    expect(distinct(await values.read())).toEqual([1]);
  });

  test('between arrays lets any stream queue a write to its source at once', async () => {
    const [from, to] = [array(Int32Array, 4).fill(1), array(Int32Array, 4)];
    const open = latch();
    const writing = to.write(from);
    await task(() => from.fill(2));
    expect(await isHeld(writing)).toBe(true);
    open();
    expect([await listOf(to), await listOf(from)]).toEqual([Array(4).fill(1), Array(4).fill(2)]);
  });
});

test('a copy on the host is in no stream, so it must follow an await', async () => {
  const [[, staged], [, plain]] = hosts;
  const open = latch();
  const reading = array(Int32Array, LENGTH).fill(5).read(staged.fill(0));
  plain.set(staged);
  expect(distinct(plain)).toEqual([0]);
  open();
  plain.set(await reading);
  expect(distinct(plain)).toEqual([5]);
});

test.each([1, 65_537, 2 << 20, (2 << 20) + 1, (9 << 20) + 3])('%d pageable bytes go in and out', async (length) => {
  const source = new Uint8Array(length);
  for (let i = 0; i < length; i++) source[i] = i % 251;
  using values = array(Uint8Array, length + 1);
  await values.subarray(1).write(source);
  expect(areEqual(await values.subarray(1).read(), source)).toBe(true);
});

test('more pageable copies than staging blocks, some of them parked, all finish', async () => {
  const opens = [];
  const roundTrip = (i) =>
    task(async () => {
      if (i < 10) opens.push(latch());
      return distinct(await array(new Int32Array(LENGTH).fill(i)).read());
    });
  const all = Array.from({ length: 30 }, (_, i) => roundTrip(i));
  await Promise.all(all.slice(10));
  for (const open of opens) open();
  expect(await Promise.all(all)).toEqual(all.map((_, i) => [i]));
});

test.each([
  ['to', Stream.current.device, 'cpu:1'],
  ['from', 'cpu:1', Stream.current.device],
])('a copy %s another device is ordered with both sides', async (_, source, target) => {
  const { open, from } = await task(() => ({ open: latch(), from: array(Int32Array, LENGTH).fill(6) }), {
    device: source,
  });
  const to = await task(() => array(Int32Array, LENGTH), { device: target });
  const writing = to.write(from);
  await task(() => from.fill(7));
  const reading = task(() => to.read());
  expect(await isHeld(reading)).toBe(true);
  open();
  await writing;
  expect([distinct(await reading), distinct(await from.read())]).toEqual([[6], [7]]);
});

describe('a timer keeps ticking during', () => {
  // Only the timer can end the work, so a call that blocked the event loop would never return.
  async function endOnTenthTick(end, start) {
    let ticks = 0;
    const timer = setInterval(() => ++ticks === 10 && end(), 1);
    await start().finally(() => clearInterval(timer));
    expect(ticks).toBeGreaterThanOrEqual(10);
  }

  test('a long kernel and synchronize()', async () => {
    const spin = await kernel('__global__ void spin(const volatile uint32_t* stop) { while (!*stop) {} }', 'spin');
    const stop = word();
    spin({ grid: 1, block: 1 }, stop);
    await endOnTenthTick(() => Atomics.store(stop, 0, 1), synchronize);
  });

  test('synchronize(device)', async () => {
    await endOnTenthTick(await task(() => latch()), () => synchronize(Stream.current.device));
  });

  test('a large pageable copy each way', async () => {
    const [source, target] = [new Uint8Array(48 << 20).fill(3), new Uint8Array(48 << 20)];
    using values = array(Uint8Array, source.length);
    await endOnTenthTick(latch(), () => values.write(source));
    await endOnTenthTick(latch(), () => values.read(target));
    expect(areEqual(source, target)).toBe(true);
  });

  test('the bytes of a pageable copy, which move while this thread is busy', async () => {
    const target = new Uint8Array(new SharedArrayBuffer(16 << 20));
    using values = array(Uint8Array, target.length).fill(1);
    const open = latch();
    const reading = values.read(target);
    open();
    while (Atomics.load(target, target.length - 1) === 0);
    expect((await reading).includes(0)).toBe(false);
  });
});
