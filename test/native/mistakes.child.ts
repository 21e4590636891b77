// Prints, as JSON, what the inspector sees of host functions and of page-locking.
import { setTimeout as sleep } from 'node:timers/promises';
import { internals, pinned, pipeline } from 'pinring';
import { checkEvens, evensJob } from './programs.ts';

const { inspectCallFromHostFunction, inspectFail, inspectReport, isPageLocked } = internals.addon();
const device = internals.findDevice(process.env.PINRING_DEVICE || 'auto').number;
const isLocked = (view) => isPageLocked(new Uint8Array(view.buffer, view.byteOffset, view.byteLength), device);
// By default, a machine with three cores or more polls for quick chunks, and queues no host function for them.
const release = 'callback';
const open = () => pipeline(evensJob, { params: { length: 10_000 }, producers: 1, slots: 4, release });
const until = async (condition) => {
  for (const start = performance.now(); !condition(); await sleep(1)) {
    if (performance.now() - start > 20_000) throw new Error(`This never came true: ${condition}`);
  }
};
const seen = { refusals: [], slots: [] };

// The first two registrations of a pipeline are its input slots and its output slots. After a failure, pipeline()
// makes both once more.
for (const n of [1, 2]) {
  inspectFail(n, 'registerHost', 2);
  const { code, cudaError } = await open().catch((error) => error);
  seen.refusals.push({ code, cudaError });
  await until(() => inspectReport().registrations === 0);
}

inspectFail(1, 'registerHost');
const pipe = await open();
seen.survived = inspectReport().failed;
let view = null;
for await (const lease of pipe.run(200, { lease: true })) {
  checkEvens(lease.task, lease.output.evens);
  view = lease.input.values;
  if (lease.task < 4) seen.slots.push(isLocked(view), isLocked(lease.output.evens));
  lease.release();
}
await pipe.close();
await until(() => !isLocked(view));
globalThis.kept = pinned(Uint8Array, 99); // unpinning it would wait for the spinning kernel below
seen.others = { pinned: isLocked(globalThis.kept), plain: isLocked(new Uint8Array(new SharedArrayBuffer(99))) };

// A release becomes due while both JavaScript threads are stuck, and its host function must still return.
const words = new Int32Array(new SharedArrayBuffer(8));
const stalled = await pipeline(new URL('./stalled.job.ts', import.meta.url), { params: { words }, release });
const before = inspectReport().hostFunctionsQueued;
const result = (await stalled.claim()).publish();
await until(() => inspectReport().hostFunctionsQueued > before);
const blocked = stalled.consumers[0].block(words);
await Promise.race([blocked, until(() => Atomics.load(words, 1) === 1)]);
const outstanding = ({ hostFunctionsQueued, hostFunctionsReturned } = inspectReport()) =>
  hostFunctionsQueued - hostFunctionsReturned;
seen.outstanding = [outstanding()];
Atomics.store(words, 0, 1);
for (let waits = 0; outstanding() > 0 && waits < 20_000; waits++) Atomics.wait(words, 1, 1, 1);
seen.outstanding.push(outstanding());
Atomics.store(words, 1, 2);
Atomics.notify(words, 1);
await Promise.all([blocked, result]);
await stalled.close();
seen.afterPipelines = inspectReport();

seen.answers = await inspectCallFromHostFunction(device);
seen.afterCalling = inspectReport();
console.log(JSON.stringify(seen));
