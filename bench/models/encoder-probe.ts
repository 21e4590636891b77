// One side of the encoder's benchmark, in a process of its own: encoder-probe.ts SIDE MODEL SETTINGS. Prints JSON.
import { readFileSync } from 'node:fs';
import { array, model, pipeline, Stream, synchronize } from 'pinring';
import { watchLoop } from '../probes/timing.ts';
import { TOKENS, WIDTH } from './encoder.job.ts';

export interface Settings {
  seconds: number;
  samples: number;
  batches: number[];
  release?: 'auto' | 'callback';
}

/** Microseconds for each request in each sample, and how late a 1 ms timer was at the 99th percentile. */
export interface Timing {
  us: number[];
  delayMs: number;
  batch: number;
  note?: string;
}

const [side, path] = process.argv.slice(2);
const { seconds, samples, batches, release }: Settings = JSON.parse(process.argv[4]);
const reference: { ids: number[][]; vectors: number[][] } = JSON.parse(
  readFileSync(path.replace(/onnx$/, 'json'), 'utf8'),
);
const requests = reference.ids.map((ids) => Int32Array.from(ids));
const idsFor = (rows: number): Int32Array =>
  Int32Array.from({ length: rows * TOKENS }, (_, i) => requests[Math.floor(i / TOKENS) % requests.length][i % TOKENS]);

/** Compares vectors with PyTorch's in float32, from the request `first` on. */
function check(vectors: ArrayLike<number>, first = 0): void {
  for (let row = 0; row < vectors.length / WIDTH; row++) {
    const expected = reference.vectors[(first + row) % requests.length];
    for (let i = 0; i < WIDTH; i++) {
      if (!(Math.abs(vectors[row * WIDTH + i] - expected[i]) < 0.05)) throw new Error(`${side} gave a wrong vector.`);
    }
  }
}

/** `work` runs until the time that it is given, and resolves to its count of requests. The first sample warms up. */
async function time(batch: number, work: (untilMs: number) => Promise<number>): Promise<Timing> {
  await work(performance.now() + seconds * 500);
  const us: number[] = [];
  const stopWatching = watchLoop();
  while (us.length < samples) {
    const start = performance.now();
    const count = await work(start + seconds * 1000);
    us.push(((performance.now() - start) * 1000) / count);
  }
  return { us, batch, delayMs: stopWatching() };
}

const repeat = (rows: number, once: () => Promise<unknown>) => async (untilMs: number) => {
  let count = 0;
  for (; count === 0 || performance.now() < untilMs; count += rows) await once();
  return count;
};

/** The model on tokens that are on the device already, with its runs queued back to back. */
async function alone(): Promise<Timing[]> {
  const net = await model(path);
  const timings = [];
  for (const rows of batches) {
    const [ids, vector] = [array(idsFor(rows)), array(Float32Array, rows * WIDTH)];
    const queue = (runs: number): Promise<void> => {
      for (let i = 0; i < runs; i++) net({ ids }, { vector });
      return synchronize();
    };
    await queue(3);
    timings.push(
      await time(
        rows,
        repeat(16 * rows, () => queue(16)),
      ),
    );
    check(await vector.read());
  }
  return timings;
}

/** Many clients, and then one. Each sends a request when it has the answer to its last. */
async function batcher(): Promise<Timing[]> {
  const [maxItems] = batches;
  const job = new URL('./encoder.job.ts', import.meta.url);
  await using pipe = await pipeline<typeof import('./encoder.job.ts')>(job, {
    params: { path, maxItems },
    producers: 1,
    release,
  });
  const call = pipe.batcher({ maxItems });
  const timings = [];
  for (const clients of [4 * maxItems, 1]) {
    const timing = await time(maxItems, async (untilMs) => {
      let count = 0;
      const client = async (): Promise<void> => {
        while (performance.now() < untilMs) {
          const number = count++ % requests.length;
          check((await call(requests[number])).output.vector, number);
        }
      };
      await Promise.all(Array.from({ length: clients }, client));
      return count;
    });
    const { runs, replayed } = await pipe.consumers[0].stats();
    timings.push({ ...timing, note: `${clients} clients; ${replayed} of ${runs} runs so far replayed` });
  }
  return timings;
}

/** onnxruntime-node, given whole batches. */
async function peer(): Promise<Timing[]> {
  const { InferenceSession, Tensor } = (await import('onnxruntime-node')).default;
  const executionProviders = [Stream.current.device.split(':')[0]];
  const session = await InferenceSession.create(path, { executionProviders, logSeverityLevel: 3 });
  const timings = [];
  for (const rows of batches) {
    const ids = new Tensor(idsFor(rows), [rows, TOKENS]);
    check((await session.run({ ids })).vector.data as Float32Array);
    timings.push(
      await time(
        rows,
        repeat(rows, () => session.run({ ids })),
      ),
    );
  }
  return timings;
}

const sides = { alone, batcher, peer };
export type Side = keyof typeof sides;
console.log(JSON.stringify(await sides[side as Side]()));
