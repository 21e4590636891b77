// video.child.ts MODE FILE
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { array, internals, kernel, Stream, videoFrames } from 'pinring';

const [mode, path] = workerData ?? process.argv.slice(2);
const small = { width: 32, height: 32, batch: 4 };
const many = Array(200).fill(path);
const allocated = () => internals.addon().inspectReport().allocatedBytes;

if (mode === 'terminate' && isMainThread) {
  const worker = new Worker(new URL(import.meta.url), { workerData: [mode, path] });
  await once(worker, 'message');
  await worker.terminate();
  console.log('read');
} else if (mode === 'slow') {
  const { kind, memoryBytes } = internals.findDevice(Stream.current.device);
  const limit = kind === 'cuda' ? Math.min(memoryBytes / 16, 2 ** 31) : 256 << 20;
  let held = 0;
  for await (const _ of videoFrames(many, { width: 640, height: 640, batch: 1, fit: 'contain' })) {
    // Nothing tells when reading ahead has stopped, except that memory stops growing.
    for (let before = -1; held < limit / 2 || held > before; held = allocated()) {
      before = held;
      await sleep(500);
    }
    break;
  }
  for (let i = 0; i < 500 && allocated() > 0; i++) await sleep(10);
  console.log(JSON.stringify({ held, limit, left: allocated() }));
} else if (mode === 'park') {
  const overwrite = await kernel('__global__ void overwrite(int* word) { *word = 0; }', 'overwrite');
  const [word, parked] = [array(Int32Array, 1), new Stream()];
  const address = word.pointer();
  const steps = videoFrames([path, path], { width: 640, height: 640, batch: 1 });
  await steps.next();
  // A stream parks in the driver only between the decoders' calls, which stop once enough frames wait.
  for (let code; code !== 'WOULD_DEADLOCK'; ) {
    await word.fill(1).read();
    await parked.synchronize();
    parked.writeValue(word, 1);
    parked.run(() => overwrite({ grid: 1, block: 1 }, address));
    parked.waitValue(word, 1);
    code = await videoFrames(path, { ...small, to: 0 })
      .next()
      .catch((error) => error.code);
  }
  await steps.return();
  word.fill(1);
  await parked.synchronize();
  console.log('read');
} else if (mode === 'reuse') {
  for await (const _ of videoFrames(many.slice(0, 20), { ...small, fps: 0.1 }));
  const count = (word) => readFileSync(process.env.PINRING_TEST_NVCUVID_LOG, 'utf8').split(`${word}\n`).length;
  while (count('close') < count('open')) await sleep(1);
} else {
  globalThis.kept = videoFrames(many, small);
  await globalThis.kept.next();
  if (parentPort) {
    parentPort.postMessage('read');
    for await (const _ of globalThis.kept);
  }
  console.log('read');
  if (mode === 'exit') process.exit(0);
}
