import { type ChildProcess, spawn } from 'node:child_process';
import { randomFillSync } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { FASHION_MNIST, readVectors, type Vectors } from '../examples/search/vectors.ts';
import { commandLine, fail, integer } from '../examples/support/cli.ts';
import type { BaselineData } from './search/baseline.ts';
import type { Load, Tally } from './search/load.ts';

const { values } = commandLine(
  `
Usage: bun bench/search.ts [OPTIONS]

Queries a second of examples/search over HTTP on loopback, beside the same search in JS workers on all cores.
Every answer is compared with the workers'.

  --data DIR        Fashion-MNIST's gzipped files. Default: Debian's if installed, else random vectors of that shape
  --count N         use N random vectors
  --duration-ms N   of each measurement (default 1500)
  --servers N       also measure N server processes on one port (default: 4 on a GPU with 12 cores or more)
  --json            print the figures as JSON, and the text on standard error`,
  {
    data: { type: 'string' },
    count: { type: 'string' },
    'duration-ms': { type: 'string', default: '1500' },
    servers: { type: 'string' },
    json: { type: 'boolean' },
  },
);
const K = 10;
const cores = availableParallelism();
const durationMs = integer('duration-ms', values['duration-ms']);
const folder = mkdtempSync(join(tmpdir(), 'pinring-search-'));
const servers: ChildProcess[] = [];
process.on('exit', () => {
  for (const server of servers) server.kill('SIGKILL');
  rmSync(folder, { recursive: true, force: true });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => fail(`Stopped by ${signal}.`));
setTimeout(() => fail('The benchmark did not finish in time.'), 120_000 + 10 * durationMs).unref();

function writeVectors(name: string, bytes: Uint8Array, dimensions: number): string {
  const head = Buffer.from([0, 0, 8, 2, 0, 0, 0, 0, 0, 0, 0, 0]);
  head.writeUInt32BE(bytes.length / dimensions, 4);
  head.writeUInt32BE(dimensions, 8);
  writeFileSync(join(folder, name), Buffer.concat([head, bytes]));
  return join(folder, name);
}

const data = values.data ?? (!values.count && existsSync(FASHION_MNIST) ? FASHION_MNIST : undefined);
const load = (name: string, count: number): Vectors =>
  readVectors(
    data
      ? join(data, `${name}-images-idx3-ubyte.gz`)
      : writeVectors(name, randomFillSync(Buffer.alloc(count * 784)), 784),
  );
const vectors = load('train', integer('count', values.count, K) ?? 60_000);
const queries = load('t10k', 10_000);
const vectorsPath = writeVectors('served', vectors.bytes, vectors.dimensions);

async function ask<T>(worker: Worker, message: unknown): Promise<T> {
  worker.postMessage(message);
  return (await once(worker, 'message'))[0];
}

/** The rate of brute force on all cores, and the answers that it gave meanwhile. */
async function measureBaseline() {
  const answers = new Uint32Array(new SharedArrayBuffer(queries.count * K * 8));
  const next = new Int32Array(new SharedArrayBuffer(4));
  const workerData: BaselineData = { vectors, queries, k: K, answers, next, durationMs };
  const url = new URL('./search/baseline.ts', import.meta.url);
  const workers = Array.from({ length: cores }, () => new Worker(url, { workerData }));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  const rates = await Promise.all(workers.map((worker) => ask<number>(worker, 'start')));
  const known = Math.min(next[0], queries.count);
  return {
    rate: rates.reduce((sum, rate) => sum + rate),
    known,
    queries: queries.bytes.subarray(0, known * queries.dimensions),
    answers: new Uint8Array(answers.buffer, 0, known * K * 8),
  };
}

async function startServer(port: number): Promise<{ device: string; port: number }> {
  const main = fileURLToPath(new URL('../examples/search/main.ts', import.meta.url));
  const args = [main, vectorsPath, `--port=${port}`, '--reuse-port', `--k=${K}`, '--check=0'];
  const server = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  servers.push(server);
  server.stderr.pipe(process.stderr);
  for await (const line of createInterface(server.stdout)) {
    const found = /on (\S+) at .*:(\d+)/.exec(line);
    if (found) return { device: found[1], port: Number(found[2]) };
  }
  return fail('The server did not start.');
}

const { rate: baselineRate, ...checked } = await measureBaseline();
const loadUrl = new URL('./search/load.ts', import.meta.url);
const clients = Array.from({ length: Math.max(1, Math.min(8, cores >> 1)) }, () => new Worker(loadUrl));
const { device, port } = await startServer(0);
const onGpu = device.startsWith('cuda');

async function measure(queriesPerRequest: number, wantedConnections: number) {
  const connections = Math.ceil(wantedConnections / clients.length);
  const round = (durationMs: number) => {
    const load: Load = { port, connections, queriesPerRequest, durationMs, ...checked };
    return Promise.all(clients.map((client) => ask<Tally>(client, load)));
  };
  const warmUp = await round(durationMs / 5);
  const tallies = await round(durationMs);
  const sum = (of: Tally[], key: 'queries' | 'wrong' | 'refused') => of.reduce((total, it) => total + it[key], 0);
  const rate = (sum(tallies, 'queries') * 1000) / Math.max(...tallies.map(({ elapsedMs }) => elapsedMs));
  const latencies = Float64Array.from(tallies.flatMap(({ latenciesMs }) => latenciesMs)).sort();
  const percentile = (share: number) => Number(latencies[Math.floor(latencies.length * share)].toFixed(1));
  return {
    servers: servers.length,
    queriesPerRequest,
    connections: connections * clients.length,
    queriesPerSecond: Math.round(rate),
    ratio: Number((rate / baselineRate).toFixed(2)),
    p50Ms: percentile(0.5),
    p99Ms: percentile(0.99),
    correctQueries: sum(tallies, 'queries'),
    wrong: sum([...warmUp, ...tallies], 'wrong'),
    refused: sum(tallies, 'refused'),
  };
}

const runtime = process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`;
const dataName = data ? 'Fashion-MNIST' : 'random';
const say = values.json ? console.error : console.log;
const rows: Awaited<ReturnType<typeof measure>>[] = [];
function report(row: (typeof rows)[number]): void {
  rows.push(row);
  say(
    `${row.servers} server(s), ${row.queriesPerRequest} a request, ${row.connections} connections: ` +
      `${row.queriesPerSecond} queries/s, ${row.ratio}x; p50 ${row.p50Ms} ms, p99 ${row.p99Ms} ms; ` +
      `${row.wrong} wrong, ${row.refused} refused`,
  );
}

say(`${vectors.count} ${dataName} vectors, k = ${K}, ${checked.known} distinct queries, ${device}, ${runtime}`);
say(`JS workers on ${cores} cores: ${Math.round(baselineRate)} queries/s`);
// The CPU device gets fewer connections, or answering the last of them would outlast the measurement.
report(await measure(1, onGpu ? 512 : 64));
report(await measure(32, onGpu ? 64 : 2));
const mostServers = integer('servers', values.servers) ?? (onGpu && cores >= 12 ? 4 : 1);
if (mostServers > 1) {
  await Promise.all(Array.from({ length: mostServers - 1 }, () => startServer(port)));
  report(await measure(1, onGpu ? 768 : 64));
}
if (values.json) {
  const baseline = { queriesPerSecond: Math.round(baselineRate), distinctQueries: checked.known };
  console.log(JSON.stringify({ device, runtime, cores, data: dataName, vectors: vectors.count, k: K, baseline, rows }));
}

await Promise.all(clients.map((client) => client.terminate()));
await Promise.all(servers.map((server) => server.kill('SIGTERM') && once(server, 'exit')));
if (rows.some(({ wrong }) => wrong > 0)) fail('Some answers differ from brute force.');
