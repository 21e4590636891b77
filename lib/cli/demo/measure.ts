// Calibrates the two costs, times the legs, and checks the outputs between timings.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type DeviceId, type Pipeline, pipeline } from 'pinring';
import { outputLength, type Params, type Steps } from './demo.job.ts';
import { matchReference, matchSerial, reference } from './gates.ts';
import { drawTimeline } from './timeline.ts';

type Demo = typeof import('./demo.job.ts');

export interface Setup {
  job: URL;
  params: Params;
  chunks: number;
  producers: number;
  consumers: number;
  slots: number;
  fillMs: number;
  kernelMs: number;
  rounds: number;
}

/** `fillSplit` and `deviceSplit` are the first two legs, shared among all the producers or consumers. */
export type LegName = 'fill' | 'device' | 'serial' | 'pipelined' | 'fillSplit' | 'deviceSplit';

export interface Measured {
  device: DeviceId;
  steps: Steps;
  /** The median time for all the chunks. */
  totalMs: Record<LegName, number>;
  /** The first failure of each gate, in any round. */
  failures: { reference: string | null; serial: string | null };
  /** How many chunks each consumer took, with the warm-up's. */
  chunksByConsumer: number[];
}

const WARM_UP_CHUNKS = 8;
const TIMELINE_CHUNKS = 8;
const MAX_STEPS = 2 ** 31 - 1;

function median(times: number[]): number {
  const middle = times.toSorted((a, b) => a - b).slice((times.length - 1) >> 1, (times.length >> 1) + 1);
  return (middle[0] + middle[middle.length - 1]) / 2;
}

function open(setup: Setup, trace?: string): Promise<Pipeline<Demo>> {
  const { job, params, producers, consumers, slots } = setup;
  return pipeline<Demo>(job, { params, producers, consumers, slots, trace, zeroOutput: false });
}

async function setSteps(pipe: Pipeline<Demo>, steps: Steps): Promise<void> {
  await Promise.all([...pipe.producers, ...pipe.consumers].map((worker) => worker.setSteps(steps)));
}

/** How many steps make a chunk take `targetMs(baseMs)`, where `baseMs` is its time with none. */
async function stepsFor(time: (steps: number) => Promise<number>, targetMs: (baseMs: number) => number) {
  // The least of a few, since compiling and other processes only ever add time.
  const best = async (steps: number): Promise<number> =>
    Math.min(await time(steps), await time(steps), await time(steps));
  await best(1);
  const baseMs = await best(0);
  const extraMs = targetMs(baseMs) - baseMs;
  if (extraMs <= 0) return 0;
  for (let steps = 64; ; steps *= 4) {
    const ms = (await best(steps)) - baseMs;
    const clearOfNoise = ms > Math.max(0.5, baseMs, Math.min(2, extraMs / 2));
    if (clearOfNoise || steps * 4 > MAX_STEPS) return Math.min(MAX_STEPS, Math.round((steps * extraMs) / Math.abs(ms)));
  }
}

async function calibrate(pipe: Pipeline<Demo>, { params, fillMs, kernelMs }: Setup): Promise<Steps> {
  const [[producer], [consumer]] = [pipe.producers, pipe.consumers];
  const timeFill = async (fill: number): Promise<number> => {
    await producer.setSteps({ fill, kernel: 0 });
    return (await producer.fillOnly(params, 2)) / 2;
  };
  const timeDevice = async (kernel: number): Promise<number> => {
    await consumer.setSteps({ fill: 0, kernel });
    return (await consumer.deviceOnly(params, 2)) / 2;
  };
  return {
    fill: await stepsFor(timeFill, () => fillMs),
    kernel: await stepsFor(timeDevice, (baseMs) => baseMs + kernelMs),
  };
}

async function runPipelined(pipe: Pipeline<Demo>, chunks: number, outputs?: Uint32Array): Promise<number> {
  const start = performance.now();
  for await (const result of pipe.run(chunks, { lease: true })) {
    outputs?.set(result.output.digest, result.task * result.output.digest.length);
    result.release();
  }
  return performance.now() - start;
}

/** Shares chunks among workers that run at once, and resolves to the slowest one's time. */
async function split<W>(workers: readonly W[], chunks: number, leg: (worker: W, share: number) => Promise<number>) {
  const times = workers.map((worker, i) => leg(worker, Math.ceil((chunks - i) / workers.length)));
  return Math.max(...(await Promise.all(times)));
}

async function timeLegs(pipe: Pipeline<Demo>, setup: Setup, steps: Steps) {
  const { params, chunks, rounds } = setup;
  const { producers, consumers } = pipe;
  const length = outputLength(params.words);
  const expected = reference(chunks, params.words, steps);
  const serial = new Uint32Array(new SharedArrayBuffer(expected.byteLength));
  const pipelined = new Uint32Array(expected.length);

  const legs = new Map<LegName, (count: number) => Promise<number>>([
    ['device', (count) => consumers[0].deviceOnly(params, count)],
    ['serial', (count) => producers[0].serial(params, count, serial)],
    ['fill', (count) => producers[0].fillOnly(params, count)],
    ['pipelined', (count) => runPipelined(pipe, count, pipelined)],
  ]);
  if (producers.length > 1) legs.set('fillSplit', (count) => split(producers, count, (w, n) => w.fillOnly(params, n)));
  if (consumers.length > 1) {
    legs.set('deviceSplit', (count) => split(consumers, count, (w, n) => w.deviceOnly(params, n)));
  }

  const samples = new Map<LegName, number[]>();
  for (const [name, leg] of legs) {
    await leg(Math.min(chunks, WARM_UP_CHUNKS * producers.length));
    samples.set(name, []);
  }
  const failures: Measured['failures'] = { reference: null, serial: null };
  for (let round = 0; round < rounds; round++) {
    serial.fill(0);
    pipelined.fill(0);
    // Each round times every leg, so a drift in the machine's speed falls on all of them alike.
    for (const [name, leg] of legs) samples.get(name)?.push(await leg(chunks));
    failures.reference ??= matchReference(pipelined, expected, length);
    failures.serial ??= matchSerial(pipelined, serial, length);
  }
  const medians = Object.fromEntries([...samples].map(([name, times]) => [name, median(times)]));
  const totalMs = { fillSplit: medians.fill, deviceSplit: medians.device, ...medians } as Measured['totalMs'];
  return { totalMs, failures };
}

export async function measure(setup: Setup): Promise<Measured> {
  const pipe = await open(setup);
  try {
    const steps = await calibrate(pipe, setup);
    await setSteps(pipe, steps);
    const timed = await timeLegs(pipe, setup, steps);
    return { device: pipe.devices[0], steps, ...timed, chunksByConsumer: await pipe.close() };
  } finally {
    await pipe.close();
  }
}

/** Traces a pipeline of one slot, in which nothing can overlap, and then the real one. Resolves to SVG. */
export async function timeline(setup: Setup, steps: Steps, deviceName: string): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'pinring-demo-'));
  const chunks = Math.min(setup.chunks, TIMELINE_CHUNKS);
  const panels = [
    { title: `Serial (one slot) on ${deviceName}`, setup: { ...setup, producers: 1, consumers: 1, slots: 1 } },
    { title: `Pipelined (${setup.slots} ${setup.slots === 1 ? 'slot' : 'slots'})`, setup },
  ].map((panel, i) => ({ ...panel, tracePath: join(folder, `${i}.json`) }));
  try {
    for (const panel of panels) {
      const pipe = await open(panel.setup, panel.tracePath);
      try {
        await setSteps(pipe, steps);
        await runPipelined(pipe, WARM_UP_CHUNKS);
        await runPipelined(pipe, chunks);
      } finally {
        await pipe.close();
      }
    }
    return drawTimeline(panels, { chunks, from: WARM_UP_CHUNKS });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
