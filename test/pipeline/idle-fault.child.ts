// A kernel faults outside any pipeline, while this thread and another each have an idle one. Prints how both end.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { kernel, pipeline, synchronize } from 'pinring';

const pipe = await pipeline(new URL('./fault.job.ts', import.meta.url), { producers: 1 });
const ending = pipe.closed.catch((error) => error.code);
const alive = setInterval(() => {}, 1000);
if (isMainThread) {
  const worker = new Worker(new URL(import.meta.url));
  await once(worker, 'message');
  const other = once(worker, 'message');
  (await kernel('__global__ void crash() { assert(0); }', 'crash'))({ threads: 1 });
  await synchronize().catch(() => {});
  console.log(JSON.stringify([await ending, ...(await other)]));
} else {
  parentPort.postMessage('open');
  parentPort.postMessage(await ending);
}
clearInterval(alive);
// Without a later use, the pipeline may be collected, and so closed, before the fault.
await pipe.abort();
