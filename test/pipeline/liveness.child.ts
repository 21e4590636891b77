// Ends with no close(). Only pending work holds the process, since its own timers do not.
import { pipeline } from 'pinring';

const pipe = await pipeline(new URL('./probe.job.ts', import.meta.url), { producers: 2, slots: 2 });
const later = () => {
  const latch = new Int32Array(new SharedArrayBuffer(8));
  setTimeout(() => Atomics.store(latch, 1, 1), 150).unref();
  return latch;
};

console.log('submit', (await pipe.submit({ n: 1, latch: later() })).output.words[0]);
for await (const { output } of pipe.run([{ n: 2, latch: later() }])) console.log('run', output.words[0]);
console.log('call', await pipe.consumers[0].wait(later()));
console.log('death', (await pipe.submit({ fill: 'exit' }).catch((error) => error)).code);
console.log('clone', (await pipe.submit(new Map())).task.size);
// A lease, and chunks that nobody waits for, are left behind.
await pipe.submit(1, { lease: true });
for await (const _ of pipe.run(100)) break;
