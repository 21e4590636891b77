// One chunk at a time, from this thread to the device and back, timed and checked.
import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import { type Pipeline, pipeline } from 'pinring';
import type { Settings } from './throughput.ts';
import { percentile } from './timing.ts';
import * as job from './trip.job.ts';
import { pattern } from './work.job.ts';

export interface Trips {
  count: number;
  settings?: Settings;
  /** This thread fills the slot, and not a producer. */
  claim?: boolean;
  steps?: number;
  /** Also times each hop, which makes a trip a little longer. */
  hops?: boolean;
  /** The pause after each trip, once the pipeline is warm. */
  pauseMs?: number;
}

export interface TripTimes {
  p50: number;
  p99: number;
  /** The process's time on all cores, over the time that passed. */
  cores: number;
  /** The median of each. */
  hops: Record<string, number>;
}

const HOPS = ['to the producer', 'fill', 'to the consumer', 'body', 'device and back'];
const source = pattern(job.WORDS);

async function shareClock({ producers, consumers }: Pipeline<typeof job>): Promise<void> {
  const clock = new BigInt64Array(new SharedArrayBuffer(8));
  const tell = () => Atomics.store(clock, 0, BigInt(Math.round(performance.now() * 1e6)));
  for (const worker of [...producers, ...consumers]) {
    let isSet = false;
    const setting = worker.setClock(clock).finally(() => {
      isSet = true;
    });
    for (; !isSet; await turn()) for (let i = 0; i < 1000; i++) tell();
    await setting;
  }
}

export async function roundTrip({ count, settings, claim, steps = 0, hops, pauseMs }: Trips): Promise<TripTimes> {
  const times = hops ? new Float64Array(new SharedArrayBuffer(256)) : undefined;
  await using pipe = await pipeline<typeof job>(new URL('./trip.job.ts', import.meta.url), {
    ...settings,
    ...(claim && { producers: 0 }),
    params: { steps, times },
  });
  if (hops) await shareClock(pipe);
  const fill = async (n: number) => {
    const slot = await pipe.claim();
    slot.input.words.set(source);
    slot.input.words[0] = n;
    return slot;
  };

  const whole: number[] = [];
  const parts = HOPS.map((): number[] => []);
  let [cpu, since] = [process.cpuUsage(), 0];
  for (let n = pauseMs ? -2000 : -count; n < count; n++) {
    if (pauseMs && n >= -10) await sleep(pauseMs);
    if (n === 0) [cpu, since] = [process.cpuUsage(), performance.now()];
    const start = performance.now();
    const { echo } = (await (claim ? (await fill(n)).publish() : pipe.submit(n))).output;
    const end = performance.now();
    if (echo[0] !== n >>> 0 || echo.at(-1) !== source.at(-1)) throw new Error(`Round trip ${n} came back wrong.`);
    if (n < 0) continue;
    whole.push((end - start) * 1000);
    if (!times) continue;
    const marks = [start, times[job.FILLING], times[job.FILLED], times[job.QUEUING], times[job.QUEUED], end];
    for (const [i, part] of parts.entries()) part.push((marks[i + 1] - marks[i]) * 1000);
  }
  const { user, system } = process.cpuUsage(cpu);
  return {
    p50: percentile(whole, 0.5),
    p99: percentile(whole, 0.99),
    cores: (user + system) / 1000 / (performance.now() - since),
    hops: hops ? Object.fromEntries(HOPS.map((name, i) => [name, percentile(parts[i], 0.5)])) : {},
  };
}
