// The section on `pinring serve`: MiniLM over HTTP on loopback, with real texts.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Stream } from 'pinring';
import { type Embedder, embedder } from 'pinring/text';
import { median } from '../median.ts';
import { FOLDER } from '../models/exported.ts';
import type { Report } from '../report.ts';
import { hasCorpus, MINILM, realTexts, SHORT_TEXT } from '../text/texts.ts';
import { CHECK_EVERY, type Given } from './given.ts';
import { here, type Launched, launch, SERVE } from './launch.ts';
import type { Counts, Load, Part } from './load.ts';

const FILE = join(FOLDER, 'server-load.json');
/** The generator's processes need this long to start, and the server then warms up. */
const LEAD_MS = 1200;
const BATCHES = { texts: 32, connections: 128 };
const SINGLES = { texts: 1, connections: 512 };
/** The peer encodes this many requests at once. It sorts their texts by length, which spares padding. */
const GATHERED = 32;

const rate = (us: number[], what: string): string => `${Math.round(1e6 / median(us))} ${what} a second`;

/** Microseconds for each text of `embed.map`, which like the servers has seen every text before. */
async function mapAlone(embed: Embedder, texts: string[], samples: number): Promise<number[]> {
  const given: Given = { texts, vectors: [], short: SHORT_TEXT, shortVector: [...(await embed(SHORT_TEXT))] };
  const marks: number[] = [];
  let done = 0;
  for await (const vector of embed.map(Array.from({ length: samples + 1 }, () => texts).flat())) {
    if (++done <= texts.length && done % CHECK_EVERY === 0) given.vectors.push([...vector]);
    if (done % texts.length === 0) marks.push(performance.now());
  }
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(FILE, JSON.stringify(given));
  return marks.slice(1).map((mark, at) => (1000 * (mark - marks[at])) / texts.length);
}

/** The peer answers in bursts, so only the time from a reply to the same place in a later burst tells its rate. */
function betweenBursts(all: Counts[]): number[] {
  const times = all.flatMap(({ cameMs }) => cameMs).sort((a, b) => a - b);
  const replies = GATHERED * Math.floor((times.length - 1) / GATHERED);
  return replies > 0 ? [(1000 * (times[replies] - times[0])) / (replies * BATCHES.texts)] : [];
}

/** Microseconds for each text in each sample, or with one connection for each request. */
async function generate(report: Report, server: Launched, settings: Partial<Load> & typeof BATCHES): Promise<number[]> {
  const load: Load = { port: await server.port, isChecked: true, ...report.effort, ...settings };
  // An odd count gives each process some of the texts that are checked.
  const parts = Math.min(load.connections, availableParallelism() >= 12 ? 5 : availableParallelism() >= 6 ? 3 : 1);
  const startMs = Date.now() + LEAD_MS;
  const runtime = report.runtimes[report.runtimes.length - 1];
  const all = await Promise.all(
    Array.from({ length: parts }, (_, part) =>
      report.run<Counts>(runtime, './server/load.ts', [
        JSON.stringify({ ...load, file: FILE, part, parts, startMs } satisfies Part),
      ]),
    ),
  );
  if (load.isTimed) return betweenBursts(all);
  if (load.connections === 1) return all[0].us;
  return all[0].replies.map(
    (_, at) => (1e6 * load.seconds) / (load.texts * all.reduce((sum, it) => sum + it.replies[at], 0)),
  );
}

async function measure(report: Report, start: typeof launch): Promise<void> {
  const peer = [here('./peer.py'), MINILM, Stream.current.device, FILE, String(GATHERED * BATCHES.texts)];
  const python = report.peers ? start('python3', ['-B', ...peer]) : undefined;
  const servers = report.runtimes.map(({ name, path }) => ({
    name,
    ours: start(path, [...SERVE, `minilm=${MINILM}`]),
    fixed: start(path, [here('./fixed.ts')]),
  }));
  await using embed = await embedder(MINILM);
  // They all load together, and nothing is timed until all are ready.
  await Promise.all(servers.flatMap(({ ours, fixed }) => [ours.port, fixed.port]));
  const add = (name: string, us: number[], what = 'texts'): number => report.add(name, 0, us, rate(us, what));

  const mapUs = add('embed.map', await mapAlone(embed, realTexts(), 3));
  await embed.close();

  const batches: [name: string, us: number][] = [];
  for (const { name, ours, fixed } of servers) {
    const batchUs = add(`pinring ${name}, 32 texts a request`, await generate(report, ours, BATCHES));
    report.ratio(`share of embed.map, ${name}`, mapUs, batchUs, 'at least', 0.6);
    batches.push([name, batchUs]);
    const singleUs = add(`pinring ${name}, 1 text, 512 connections`, await generate(report, ours, SINGLES));
    const fixedUs = add(
      `${name}, a fixed reply, 512 connections`,
      await generate(report, fixed, { ...SINGLES, isChecked: false }),
      'replies',
    );
    report.ratio(`share of the fixed reply's rate, ${name}`, fixedUs, singleUs, 'at least', 0.5);
    const loneUs = add(
      `pinring ${name}, one short text at a time`,
      await generate(report, ours, { texts: 0, connections: 1, samples: 2 }),
    );
    report.target(`median of one request in us, ${name}`, loneUs, 'at most', 1000);
  }

  python?.child.kill('SIGUSR1');
  const hasPeer = await python?.port.catch((error: Error) => {
    if (!/No module named|ENOENT/.test(error.message)) throw error;
    report.skip('sentence-transformers: it needs python3 with sentence_transformers and aiohttp');
  });
  if (!python || !hasPeer) return;
  const peerSamples = await generate(report, python, { ...BATCHES, isTimed: true, seconds: 3, samples: 1 });
  if (peerSamples.length === 0) return report.skip('sentence-transformers: it answered too little to be timed');
  const peerUs = add('sentence-transformers and aiohttp, 32 texts', peerSamples);
  for (const [name, us] of batches)
    report.ratio(`speed-up over sentence-transformers, ${name}`, peerUs, us, 'at least', 6);
}

export async function server(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('server: no NVIDIA GPU');
  if (!hasCorpus) return report.skip('server: install the Debian packages that test/text/corpus.ts names');
  const started: Launched[] = [];
  try {
    await measure(report, (...args) => started[started.push(launch(...args)) - 1]);
  } finally {
    for (const { child } of started) child.kill('SIGKILL');
  }
}
