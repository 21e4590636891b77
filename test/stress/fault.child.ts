// A kernel faults on chunk 5 while producers wait on a full ring, and while others on that device wait too.
import { setTimeout as sleep } from 'node:timers/promises';
import { array, pinned, pipeline, Stream, synchronize } from 'pinring';

const [act, release] = process.argv.slice(2);
const job = new URL('./busy.job.ts', import.meta.url);
const [flags, otherFlags] = [pinned(Int32Array, 2), pinned(Int32Array, 2)];
const [pipe, other] = await Promise.all([
  pipeline(job, { producers: 2, slots: 4, release, params: { flags, at: 5, act } }),
  pipeline(job, { producers: 1, slots: 2, params: { flags: otherFlags, at: 0, act: 'parked' } }),
]);

async function describe(attempt) {
  try {
    await attempt();
    return 'It did not fail.';
  } catch ({ code, cudaError, message }) {
    return { code, cudaError, saysRestart: /restart|new process/.test(message) };
  }
}

const before = [];
for await (const { output } of pipe.run(5)) before.push(output.words[0]);

const parked = new Stream();
const pending = Array.from({ length: 20 }, (_, n) => describe(() => pipe.submit(5 + n)));
pending.push(describe(() => other.run(10).next()));
while (Atomics.load(flags, 0) === 0) await sleep(1);
parked.waitValue(otherFlags.subarray(1), 1);
pending.push(describe(() => parked.synchronize()));

const start = Date.now();
Atomics.store(flags, 1, 1);
const report = { before, pending: await Promise.all(pending), tookMs: Date.now() - start, later: [] };
report.closed = await Promise.all([pipe.close(), other.close()]);
for (const attempt of [
  () => pipe.submit(0),
  () => other.claim(),
  () => array(Int32Array, 1).read(),
  () => synchronize(),
  () => pipeline(job, { producers: 1 }),
]) {
  report.later.push(await describe(attempt));
}
console.log(JSON.stringify(report));
