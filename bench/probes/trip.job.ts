// An echo of 4 KiB. It can note when each step of a round trip begins, and can give the device more to do.
import { array, type Chunks, kernel, type Slots } from 'pinring';
import { pattern } from './work.job.ts';

export const WORDS = 1024;
export const layout = { input: { words: [Uint32Array, WORDS] }, output: { echo: [Uint32Array, WORDS] } } as const;

export interface Params {
  /** Steps of a chain that one thread of the device works through for each chunk, as a small model would hold it up. */
  steps: number;
  /** Shared. Each worker writes its two times here, by the application's clock. */
  times?: Float64Array;
}
/** Places in `times`, a cache line apart for each thread. */
export const [FILLING, FILLED, QUEUING, QUEUED] = [0, 1, 16, 17];

let clockOffset = 0;
const time = (): number => performance.now() + clockOffset;

/** Threads' clocks start at different times. Meanwhile the application keeps writing its own into `clock`. */
export function setClock(clock: BigInt64Array): void {
  clockOffset = -Infinity;
  for (const end = performance.now() + 10; performance.now() < end; )
    clockOffset = Math.max(clockOffset, Number(Atomics.load(clock, 0)) / 1e6 - performance.now());
}

export async function producer(slots: Slots<typeof layout, number>, { times }: Params): Promise<void> {
  const source = pattern(WORDS);
  for await (const slot of slots) {
    if (times) times[FILLING] = time();
    slot.input.words.set(source);
    slot.input.words[0] = slot.task;
    if (times) times[FILLED] = time();
    slot.publish();
  }
}

export async function consumer(chunks: Chunks<typeof layout>, { steps, times }: Params): Promise<void> {
  const echo = await kernel(new URL('../peers/echo.cu', import.meta.url), 'echo');
  const chain = await kernel(
    `__global__ void chain(unsigned* state, int steps) {
      unsigned x = *state;
      for (int i = 0; i < steps; i++) x = (x ^ (x >> 15)) * 2654435761u + 1;
      *state = x;
    }`,
    'chain',
  );
  const [shape, state] = [{ threads: WORDS / 4 }, array(Uint32Array, 1)];
  for await (const { input, output } of chunks) {
    if (times) times[QUEUING] = time();
    if (steps > 0) chain({ grid: 1, block: 1 }, state, steps);
    echo(shape, input.words, WORDS / 4, output.echo);
    if (times) times[QUEUED] = time();
  }
}
