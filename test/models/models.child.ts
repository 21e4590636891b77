// What needs a process of its own. The first argument names it.
import { readFileSync } from 'node:fs';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { array, model, pipeline, synchronize } from 'pinring';
import { openLibrary } from '../device/library.ts';
import { checkReturnsTo, collectGarbage } from '../stress/inside.ts';
import { LOOP, linear, ocrModels, onnx } from './models.ts';

async function startRuns() {
  const net = await model(ocrModels.classifier);
  const x = { data: array(Float32Array, 8 * 3 * 48 * 192), shape: [8, 3, 48, 192] };
  await net.run({ x });
  for (let i = 0; i < 5; i++) net({ x }, { [net.outputs[0].name]: array(Float32Array, 16) });
  net.run({ x }).catch(() => {});
}

const scenarios = {
  async running() {
    await startRuns();
    process.exit(7);
  },
  async loading() {
    await model(linear(1, 1, [1]));
    void model(ocrModels.recognizer);
    setTimeout(() => process.exit(7), 20);
  },
  async terminated() {
    const worker = new Worker(new URL(import.meta.url));
    await new Promise((resolve) => worker.once('message', resolve));
    await worker.terminate();
    await synchronize();
    process.exitCode = 7;
  },
  async memory() {
    const file = linear(512, 512, new Float32Array(512 * 512));
    const [x, y] = [array(Float32Array, 512), array(Float32Array, 512)];
    const marks = [];
    for (let lap = 1; lap <= 200; lap++) {
      const net = await model(file);
      for (let run = 0; run < 3; run++) net({ x }, { y });
      net.dispose();
      await synchronize();
      const threads = Number(/Threads:\s+(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]);
      if (lap === 50 || lap === 200) marks.push({ mib: process.memoryUsage.rss() / 2 ** 20, threads });
    }
    console.log(JSON.stringify(marks));
  },
  async telemetry() {
    await model(linear(1, 1, [1]));
    const { call } = openLibrary(process.argv[3], false);
    const value = call('libc.so.6', 'getenv', Buffer.from('ORT_DISABLE_TELEMETRY\0'));
    console.log(value ? String(call('libc.so.6', 'atol', value)) : 'unset');
  },
  async droppedArrays() {
    const nodes = [['Expand', ['x', 'size'], ['y']]];
    const ports = { inputs: { x: ['float', [1]] }, outputs: { y: ['float', [1 << 18]] } };
    const net = await model(onnx({ ...ports, nodes, weights: { size: [BigInt64Array.of(1n << 18n)] } }));
    const x = array(Float32Array.of(1));
    let total = 0;
    for (let lap = 0; lap < 60; lap++) total += (await (await net.run({ x })).y.data.subarray(-1).read())[0];
    console.log(total);
  },
  async droppedModels() {
    const x = array(Float32Array, 1);
    const use = async () => (await (await model(linear(1, 1, [1]))).run({ x })).y.data.dispose();
    for (let lap = 0; lap < 5; lap++) await use();
    // The runtime may keep the last one on its stack.
    await checkReturnsTo({ allocations: 2 }, collectGarbage);
    console.log('freed');
  },
  async consumer() {
    const params = { file: linear(1, 1, [2]) };
    const pipe = await pipeline(new URL('./linear.job.ts', import.meta.url), { params, producers: 1 });
    console.log(String((await pipe.submit(0)).output.y));
    await pipe.close();
  },
  async load() {
    for (let lap = 0; lap < 2; lap++)
      await model(process.argv[3]).catch(({ code, message }) => console.log(`${code}: ${message}`));
  },
};

if (isMainThread) await scenarios[process.argv[2]]();
else {
  await startRuns();
  void (await model(LOOP)).run({ steps: array(BigInt64Array.of(1n << 50n)) });
  parentPort.postMessage('running');
}
