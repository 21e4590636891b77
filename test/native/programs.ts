// Small programs that check their own results, and clean up as a careful user would.
import { deepStrictEqual } from 'node:assert';
import { array, kernel, model, pin, pipeline, rfft, Stream, synchronize, task } from 'pinring';
import { decodeOnce } from '../media/exercise.ts';
import { linear } from '../models/models.ts';

export const evensJob = new URL('./evens.job.ts', import.meta.url);
// Large enough that the copies take the side streams.
const LENGTH = 10_000;

export function checkEvens(task, evens, length = LENGTH) {
  const expected = Uint32Array.from({ length: length / 2 - (task % 4) }, (_, i) => task * 1000 + 2 * i);
  deepStrictEqual(Uint32Array.from(evens), expected);
}

async function runPipeline(release) {
  const pipe = await pipeline(evensJob, { params: { length: LENGTH }, producers: 1, slots: 2, release });
  try {
    const tasks = [];
    for await (const { task, output } of pipe.run(3)) {
      checkEvens(task, output.evens);
      tasks.push(task);
    }
    deepStrictEqual(tasks, [0, 1, 2]);
  } finally {
    await pipe.close();
  }
}

let add = null;

async function runArrays() {
  add ??= await kernel(
    `__global__ void add(const int* from, int* to, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) to[i] += from[i];
    }`,
    'add',
  );
  const owned = [];
  const own = (thing) => owned[owned.push(thing) - 1];
  // Other numbers each time, so that what an earlier round left in memory is never right by chance.
  const base = Math.floor(Math.random() * 1e6);
  const numbers = (value) => Int32Array.from({ length: 1000 }, (_, i) => value(base + i));
  const shared = new Int32Array(new SharedArrayBuffer(8192));
  const [view, gate, flag] = [shared.subarray(0, 1000), shared.subarray(1024, 1025), shared.subarray(1056, 1057)];
  try {
    own(pin(shared));
    const a = own(array(numbers((x) => x)));
    const b = own(array(Int32Array, 1000));
    view.set(numbers((x) => 2 * x));
    await b.write(view);
    await task(() => add({ threads: 1000 }, a, b, 1000));
    const sum = await task(async () => {
      const c = own(array(Int32Array, 1000));
      c.fill(7);
      add({ threads: 1000 }, b, c, 1000);
      return c.read();
    });
    deepStrictEqual(
      sum,
      numbers((x) => 3 * x + 7),
    );

    const stream = own(new Stream());
    const start = stream.record();
    stream.waitValue(gate, 1);
    stream.run(() => add({ threads: 1000 }, b, a, 1000));
    stream.writeValue(flag, 5);
    const end = stream.record();
    Atomics.store(gate, 0, 1);
    await a.read(view);
    await end.synchronize();
    deepStrictEqual([Int32Array.from(view), flag[0], end.elapsedMs(start) >= 0], [numbers((x) => 4 * x), 5, true]);
    await synchronize();
  } finally {
    Atomics.store(gate, 0, 1);
    for (const thing of owned.reverse()) thing.dispose();
  }
}

// With the inspector, the second run of a shape is captured and the third is replayed.
async function runModel() {
  const net = await model(linear(1, 1, [2]), { threads: 1 });
  const owned = [net];
  const own = (thing) => owned[owned.push(thing) - 1];
  try {
    for (let lap = 0; lap < 3; lap++) {
      const value = Math.floor(Math.random() * 1000);
      const [x, y] = [own(array(Float32Array.of(value))), own(array(Float32Array, 1))];
      net({ x }, { y });
      const last = lap < 2 ? y : own((await net.run({ x: y })).y.data);
      deepStrictEqual([...(await last.read())], [value * (lap < 2 ? 2 : 4)]);
    }
  } finally {
    for (const thing of owned) thing.dispose();
  }
}

async function runTransform() {
  const owned = [];
  const own = (thing) => owned[owned.push(thing) - 1];
  try {
    const value = Math.floor(Math.random() * 1000);
    const spectrum = own(rfft(own(array(new Float32Array(8).fill(value))), { size: 8 }));
    deepStrictEqual((await spectrum.read())[0], 8 * value);
  } finally {
    for (const thing of owned) thing.dispose();
  }
}

export const programs = {
  model: runModel,
  transform: runTransform,
  images: decodeOnce,
  callback: () => runPipeline('callback'),
  poll: () => runPipeline('poll'),
  arrays: runArrays,
};
