// What a stream's priority does to a short kernel's latency, and what batch() saves over single calls.
import { array, devices, kernel, type Priority, Stream, synchronize } from 'pinring';
import { median } from './median.ts';

/** Medians. Latency is the device's time from just before the short kernel to just after it. */
interface StreamFigures {
  longKernelUs: number;
  idleLatencyUs: number;
  normalLatencyUs: number;
  highLatencyUs: number;
  /** How many word writes each round queues. The figures below are for one. */
  writes: number;
  singleQueueUs: number;
  batchQueueUs: number;
  /** Until the device has done them. */
  singleTotalUs: number;
  batchTotalUs: number;
}

// A GPU gives a waiting kernel its turn when a block ends, so a long kernel is many waves of short blocks.
const WAVES = 40;
const BLOCK_CYCLES = 100_000;
const QUEUED_KERNELS = 4;
const WRITES = 1000;

const source = `__global__ void spin(long long cycles, uint32_t* blocks) {
  // In steps, since a block that is pre-empted may resume under another multiprocessor's clock.
  for (long long left = cycles, last = clock64(), now; left > 0; last = now) {
    now = clock64();
    left -= min(max(now - last, 0ll), 1ll << 24);
  }
  if (threadIdx.x == 0) atomicAdd(blocks, 1u);
}`;

function check(what: string, found: number, expected: number): void {
  if (found !== expected) throw new Error(`${what} is ${found}, not ${expected}.`);
}

async function measurePriority(rounds: number) {
  const spin = await kernel(source, 'spin');
  const device = devices().find(({ id }) => id === Stream.current.device);
  // Two such blocks fill a multiprocessor. The CPU device would run a block's threads one after another.
  const block = device?.kind === 'cuda' ? 1024 : 1;
  const grid = (device?.multiprocessors ?? 1) * 2 * WAVES;
  using busy = new Stream();
  const longUs: number[] = [];

  async function latencyUs(priority: Priority, queued: number): Promise<number> {
    using stream = new Stream({ priority });
    using longBlocks = array(Uint32Array, 1);
    using shortBlocks = array(Uint32Array, 1);
    await synchronize();
    const ends = [busy.record()];
    for (let i = 0; i < queued; i++) {
      busy.run(() => spin({ grid, block }, BLOCK_CYCLES, longBlocks));
      ends.push(busy.record());
    }
    if (queued > 0) await ends[1].synchronize();
    const start = stream.record();
    stream.run(() => spin({ grid: 1, block }, 0, shortBlocks));
    const end = stream.record();
    await Promise.all([end.synchronize(), busy.synchronize()]);
    check('The count of long blocks', (await longBlocks.read())[0], grid * queued);
    check('The count of short blocks', (await shortBlocks.read())[0], 1);
    if (queued > 0) longUs.push(ends[queued].elapsedMs(ends[queued - 1]) * 1000);
    return end.elapsedMs(start) * 1000;
  }

  await latencyUs('high', 1);
  const [idle, normal, high]: number[][] = [[], [], []];
  for (let round = 0; round < rounds; round++) {
    idle.push(await latencyUs('normal', 0));
    normal.push(await latencyUs('normal', QUEUED_KERNELS));
    high.push(await latencyUs('high', QUEUED_KERNELS));
  }
  return {
    longKernelUs: median(longUs),
    idleLatencyUs: median(idle),
    normalLatencyUs: median(normal),
    highLatencyUs: median(high),
  };
}

async function measureWrites(rounds: number, batched: boolean) {
  const stream = Stream.current;
  using values = array(Uint32Array, WRITES);
  const words = Array.from({ length: WRITES }, (_, i) => values.subarray(i));
  const [queue, total]: number[][] = [[], []];
  // Round 0 warms up.
  for (let round = 0; round <= rounds; round++) {
    const operations = words.map((write, i) => ({ write, value: round * WRITES + i + 1 }));
    const startMs = performance.now();
    if (batched) stream.batch(operations);
    else for (const { write, value } of operations) stream.writeValue(write, value);
    const queuedMs = performance.now();
    await stream.synchronize();
    if (round > 0) {
      total.push(((performance.now() - startMs) * 1000) / WRITES);
      queue.push(((queuedMs - startMs) * 1000) / WRITES);
    }
    for (const [i, value] of (await values.read()).entries()) check(`Word ${i}`, value, operations[i].value);
  }
  return { queueUs: median(queue), totalUs: median(total) };
}

/** Measures on the current device. Throws if any result is wrong. */
async function measureStreams(quick: boolean): Promise<StreamFigures> {
  const rounds = quick ? 3 : 21;
  const priority = await measurePriority(rounds);
  const single = await measureWrites(rounds, false);
  const batch = await measureWrites(rounds, true);
  return {
    ...priority,
    writes: WRITES,
    singleQueueUs: single.queueUs,
    batchQueueUs: batch.queueUs,
    singleTotalUs: single.totalUs,
    batchTotalUs: batch.totalUs,
  };
}

const figures = await measureStreams(process.argv.includes('--quick'));
const us = (value: number): string => `${value.toFixed(2).padStart(10)} us`;
console.log(
  process.argv.includes('--json')
    ? JSON.stringify(figures)
    : `A short kernel on ${Stream.current.device}, beside a queue of ${figures.longKernelUs.toFixed(0)} us kernels:
  on an idle device ${us(figures.idleLatencyUs)}
  normal priority   ${us(figures.normalLatencyUs)}
  high priority     ${us(figures.highLatencyUs)}
Each of ${figures.writes} word writes:
  single calls      ${us(figures.singleQueueUs)} to queue,${us(figures.singleTotalUs)} until done
  batch()           ${us(figures.batchQueueUs)} to queue,${us(figures.batchTotalUs)} until done`,
);
