// The classic mistakes of a hand-written pipeline. Those that only the driver can see are tested with its inspector.
import { internals, pinned } from 'pinring';
import { expect, test } from 'vitest';
import { collect, expectOutput, fill, jobNamed, latch, opener, probe, sharedWords } from './support.ts';

const open = opener(jobNamed('stamp'));

async function countRight(results) {
  let right = 0;
  for await (const { index, output } of results) if (output.verdict[0] === 0 && output.verdict[1] === index) right++;
  return right;
}

test("no two consumers share a stream, and no kernel reads another's bytes", async () => {
  const pipe = await open({ producers: 2, consumers: 3, slots: 8 });
  expect(await countRight(pipe.run(5000))).toBe(5000);
  expect(new Set((await pipe.close()).map(({ stream }) => stream)).size).toBe(3);
});

test("a release waits for neither the application's thread nor the consumer's", async () => {
  const [held, gate, mark] = [latch(), pinned(Uint32Array, 1), pinned(Uint32Array, 1)];
  // On one stream, the first chunk's host function lies between the gate and the mark.
  const pipe = await open({ slots: 2, copyStreams: false, params: { latch: held.words, gate, mark } }, probe);
  const results = ['park', 'block'].map((act, n) => fill(pipe.tryClaim(), n).publish(undefined, { act }));
  await held.reached();
  const before = Atomics.load(mark, 0);
  Atomics.store(gate, 0, 1);
  const pause = sharedWords(1);
  for (let tries = 0; tries < 30_000 && !Atomics.load(mark, 0); tries++) Atomics.wait(pause, 0, 0, 1);
  const after = Atomics.load(mark, 0);
  held.open();
  expect([before, after]).toEqual([0, 1]);
  for (const [n, result] of (await Promise.all(results)).entries()) expectOutput(result, n);
});

test('a slot is not refilled while the device reads it: 100,000 chunks through two slots', async () => {
  const pipe = await open({ slots: 2, params: { delay: 2000 } });
  expect(await countRight(pipe.run(100_000))).toBe(100_000);
}, 600_000);

test('a slot is not given out while its copy is held back', async () => {
  const gate = pinned(Uint32Array, 1);
  const pipe = await open({ slots: 2, copyStreams: false, params: { gate } }, probe);
  // The second chunk's copy in is queued behind the first one's wait.
  const results = collect(pipe.run([{ n: 0, meta: { act: 'park' } }, 1, 2, 3]));
  for (let i = 0; i < 20; i++) await pipe.consumers[0].thread();
  expect((await pipe.producers[0].tasksSeen()).length).toBeLessThanOrEqual(2);
  Atomics.store(gate, 0, 1);
  for (const [n, result] of (await results).entries()) expectOutput(result, n);
});

test("the driver says that every slot's memory is page-locked", async () => {
  const pipe = await open({ consumers: 2, slots: 2 });
  const { number } = internals.findDevice(pipe.devices[0]);
  const isLocked = ({ buffer, byteOffset, byteLength }) =>
    internals.addon().isPageLocked(new Uint8Array(buffer, byteOffset, byteLength), number);
  const leases = await collect(pipe.run(4, { lease: true }));
  expect(leases.flatMap(({ input, output }) => [input.words, output.verdict]).map(isLocked)).toEqual(
    Array(8).fill(true),
  );
  expect(isLocked(sharedWords(1024))).toBe(false);
});

test('each consumer runs on its own device, in its loop and in calls to it', async () => {
  const devices = ['cpu:1', 'cpu:0', 'cpu:1'];
  const pipe = await open({ consumers: devices });
  expect(await countRight(pipe.run(60))).toBe(60);
  expect(pipe.devices).toEqual(devices);
  expect(await Promise.all(pipe.consumers.map((consumer) => consumer.device()))).toEqual(devices);
  expect((await pipe.close()).map((value) => value.devices)).toEqual(devices.map((device) => [device]));
});
