// Many threads in the addon at once, with deaths, aborts, parked streams, models, images and video. For scripts/sanitize.mjs.
import { deepStrictEqual, equal, rejects } from 'node:assert';
import { array, internals, matmul, model, pinned, pipeline, random, Stream, synchronize, task } from 'pinring';
import { exerciseDecoder } from '../media/exercise.ts';
import { exerciseVideo } from '../media/exercise-video.ts';
import { LOOKUP, LOOP } from '../models/models.ts';
import { isStress } from '../ring/seed.ts';
import { programs } from './programs.ts';

// The compiler that builds kernels must not inherit a sanitizer.
delete process.env.LD_PRELOAD;

if (process.env.PINRING_ADDON) equal(internals.addon().path, process.env.PINRING_ADDON);

const open = (options) =>
  pipeline(new URL('./workload.job.ts', import.meta.url), { params: {}, producers: 2, slots: 4, ...options });

async function drain(run, afterEach = () => {}) {
  let count = 0;
  for await (const { task, output } of run) {
    equal(output.sum[0], (task * 20_000) >>> 0);
    await afterEach(++count);
  }
  return count;
}

async function deathsAndSharing() {
  const pipe = await open({ consumers: ['cpu:0', 'cpu:0', 'cpu:1'], ordered: false });
  const tasks = Array.from({ length: 300 }, (_, i) => ({ 50: 'throw', 150: 'exit' })[i] ?? i);
  const shared = array(Int32Array, 50_000);
  const share = async () => {
    for (let i = 0; i < 20; i++) equal(await pipe.consumers[i % 2].swap(shared.share(), i + 1), i);
  };
  const [count] = await Promise.all([drain(pipe.run(tasks, { onError() {} })), share()]);
  equal(count, 298);
  shared.dispose();
  await pipe.close();
}

async function abortsAndConsumerDeaths() {
  const aborted = await open({ release: 'poll' });
  const abortLater = (count) => count === 50 && void aborted.abort();
  await rejects(drain(aborted.run(Infinity), abortLater), { code: 'ABORTED' });
  const doomed = await open({ params: { diesAt: 40 }, producers: 1 });
  await rejects(drain(doomed.run(Infinity)), { code: 'CONSUMER_FAILED' });
}

/** Bursts whose body native code repeats, and between them lone calls, which are polled for. */
async function repeatsAndLoneCalls() {
  const pipe = await pipeline(new URL('../pipeline/repeat.job.ts', import.meta.url), { producers: 0, slots: 64 });
  for (let lap = 0; lap < 32; lap++) {
    const slots = Array.from({ length: lap % 2 ? 1 : 64 }, () => pipe.tryClaim());
    for (const [i, { input }] of slots.entries()) input.rows.push([lap, i]);
    // Published last to first, the chunks become ready together.
    const results = await Promise.all(slots.toReversed().map((slot) => slot.publish()));
    for (const [i, { output }] of results.reverse().entries()) equal(output.sum[0], lap + i);
  }
  await pipe.close();
}

async function tasksAndCopies() {
  const priorities = ['high', 'normal', 'low'];
  const multiply = async (i) => {
    const ones = array(new Float32Array(32 * 32).fill(i));
    const product = matmul(ones, ones, { m: 32, n: 32, k: 32 });
    ones.dispose();
    equal((await product.read())[5], 32 * i * i);
    product.dispose();
  };
  await Promise.all(Array.from({ length: 120 }, (_, i) => task(() => multiply(i), { priority: priorities[i % 3] })));

  const large = Uint32Array.from({ length: 3 << 20 }, (_, i) => i);
  const [here, there] = [array(large), await task(() => array(Uint32Array, large.length), { device: 'cpu:1' })];
  await there.write(here);
  here.dispose();
  deepStrictEqual(await there.read(), large);
  there.dispose();
}

/** Several streams share a model that refuses some of their runs, and it is disposed of with those in flight. */
async function refusedRuns() {
  // A GPU would not replay a model that checks values on the host. The inspector's replay would, and would fault.
  const net = await model(LOOKUP, { threads: 1, batchSizes: [4], graphs: false });
  const lookUp = async (id) => {
    const [ids, y] = [array(new Int32Array(1 + (id % 6)).fill(id)), array(Float32Array, 6)];
    net({ ids }, { y });
    ids.dispose();
    if (id > 9) await rejects(y.read(), { code: 'MODEL_FAILED' });
    else equal((await y.read())[0], 100 + id);
  };
  const streams = [new Stream(), new Stream(), new Stream()];
  const runs = Array.from({ length: 60 }, (_, i) => streams[i % 3].run(() => lookUp(i % 13)));
  for (const thing of [net, ...streams]) thing.dispose();
  await Promise.all(runs);
}

async function stoppedRun() {
  const net = await model(LOOP, { threads: 1 });
  const steps = array(BigInt64Array.of(1n << 50n));
  const run = task(() => net.run({ steps }, { signal: AbortSignal.timeout(100) }));
  await rejects(run, { name: 'TimeoutError' });
  net.dispose();
}

/** Returns a stream that is parked with a long queue behind it, and the word that it waits for. */
function park() {
  const [word, stream] = [pinned(Int32Array, 1), new Stream()];
  const numbers = array(Int32Array, 100);
  stream.waitValue(word, 1);
  stream.run(() => {
    for (let i = 1; i <= 1500; i++) numbers.fill(i);
  });
  return { word, stream, numbers };
}

async function parks() {
  const { word, stream, numbers } = park();
  const read = task(() => numbers.read());
  await task(() => Stream.current.writeValue(word, 1));
  equal((await read)[99], 1500);
  numbers.dispose();
  stream.dispose();
}

await random(Float32Array, 1000).read();
for (let round = 0; round < (isStress ? 10 : 1); round++) {
  await Promise.all([deathsAndSharing(), tasksAndCopies(), programs.callback()]);
  console.log('deaths, shared arrays, tasks and copies');
  await Promise.all([abortsAndConsumerDeaths(), programs.poll(), repeatsAndLoneCalls()]);
  console.log('aborts');
  await Promise.all([refusedRuns(), stoppedRun(), programs.model(), programs.transform(), exerciseDecoder()]);
  console.log('models, transforms and images');
  await exerciseVideo();
  console.log('video');
  // A kernel cannot be loaded while a stream is parked, so these run apart from the pipelines.
  await programs.arrays();
  await Promise.all([parks(), parks(), programs.arrays(), programs.arrays()]);
  await synchronize('cpu:0');
  console.log('parks');
}

await drain((await open()).run(Infinity), (count) => {
  if (count < 30) return;
  park();
  task(() => array(new Uint8Array(8 << 20)).read());
  console.log('exiting with work in flight');
  process.exit(3);
});
