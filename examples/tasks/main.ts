// Ordinary async code overlaps on the device: each task has a stream, and shared arrays are ordered between them.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { pinned, random, task } from 'pinring';
import { commandLine, fail, integer } from '../support/cli.ts';
import type { Span } from './work.ts';
import type { Setup } from './worker.ts';

const { values } = commandLine(
  `
Usage: npm run example -- tasks [--size N] [--rounds N] [--json]

Two tasks each multiply the same two random matrices, take the sine in place and read it back: into pageable memory,
into pinned memory, and in two worker threads. Prints the median round of each, with the overlap that events measured.

  --size N     rows and columns of each matrix (default 1024)
  --rounds N   timed rounds after the warm-up (default 5)
  --json       print the figures as JSON`,
  { size: { type: 'string', default: '1024' }, rounds: { type: 'string', default: '5' }, json: { type: 'boolean' } },
);
const size = integer('size', values.size);
const rounds = integer('rounds', values.rounds);
const length = size * size;
const WARM_UP_ROUNDS = 2;

// Imported after the flags are read, since it starts the device.
const { sineOfProduct } = await import('./work.ts');
const [a, b] = [random(Float32Array, length), random(Float32Array, length)];
const [hostA, hostB] = await Promise.all([a.read(), b.read()]);

function check(variant: string, [first, second]: Float32Array[]): void {
  const differs = first.findIndex((value, i) => value !== second[i]);
  if (differs >= 0)
    fail(`${variant}: element ${differs} is ${first[differs]} in one task and ${second[differs]} in the other.`);
  // Some elements against the host, with room for the rounding of a single-precision sum.
  for (let at = 0; at < length; at += Math.ceil(length / 61)) {
    const [row, column] = [Math.floor(at / size), at % size];
    let sum = 0;
    for (let i = 0; i < size; i++) sum += hostA[row * size + i] * hostB[i * size + column];
    if (Math.abs(first[at] - Math.sin(sum)) <= 1e-5 + 1e-6 * Math.sqrt(size) * sum) continue;
    fail(`${variant}: element ${at} is ${first[at]}, and the host makes it ${Math.sin(sum)}.`);
  }
}

async function measure(variant: string, results: Float32Array[], run: (which: number) => Promise<Span>) {
  const timed = [];
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const result of results) result.fill(NaN);
    const startMs = performance.now();
    const [one, other] = await Promise.all([run(0), run(1)]);
    const totalMs = performance.now() - startMs;
    check(variant, results);
    const taskMs = [one, other].map((span) => span.endMs - span.startMs);
    const overlapMs = Math.max(0, Math.min(one.endMs, other.endMs) - Math.max(one.startMs, other.startMs));
    if (round >= 0) timed.push({ variant, totalMs, taskMs, overlapMs });
  }
  return timed.sort((x, y) => x.totalMs - y.totalMs)[rounds >> 1];
}

function inTasks(variant: string, results: Float32Array[]) {
  return measure(variant, results, (which) => task(() => sineOfProduct(a, b, size, results[which])));
}

async function inWorkers(variant: string, results: Float32Array[]) {
  const workers = results.map((result) => {
    const workerData: Setup = { a: a.share(), b: b.share(), size, result };
    return new Worker(new URL('./worker.ts', import.meta.url), { workerData });
  });
  const row = await measure(variant, results, async (which) => {
    workers[which].postMessage('run');
    return (await once(workers[which], 'message'))[0];
  });
  await Promise.all(workers.map((worker) => worker.terminate()));
  return row;
}

const locked = [pinned(Float32Array, length), pinned(Float32Array, length)];
const variants = [
  await inTasks('pageable', [new Float32Array(length), new Float32Array(length)]),
  await inTasks('pinned', locked),
  await inWorkers('workers', locked),
];

if (values.json) {
  console.log(JSON.stringify({ device: a.device, size, variants }));
} else {
  const line = (name: string, cells: string[]): void =>
    console.log(name.padEnd(10) + cells.map((cell) => cell.padStart(12)).join(''));
  console.log(`sin(a b) of ${size} x ${size} matrices, twice at once, on ${a.device}. Times are in ms.\n`);
  line('', ['both', 'task 1', 'task 2', 'overlap', 'of shorter']);
  for (const { variant, totalMs, taskMs, overlapMs } of variants) {
    const share = `${Math.round((100 * overlapMs) / Math.min(...taskMs))}%`;
    line(variant, [...[totalMs, ...taskMs, overlapMs].map((ms) => ms.toFixed(3)), share]);
  }
  console.log('\nIn every round the two results were equal.');
}
