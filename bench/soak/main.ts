// Runs self-checking chunks through one pipeline while its producers die, and says whether anything went astray.
import { spawnSync } from 'node:child_process';
import * as pinring from 'pinring';
import { devices, type PinringError, pipeline } from 'pinring';
import { commandLine, fail, integer, progress } from '../../examples/support/cli.ts';
import { randomFrom } from '../../test/ring/seed.ts';
import { Ledger, trendOf } from './ledger.ts';
import { DEATHS, lengthOf, STEP } from './soak.job.ts';

const { values } = commandLine(
  `Usage: bun bench/soak/main.ts [OPTIONS]
Runs until both --seconds and --chunks are reached. Exits with 1 if a chunk was wrong, lost or repeated, or memory grew.
  --seconds N      default 185
  --chunks N       default 10000000
  --bytes N        in a chunk, each way; default 1K
  --deaths N       of producers, each minute at most; default 40
  --timeout-ms N   taskTimeoutMs, which ends the producers that spin; default 300
  --producers N    default 4
  --consumers N    default 2
  --unordered
  --seed N
  --json`,
  {
    seconds: { type: 'string', default: '185' },
    chunks: { type: 'string', default: '10000000' },
    bytes: { type: 'string', default: '1K' },
    deaths: { type: 'string', default: '40' },
    'timeout-ms': { type: 'string', default: '300' },
    producers: { type: 'string', default: '4' },
    consumers: { type: 'string', default: '2' },
    unordered: { type: 'boolean', default: false },
    seed: { type: 'string', default: String(Date.now() % 2 ** 31) },
    json: { type: 'boolean', default: false },
  },
);
const seconds = integer('seconds', values.seconds, 0);
const chunks = integer('chunks', values.chunks, 0, 2 ** 31);
const words = integer('bytes', values.bytes, 8, 1 << 24) >> 2;
const deathsPerMinute = integer('deaths', values.deaths, 0, 60_000);
const seed = integer('seed', values.seed, 0);

// The inspector counts the device's live bytes. The addon reads this from the real environment, which Bun never changes.
if (process.env.PINRING_INSPECT !== '1') {
  const env = { ...process.env, PINRING_INSPECT: '1' };
  const args = [...process.execArgv, ...process.argv.slice(1)];
  const { status, signal } = spawnSync(process.execPath, args, { env, stdio: 'inherit' });
  process.exit(status ?? fail(`The soak was ended by ${signal}.`));
}

const MAX_DEATHS = 1 << 16;
const CHUNKS_BETWEEN_DEATHS = 2000;
const SAMPLE_MS = 1000;
/** The runtimes' heaps and allocators wander by this much with no leak. */
const RESIDENT_ALLOWANCE = 32 << 20;
const random = randomFrom(seed);
const orders = new Int32Array(new SharedArrayBuffer(8));
const kinds = new Int32Array(new SharedArrayBuffer(4 * MAX_DEATHS));
const victims = new Float64Array(new SharedArrayBuffer(8 * MAX_DEATHS));
type Inspector = { inspectReport(): { allocatedBytes: number; registeredBytes: number } };
const inspector = (pinring as unknown as { internals: { addon(): Inspector } }).internals.addon();

// A producer that dies with no chunk in hand is a warning, and here that is intended.
process.removeAllListeners('warning').on('warning', ({ message }) => {
  if (!/^pinring: Producer \d+ failed/.test(message)) console.error(message);
});

const pipe = await pipeline<typeof import('./soak.job.ts')>(new URL('./soak.job.ts', import.meta.url), {
  params: { words, orders, kinds, victims },
  producers: integer('producers', values.producers),
  consumers: integer('consumers', values.consumers),
  ordered: !values.unordered,
  taskTimeoutMs: integer('timeout-ms', values['timeout-ms']),
});

const start = performance.now();
const elapsed = (): number => (performance.now() - start) / 1000;
const ledger = new Ledger();
const failures = new Map<number, PinringError>();
const samples: { seconds: number; chunks: number; residentBytes: number; deviceBytes: number; pinnedBytes: number }[] =
  [];
const bar = progress();
let [tasks, results, wrong, taskSum] = [0, 0, 0, 0n];
let partialSum = 0;

function sample(): void {
  // Bun can let old garbage pile up for minutes before it collects it, which would pass for a leak.
  (globalThis as { Bun?: { gc(fully: boolean): void } }).Bun?.gc(true);
  const { allocatedBytes: deviceBytes, registeredBytes: pinnedBytes } = inspector.inspectReport();
  const residentBytes = process.memoryUsage.rss();
  samples.push({ seconds: Math.round(elapsed()), chunks: results, residentBytes, deviceBytes, pinnedBytes });
  bar.update(results, `${Math.round(elapsed())} s, ${results} chunks, ${orders[1]} deaths`);
}

let reaper: NodeJS.Timeout | undefined;
let nextDeathAt = 1;
function orderDeath(): void {
  // One at a time and with work in between, or new producers on a slow machine would do nothing but die.
  if (results >= nextDeathAt && Atomics.load(orders, 1) === orders[0] && orders[0] < MAX_DEATHS) {
    nextDeathAt = results + CHUNKS_BETWEEN_DEATHS;
    kinds[orders[0]] = random(DEATHS.length);
    Atomics.add(orders, 0, 1);
  }
  reaper = setTimeout(orderDeath, random(Math.ceil(120_000 / deathsPerMinute)));
}

function* feed(): Generator<number> {
  while (results < chunks || elapsed() < seconds) for (let i = 0; i < 256; i++) yield tasks++;
}

function isRight(task: number, output: Int32Array): boolean {
  const length = lengthOf(task, words);
  const step = (Math.imul(STEP, 3) + 1) | 0;
  let differences = output.length ^ words;
  for (let i = 0, word = Math.imul(task, 3); i < length; i++, word = (word + step) | 0) differences |= output[i] ^ word;
  for (let i = length; i < words; i++) differences |= output[i];
  return differences === 0;
}

function onError(error: PinringError): void {
  if (typeof error.task !== 'number') throw error;
  ledger.settle(error.task);
  failures.set(error.task, error);
}

const sampler = setInterval(sample, SAMPLE_MS);
if (deathsPerMinute > 0) orderDeath();
for await (const result of pipe.run(feed(), { lease: true, onError })) {
  const task = result.task as number;
  if (!isRight(task, result.output.words)) wrong++;
  result.release();
  ledger.settle(task);
  partialSum += task;
  if (++results % 65_536 === 0) [taskSum, partialSum] = [taskSum + BigInt(partialSum), 0];
}
const tookSeconds = elapsed();
clearInterval(sampler);
clearTimeout(reaper);
bar.end();
const seen = (await pipe.close()).reduce((all, one) => all.map((total, i) => total + one[i]));

const begun = Atomics.load(orders, 1);
const killed = new Set(Array.from(victims.subarray(0, begun), (task) => task - 1).filter((task) => task >= 0));
const unordered = [...failures].filter(([task]) => !killed.has(task)).map(([, error]) => error);
// On a busy machine a healthy producer can overrun the limit too, and is then ended wherever it is.
const unplanned = unordered.filter(({ code }) => code !== 'TIMEOUT');
const trend = (key: keyof (typeof samples)[number], allowance: number) =>
  trendOf(
    samples.map((it) => it[key]),
    allowance,
  );
const memory = {
  resident: trend('residentBytes', RESIDENT_ALLOWANCE),
  device: trend('deviceBytes', 0),
  pinned: trend('pinnedBytes', 0),
};
const faults = {
  wrong,
  lost: ledger.lostOf(tasks),
  repeated: ledger.repeated,
  outOfOrder: values.unordered ? 0 : ledger.outOfOrder,
  failedWithNoDeath: unplanned.length,
  survivedItsDeath: [...killed].filter((task) => !failures.has(task)).length,
  wrongWordsOnDevice: Number(seen[2]),
  otherChunksOnDevice: Number(seen[0] !== BigInt(results) || seen[1] !== taskSum + BigInt(partialSum)),
};
const passed = Object.values(faults).every((n) => n === 0) && Object.values(memory).every(({ flat }) => flat !== false);
const report = {
  passed,
  runtime: 'bun' in process.versions ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`,
  device: devices().find(({ id }) => id === pipe.devices[0])?.name,
  seed,
  seconds: Math.round(tookSeconds * 10) / 10,
  chunks: results,
  chunkBytes: words * 4,
  failedChunks: failures.size,
  deaths: {
    ...Object.fromEntries(
      DEATHS.map((name, kind) => [name, kinds.subarray(0, begun).filter((k) => k === kind).length]),
    ),
    overran: unordered.length - unplanned.length,
  },
  faults,
  memory,
};

for (const error of unplanned.slice(0, 5)) console.error(error.message);
if (values.json) {
  const every = Math.ceil(samples.length / 20);
  console.log(JSON.stringify({ ...report, samples: samples.filter((_, i) => i % every === 0) }));
} else {
  const list = (counts: object): string =>
    Object.entries(counts)
      .map(([name, n]) => `${name} ${n}`)
      .join(', ');
  const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  console.log(`${results} chunks of ${words * 4} bytes in ${report.seconds} s: ${report.device}, ${report.runtime}`);
  console.log(`Deaths: ${list(report.deaths)}\nFaults: ${list(faults)}`);
  for (const [name, { early, late, flat }] of Object.entries(memory)) {
    const verdict = flat === null ? 'too short to tell' : flat ? 'flat' : 'growing';
    console.log(`Memory, ${name}: ${mebibytes(early)}, then ${mebibytes(late)}: ${verdict}`);
  }
  console.log(`${passed ? 'Passed' : 'Failed'}, with --seed ${seed}.`);
}
process.exitCode = passed ? 0 : 1;
