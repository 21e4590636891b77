// An array remembers who used it.
import { array, elementwise, matmul, pinned, Stream, synchronize, task } from 'pinring';
import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { isHeld, latch, listOf, loadAdd, openLatches, startPeer, word } from './support.ts';

const [add, increment] = await Promise.all([loadAdd(), elementwise('x += 1', { x: Int32Array })]);
const peer = startPeer();
afterEach(openLatches);
afterAll(peer.end);

const one = { grid: 1, block: 1 };
const cell = (value) => array(Int32Array, 1).fill(value);

/** Queues `fn`'s work behind a latch, in a task. */
const behindLatch = (fn, options) =>
  task(() => {
    const open = latch();
    fn();
    return open;
  }, options);

const writers = {
  launch: (x, value) => add(one, x, cell(0), value, 1),
  fill: (x, value) => x.fill(value),
  copy: (x, value) => x.write(cell(value)),
  upload: (x, value) => x.write(Int32Array.of(value)),
  subarray: (x, value) => x.subarray(0).fill(value),
  pointer: (x, value) => add(one, x.pointer(), cell(0), value, 1),
};
const viaCell = (fn) => (x) => {
  const out = cell(0);
  fn(out, x);
  return listOf(out);
};
const readers = {
  launch: viaCell((out, x) => add(one, out, x, 0, 1)),
  copy: viaCell((out, x) => out.write(x)),
  download: listOf,
};
const pairs = Object.keys(writers).flatMap((writer) => Object.keys(readers).map((reader) => [writer, reader]));

test.each(pairs)('a write by %s and a read by %s keep their order, either way round', async (writer, reader) => {
  const x = cell(1);
  let open = await behindLatch(() => writers[writer](x, 2));
  let reading = task(() => readers[reader](x));
  expect(await isHeld(reading)).toBe(true);
  open();
  expect(await reading).toEqual([2]);

  open = await behindLatch(() => {
    reading = readers[reader](x);
  });
  const written = await task(() => {
    writers[writer](x, 3);
    return Stream.current.record();
  });
  expect(await isHeld(written)).toBe(true);
  open();
  expect([await reading, await listOf(x)]).toEqual([[2], [3]]);
});

test('readers overlap, and a writer waits for every one', async () => {
  const x = cell(1);
  const outs = [cell(0), cell(0)];
  const opens = await Promise.all(outs.map((out) => behindLatch(() => add(one, out, x, 0, 1))));
  expect(await task(() => readers.launch(x))).toEqual([1]);
  const written = task(() => listOf(x.fill(2)));
  for (const open of opens) {
    expect(await isHeld(written)).toBe(true);
    open();
  }
  expect([await written, ...(await Promise.all(outs.map(listOf)))]).toEqual([[2], [1], [1]]);
});

test('a stream waits for the use of an array, not for a later wait of its user', async () => {
  const x = cell(0);
  await task(() => [x.fill(1), latch()]);
  expect(await listOf(x)).toEqual([1]);
});

test("matmul waits for its operands' writers, and its product's readers wait for it", async () => {
  using stream = new Stream();
  const [a, b] = [array(Float32Array, 1), array(Float32Array, 1)];
  const multiply = () => stream.run(() => matmul(a, b, { m: 1, n: 1, k: 1 }));
  await multiply().read();
  const open = await behindLatch(() => [a.fill(3), b.fill(5)]);
  const product = multiply();
  await task(() => a.fill(0));
  const reading = task(() => listOf(product));
  expect(await isHeld(reading)).toBe(true);
  open();
  expect(await reading).toEqual([15]);
});

test.each([Stream.current.device, 'cpu:1'])('pinned memory is ordered with a stream on %s', async (device) => {
  const host = pinned(Int32Array, 1);
  const target = await task(() => cell(0), { device });
  await target.write(host);
  const open = await behindLatch(() => cell(8).read(host));
  const writing = task(() => target.write(host), { device });
  expect(await isHeld(writing)).toBe(true);
  open();
  await writing;
  expect(await listOf(target)).toEqual([8]);
});

test('a pointer taken again covers its work again', async () => {
  const x = cell(0);
  for (const value of [1, 2]) {
    const address = x.pointer();
    const open = latch();
    add(one, address, address, 1, 1);
    const reading = task(() => listOf(x));
    expect(await isHeld(reading)).toBe(true);
    open();
    expect(await reading).toEqual([value]);
  }
});

test('track: false neither waits nor is waited for', async () => {
  using loose = new Stream({ track: false });
  const x = cell(1);
  await synchronize();
  const open = await behindLatch(() => x.fill(2));
  expect(await loose.run(() => listOf(x))).toEqual([1]);
  open();
  expect(await listOf(x)).toEqual([2]);
  latch(loose);
  loose.run(() => x.fill(3));
  expect(await listOf(x)).toEqual([2]);
});

test('a seeded tangle of launches on eight streams gives the serial answer', async () => {
  let seed = 12345;
  const next = (bound) => {
    seed = (seed * 48271) % 2147483647;
    return seed % bound;
  };
  const streams = Array.from({ length: 8 }, () => new Stream());
  const model = Array(6).fill(0);
  const cells = model.map(cell);
  const open = latch(streams[0], streams[5]);
  for (let i = 0; i < 2000; i++) {
    const [to, from] = [next(6), next(6)];
    model[to] = model[from] + i;
    streams[next(8)].run(() => add(one, cells[to], cells[from], i, 1));
  }
  open();
  expect((await Promise.all(cells.map(listOf))).flat()).toEqual(model);
  for (const stream of streams) stream.dispose();
});

describe('an array shared with another thread', () => {
  test('stays ordered both ways', async () => {
    const x = array(Int32Array, 3);
    const opened = await peer.call('open', x.subarray(1).share());
    expect(opened).toEqual({ device: x.device, length: 2, type: 'Int32Array' });
    const open = await behindLatch(() => x.fill(1));
    await peer.call('startRead');
    open();
    expect(await peer.call('finishRead')).toEqual([1, 1]);

    const gate = word();
    await peer.call('fill', 2, gate);
    const reading = listOf(x);
    expect(await isHeld(reading)).toBe(true);
    Atomics.store(gate, 0, 1);
    expect(await reading).toEqual([1, 2, 2]);
  });

  test('loses no update when both threads write at once', async () => {
    const x = array(Int32Array, 4096);
    await peer.call('open', x.share());
    await peer.call('increment', 1);
    const theirs = peer.call('increment', 60);
    for (let i = 0; i < 60; i++) await task(() => increment({ x }) ?? synchronize());
    await theirs;
    expect([...new Set(await x.read())]).toEqual([121]);
  });

  test('lives until its last holder lets go', async () => {
    const x = cell(6);
    const handle = x.share();
    await peer.call('open', handle);
    x.dispose();
    for (let i = 0; i < 8; i++) cell(-1);
    expect(await peer.call('read')).toEqual([6]);
    await peer.call('dispose');
    expect((await failureOf(() => array(handle))).code).toBe('DISPOSED');
  });

  test('outlives a thread that ends while parked, whose queued work still runs', async () => {
    const doomed = startPeer();
    const x = cell(0);
    await doomed.call('open', x.share());
    await doomed.call('fill', 9, word());
    await doomed.end();
    expect(await listOf(x)).toEqual([9]);
  });
});
