// Two streams hand one buffer back and forth through counters. The host queues every round and waits only at the end.
import { array, kernel, pinned, Stream, synchronize } from 'pinring';
import { commandLine, fail, integer } from '../support/cli.ts';

const { values } = commandLine(
  `
Usage: npm run example -- signal [--rounds N]

One stream fills a buffer and another sums it, round after round, ordered only by two 32-bit counters that start just
below the wrap. Every round is queued before the first runs, and every sum is checked.

  --rounds N   how many rounds (default 1000)`,
  { rounds: { type: 'string', default: '1000' } },
);
const rounds = integer('rounds', values.rounds);
const LENGTH = 1024;
const START = 2 ** 32 - 10;
const counterAfter = (round: number): number => (START + round) >>> 0;

// Loaded first: a new kernel cannot be loaded while a stream is parked in the driver.
const source = `
__global__ void produce(uint32_t* buffer, uint32_t round) {
  buffer[blockIdx.x * blockDim.x + threadIdx.x] = round * (threadIdx.x + 1);
}
__global__ void consume(const uint32_t* buffer, uint32_t* sum) {
  atomicAdd(sum, buffer[blockIdx.x * blockDim.x + threadIdx.x]);
}`;
const [produce, consume] = await Promise.all([kernel(source, 'produce'), kernel(source, 'consume')]);
const BLOCK = 256;
const shape = { grid: LENGTH / BLOCK, block: BLOCK };
const sumOf = (round: number): number => Math.imul(round, (LENGTH * (BLOCK + 1)) / 2) >>> 0;

const buffer = array(Uint32Array, LENGTH);
const sums = array(Uint32Array, rounds);
const produced = array(Uint32Array, 1).fill(START);
const consumed = array(Uint32Array, 1).fill(START);
const go = pinned(Uint32Array, 1);
await synchronize();

// Untracked, so that nothing but the counters orders them.
using producer = new Stream({ track: false });
using consumer = new Stream({ track: false });

const queueingAt = performance.now();
producer.waitValue(go, 1);
for (let round = 1; round <= rounds; round++) {
  producer.waitValue(consumed, counterAfter(round - 1));
  producer.run(() => produce(shape, buffer, round));
  producer.writeValue(produced, counterAfter(round));

  consumer.waitValue(produced, counterAfter(round));
  consumer.run(() => consume(shape, buffer, sums.subarray(round - 1)));
  consumer.writeValue(consumed, counterAfter(round));
}

const releasedAt = performance.now();
Atomics.store(go, 0, 1);
await Promise.all([producer.synchronize(), consumer.synchronize()]);
const runMs = performance.now() - releasedAt;

for (const [i, sum] of (await sums.read()).entries()) {
  if (sum !== sumOf(i + 1)) fail(`Round ${i + 1} summed to ${sum}, not ${sumOf(i + 1)}.`);
}
console.log(`${rounds} rounds on ${buffer.device}: every sum is right.`);
console.log(`The counters went from ${START} to ${(await consumed.read())[0]}.`);
console.log(`Queued in ${(releasedAt - queueingAt).toFixed(1)} ms, then ran in ${runMs.toFixed(1)} ms.`);
