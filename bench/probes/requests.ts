// Small items through a batcher, timed and checked.
import { pipeline } from 'pinring';
import * as items from './items.job.ts';
import { percentile, watchLoop } from './timing.ts';

interface Effort {
  seconds: number;
  samples: number;
}

const ITEMS_JOB = new URL('./items.job.ts', import.meta.url);

function check(what: string, got: number, expected: number): void {
  if (got !== expected >>> 0) throw new Error(`${what} gave ${got}, and should give ${expected >>> 0}.`);
}

/** The us for each count of `done()`, in samples that follow a warm-up of two. */
async function sampleRate({ seconds, samples }: Effort, done: () => number, onWarm: () => void): Promise<number[]> {
  const times: number[] = [];
  for (let i = -2; i < samples; i++) {
    if (i === 0) onWarm();
    const [start, before] = [performance.now(), done()];
    do await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    while (done() === before);
    if (i >= 0) times.push(((performance.now() - start) * 1000) / (done() - before));
  }
  return times;
}

export async function manyCallers(effort: Effort) {
  const pipe = await pipeline<typeof items>(ITEMS_JOB);
  const call = pipe.batcher({ maxItems: items.MAX_ITEMS });
  let [answered, isOver] = [0, false];
  const caller = async (id: number): Promise<void> => {
    const item = new Uint32Array(items.WORDS).fill(id);
    for (let n = 0; !isOver; n++, answered++) {
      item[0] = n;
      check('An item', (await call(item)).output.sums[0], n + (items.WORDS - 1) * id);
    }
  };
  const callers = Promise.all(Array.from({ length: 1000 }, (_, id) => caller(id)));
  let stopWatching = (): number => NaN;
  const usPerItem = await sampleRate(
    effort,
    () => answered,
    () => {
      stopWatching = watchLoop();
    },
  );
  const delayMs = stopWatching();
  isOver = true;
  await callers;
  await pipe.close();
  return { usPerItem, delayMs, meanBatch: pipe.stats().meanBatch };
}

/** The median round trips in us. The two take turns, so that a drift in the machine's speed falls on both. */
export async function oneCaller({ seconds }: Effort) {
  const medians = [];
  for (const release of ['auto', 'callback'] as const) {
    const pipe = await pipeline<typeof items>(ITEMS_JOB, { release });
    const item = new Uint32Array(items.WORDS);
    const ways = [pipe.batcher({ maxItems: items.MAX_ITEMS }), () => pipe.submit([item])];
    const times: number[][] = [[], []];
    const trips = Math.ceil(seconds * 40_000);
    for (let n = 0; n < trips; n++) {
      item[0] = n;
      const start = performance.now();
      const { output } = await ways[n % 2](item);
      if (n > trips / 2) times[n % 2].push((performance.now() - start) * 1000);
      check('A lone item', output.sums[0], n);
    }
    await pipe.close();
    medians.push({ release, call: percentile(times[0], 0.5), submit: percentile(times[1], 0.5) });
  }
  return medians;
}
