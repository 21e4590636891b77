// Ways to load a model, alone or as a service, with every answer checked.
import { array, type HostTensor, type Model, type Service, synchronize } from 'pinring';
import { watchLoop } from '../probes/timing.ts';

/** The runtime compiles a call's path over its first ten thousand calls or so. */
const WARM_MS = 600;

export interface Effort {
  seconds: number;
  samples: number;
}

/** Microseconds for each call in each sample, and how late a 1 ms timer was at the 99th percentile. */
export interface Timing {
  us: number[];
  note: string;
  delayMs?: number;
}

/** One row of inputs, and its only output if that is known. */
export interface Case {
  inputs: Record<string, HostTensor>;
  expected?: { values: ArrayLike<number>; tolerance: number };
}

export function expecting(values: ArrayLike<number>): Case['expected'] {
  return { values, tolerance: 0.05 * Math.max(...Array.from(values, Math.abs)) };
}

export function check({ expected }: Case, answer: Record<string, HostTensor>): void {
  const got = Object.values(answer)[0].data as Float32Array;
  for (let i = 0; expected && i < expected.values.length; i++) {
    if (!(Math.abs(got[i] - expected.values[i]) <= expected.tolerance))
      throw new Error(`Element ${i} is ${got[i]}, not ${expected.values[i]}.`);
  }
}

/** The model on `rows` of the cases, padded to `length` and already on the device, with its runs queued back to back. */
export async function alone(
  net: Model,
  cases: Case[],
  rows: number,
  { seconds, samples }: Effort,
  length?: number,
): Promise<Timing> {
  const inputs = Object.fromEntries(
    net.inputs.map(({ name, type }) => {
      const { data: first, shape } = cases[0].inputs[name];
      const each = length ?? first.length;
      const all = new type(rows * each) as Float32Array;
      for (let row = 0; row < rows; row++)
        all.set(cases[row % cases.length].inputs[name].data as Float32Array, row * each);
      return [name, { data: array(all), shape: [rows, ...(length ? [length] : shape.slice(1))] }];
    }),
  );
  const [{ name, shape }] = net.outputs;
  const width = shape[1] as number;
  const output = array(Float32Array, rows * width);
  async function time(runs: number): Promise<number> {
    const start = performance.now();
    for (let run = 0; run < runs; run++) net(inputs, { [name]: output });
    await synchronize();
    return (performance.now() - start) / runs;
  }
  await time(3);
  const runs = Math.max(2, Math.round((seconds * 250) / (await time(2))));
  const us: number[] = [];
  while (us.length < samples) us.push(((await time(runs)) * 1000) / rows);
  const values = await output.read();
  for (const [row, each] of cases.slice(0, rows).entries()) {
    const data = values.subarray(row * width, (row + 1) * width);
    check(each, { [name]: { data, shape: [1, width] } });
    each.expected ??= expecting(data);
  }
  return { us, note: `batch ${rows}` };
}

/** Samples the rate of answers while `work` keeps the service loaded, which it must do until its signal aborts. */
export async function sampled(
  served: Service,
  { seconds, samples }: Effort,
  work: (stop: AbortSignal) => Promise<unknown>,
): Promise<Timing & { runMs: number }> {
  const stop = new AbortController();
  const working = work(stop.signal);
  // Answers come a run at a time, so a sample begins and ends just as a run has been answered.
  async function afterRun(ms: number) {
    const wait = (delay: number): Promise<unknown> =>
      Promise.race([working, new Promise((done) => setTimeout(done, delay))]);
    await wait(ms);
    for (const { runs } = served.stats(); served.stats().runs === runs; ) await wait(1);
    const { runs, meanBatch } = served.stats();
    return { at: performance.now(), runs, rows: runs * meanBatch };
  }
  const first = await afterRun(Math.max(seconds * 1000, WARM_MS));
  const stopWatching = watchLoop();
  const us: number[] = [];
  let last = first;
  while (us.length < samples) {
    const next = await afterRun(seconds * 1000);
    us.push(((next.at - last.at) * 1000) / (next.rows - last.rows));
    last = next;
  }
  const delayMs = stopWatching();
  stop.abort();
  await working;
  const runs = last.runs - first.runs;
  const note = `mean batch ${((last.rows - first.rows) / runs).toFixed(1)}; padding ${served.stats().padding.toFixed(2)}`;
  return { us, delayMs, note, runMs: (last.at - first.at) / runs };
}

/** Each caller sends a call when it has the answer to its last. */
export function callers(served: Service, cases: Case[], count: number, answered = (): void => {}) {
  let sent = 0;
  return (stop: AbortSignal): Promise<unknown> =>
    Promise.all(
      Array.from({ length: count }, async () => {
        while (!stop.aborted) {
          const each = cases[sent++ % cases.length];
          check(each, await served.run(each.inputs));
          answered();
        }
      }),
    );
}
