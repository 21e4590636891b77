import { array, Stream, synchronize, task } from 'pinring';
import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { isHeld, latch, listOf, loadAdd, openLatches, startPeer, word } from './support.ts';

const add = await loadAdd();
const peer = startPeer();
afterEach(openLatches);
afterAll(peer.end);

const work = (stream) => stream.run(() => array(Int32Array, 1).fill(3).read());

describe('a stream', () => {
  test('takes thousands of launches, fills and copies while parked, and runs them in order', async () => {
    const [a, b] = [array(Int32Array, 2), array(Int32Array, 2)];
    const open = latch();
    a.fill(100);
    for (let i = 0; i < 5000; i++) {
      add({ grid: 1, block: 2 }, b, a, i, 2);
      a.subarray(1).fill(i);
      a.subarray(0, 1).write(b.subarray(0, 1));
    }
    const reading = listOf(a);
    expect(await isHeld(reading)).toBe(true);
    open();
    expect(await reading).toEqual([100 + (4999 * 5000) / 2, 4999]);
  });

  test('has the options it was given', () => {
    using plain = new Stream();
    using special = new Stream({ device: 'cpu:1', priority: 'high' });
    expect([plain.device, plain.priority]).toEqual([Stream.current.device, 'normal']);
    expect([special.device, special.priority]).toEqual(['cpu:1', 'high']);
    expect(special.run(() => array(Uint8Array, 1).device)).toBe('cpu:1');
    expect(new Set([plain.id, special.id, Stream.current.id]).size).toBe(3);
  });

  test('is current inside run(), across await, and not after a throw', async () => {
    const outer = Stream.current;
    using stream = new Stream();
    await stream.run(async () => {
      await synchronize();
      expect(Stream.current).toBe(stream);
    });
    expect(() => stream.run(() => JSON.parse(''))).toThrow();
    expect(Stream.current).toBe(outer);
  });

  test('is DISPOSED in every method afterwards', async () => {
    const stream = new Stream();
    const event = stream.record();
    stream.dispose();
    stream.dispose();
    const calls = { run: [() => {}], record: [], wait: [event], synchronize: [], batch: [[]] };
    for (const [method, args] of Object.entries({ ...calls, waitValue: [word(), 0], writeValue: [word(), 0] })) {
      expect((await failureOf(() => stream[method](...args))).code).toBe('DISPOSED');
    }
    await event.synchronize();
  });

  test.each([
    [() => new Stream({ nonBlocking: true }), /no option 'nonBlocking'/],
    [() => new Stream({ priority: 'urgent' }), /priority.*'urgent'/],
    [() => new Stream({ blocking: 1 }), /blocking must be true or false/],
    [() => new Stream({ track: 'no' }), /track must be true or false/],
    [() => new Stream('cpu'), /must be an object/],
    [() => Stream.current.run(), /must be a function/],
    [() => Stream.current.wait({}), /event from stream\.record/],
    [() => Stream.current.dispose(), /Only a stream made by new Stream/],
    [() => Stream.legacy.dispose(), /Only a stream made by new Stream/],
  ])('refuses misuse %#', (attempt, message) => {
    expect(attempt).toThrow(message);
  });
});

describe('the default streams', () => {
  const kinds = {
    legacy: () => Stream.legacy,
    perThread: () => Stream.perThread,
    blocking: () => new Stream({ blocking: true }),
    nonBlocking: () => new Stream(),
  };
  const pairs = Object.keys(kinds).flatMap((first) =>
    Object.keys(kinds).map((second) => {
      const both = [first, second];
      const waits = both.includes('legacy') ? !both.includes('nonBlocking') : both.every((k) => k === 'perThread');
      return [second, waits ? 'waits for' : 'overtakes', first];
    }),
  );

  test.each(pairs)('%s %s %s', async (second, verb, first) => {
    const [parked, other] = [kinds[first](), kinds[second]()];
    const open = latch(parked);
    const done = work(other);
    if (verb === 'waits for') expect(await isHeld(done)).toBe(true);
    else await done;
    open();
    expect((await done)[0]).toBe(3);
    await parked.synchronize();
  });

  test('legacy keeps its order with work that the driver has not been given yet', async () => {
    using blocking = new Stream({ blocking: true, track: false });
    const values = array(Int32Array, 1);
    const open = latch(blocking);
    blocking.run(() => {
      for (let i = 0; i < 2000; i++) add({ grid: 1, block: 1 }, values, values, 1, 1);
    });
    const reading = Stream.legacy.run(() => listOf(values));
    blocking.run(() => values.fill(-1));
    open();
    expect(await reading).toEqual([2000]);
    await blocking.synchronize();
  });

  test.each([
    ['legacy', 'blocking'],
    ['blocking', 'legacy'],
  ])('what %s wrote can be read after %s has parked', async (writer, parked) => {
    const values = array(Int32Array, 1);
    const streams = [kinds[writer](), kinds[parked]()];
    streams[0].run(() => values.fill(4));
    const open = latch(streams[1]);
    expect(await listOf(values)).toEqual([4]);
    open();
    await streams[1].synchronize();
  });

  test('waiting for the device does not tie blocking streams to a parked one', async () => {
    using parked = new Stream({ blocking: true });
    Stream.legacy.writeValue(word(), 1);
    const open = latch(parked);
    const all = synchronize(parked.device);
    await work(Stream.perThread);
    open();
    await all;
  });

  test('threads share legacy, and each has its own perThread', async () => {
    const ids = await peer.call('ids');
    expect(ids.legacy).toBe(Stream.legacy.id);
    expect(new Set([...Object.values(ids), Stream.perThread.id, Stream.current.id]).size).toBe(6);
    expect(await task(() => Stream.perThread)).toBe(Stream.perThread);
  });

  test("another thread's perThread overlaps with this one's, and holds legacy back", async () => {
    const gate = word();
    await peer.call('park', 'perThread', gate);
    await work(Stream.perThread);
    const done = work(Stream.legacy);
    expect(await isHeld(done)).toBe(true);
    Atomics.store(gate, 0, 1);
    await done;

    const open = latch(Stream.legacy);
    expect(await peer.call('roundTrip', 'current')).toBe(3);
    const held = peer.call('roundTrip', 'perThread');
    expect(await isHeld(held)).toBe(true);
    open();
    expect(await held).toBe(3);
  });
});

describe('an event', () => {
  test.each([Stream.current.device, 'cpu:1'])('holds a stream on %s until it happens', async (device) => {
    using first = new Stream();
    using second = new Stream({ device });
    const open = latch(first);
    const event = first.record();
    const openLater = latch(first);
    second.wait(event);
    expect(await isHeld(second.record())).toBe(true);
    expect(event.done).toBe(false);
    open();
    await second.synchronize();
    expect(event.done).toBe(true);
    expect(await isHeld(first.record())).toBe(true);
    openLater();
  });

  test('measures the time that its stream was parked', async () => {
    const stream = Stream.current;
    const outerStart = performance.now();
    const start = stream.record();
    await start.synchronize();
    const innerStart = performance.now();
    const open = latch();
    const end = stream.record();
    expect(await isHeld(end)).toBe(true);
    expect((await failureOf(() => end.elapsedMs(start))).code).toBe('BUSY');
    const innerMs = performance.now() - innerStart;
    open();
    await end.synchronize();
    expect(end.elapsedMs(start)).toBeGreaterThan(innerMs * 0.9);
    expect(end.elapsedMs(start)).toBeLessThan((performance.now() - outerStart) * 1.1);
    using elsewhere = new Stream({ device: 'cpu:1' });
    expect(() => end.elapsedMs(elsewhere.record())).toThrow(/no common clock/);
  });
});

test('synchronize() waits for the current stream, and synchronize(device) for all, disposed ones too', async () => {
  const stream = new Stream();
  const open = latch(stream);
  stream.dispose();
  await synchronize();
  await synchronize('cpu:1');
  const all = synchronize(stream.device);
  expect(await isHeld(all)).toBe(true);
  open();
  await all;
});
