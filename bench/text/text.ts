// The section on real text, from strings to vectors.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Stream } from 'pinring';
import { median } from '../median.ts';
import { FOLDER } from '../models/exported.ts';
import type { Report, Runtime } from '../report.ts';
import type { Side, Timing } from './probe.ts';
import { hasCorpus, MINILM, realTexts, SHORT_TEXT } from './texts.ts';
import { fetchExport, XENOVA } from './xenova.ts';

type Peers = Record<'unpadded' | 'strings' | 'single', Timing> & { expected: number[][]; tokens: number };

const BASE = join(FOLDER, 'bert-base');
const ALL = 1e6;

function prepare(report: Report): boolean {
  if (!hasCorpus) return report.skip('text: install the Debian packages that test/text/corpus.ts names') ?? false;
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, 'texts.json'), JSON.stringify([SHORT_TEXT, ...realTexts()]));
  return true;
}

function probe(report: Report, runtime: Runtime, side: Side, source: string, texts: number): Promise<Timing[]> {
  return report.run(runtime, './text/probe.ts', [side, source, FOLDER, String(texts)]);
}

function add(report: Report, name: string, { us, note, vectors }: Timing, expected?: number[][]): number {
  const dot = (a: number[], b: number[]): number => a.reduce((sum, value, at) => sum + value * b[at], 0);
  for (const [at, right] of expected?.entries() ?? []) {
    if (!right) continue;
    const got = vectors?.[at] ?? [];
    if (!(dot(got, right) / Math.sqrt(dot(got, got) * dot(right, right)) > 0.9999))
      throw new Error(`${name} gave a wrong vector.`);
  }
  return report.add(name, 0, us, `${Math.round(1e6 / median(us))} a second${note && `; ${note}`}`);
}

/** For MiniLM and, unless the run is quick, for base. One process does both, since Python is slow to start. */
async function runPeers(report: Report): Promise<Peers[]> {
  if (!report.peers) return [];
  const script = fileURLToPath(new URL('./peers.py', import.meta.url));
  const args = ['-B', script, MINILM, FOLDER, ...(report.quick ? [] : [BASE])];
  return JSON.parse((await promisify(execFile)('python3', args, { timeout: 600_000, maxBuffer: 1 << 24 })).stdout);
}

function addPeers(report: Report, name: string, peers: Peers): Peers & { us: number[] } {
  const us = [
    add(report, `${name}, PyTorch on ${peers.tokens.toFixed(0)} ready tokens`, peers.unpadded),
    add(report, `${name}, sentence-transformers`, peers.strings),
    add(report, `${name}, the same, one short text`, peers.single),
  ];
  return { ...peers, us };
}

export async function text(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('text: no NVIDIA GPU');
  if (!prepare(report)) return;
  const none = { us: [Number.NaN, Number.NaN, Number.NaN], expected: undefined };
  const peers = await runPeers(report);
  const small = peers[0] ? addPeers(report, 'MiniLM', peers[0]) : none;
  for (const runtime of report.runtimes) {
    const { name } = runtime;
    const us = add(
      report,
      `MiniLM, embed.map, ${name}`,
      (await probe(report, runtime, 'map', MINILM, ALL))[0],
      small.expected,
    );
    report.ratio(`share of PyTorch on ready tokens, ${name}`, small.us[0], us, 'at least', 0.7);
    report.ratio(`speed-up over sentence-transformers, ${name}`, small.us[1], us, 'at least', 10);
    const [busy, single] = await probe(report, runtime, 'callers', MINILM, ALL);
    report.ratio(
      `1,000 callers' share of embed.map, ${name}`,
      us,
      add(report, `MiniLM, 1,000 callers, ${name}`, busy, small.expected),
      'at least',
      0.8,
    );
    report.target(`the event loop's p99 delay in ms, ${name}`, busy.delayMs ?? Number.NaN, 'at most', 2);
    const singleUs = add(report, `MiniLM, one short text, ${name}`, single);
    report.target(`one short text in us, ${name}`, singleUs, 'at most', 300);
    report.ratio(`speed-up for one short text, ${name}`, small.us[2], singleUs, 'at least', 5);
  }
  if (!peers[1]) return;
  const base = addPeers(report, 'Base', peers[1]);
  for (const runtime of report.runtimes) {
    const { name } = runtime;
    const us = add(
      report,
      `Base, embed.map, ${name}`,
      (await probe(report, runtime, 'map', BASE, 20_000))[0],
      base.expected,
    );
    report.ratio(`share of PyTorch on ready tokens, base, ${name}`, base.us[0], us, 'at least', 0.85);
    report.ratio(`speed-up over sentence-transformers, base, ${name}`, base.us[1], us, 'at least', 4);
    add(report, `MiniLM, a million texts, ${name}`, (await probe(report, runtime, 'million', MINILM, ALL))[0]);
  }
}

export async function textInJavaScript(report: Report): Promise<void> {
  if (!report.peers || !prepare(report)) return;
  const onGpu = Stream.current.device.startsWith('cuda');
  await fetchExport(onGpu);
  const node = report.runtimes.find(({ name }) => name === 'node') ?? report.runtimes[0];
  const [theirs] = await probe(report, node, 'transformers', XENOVA, onGpu ? 2048 : 512);
  const theirUs = add(report, 'transformers.js', theirs);
  for (const runtime of report.runtimes) {
    const [ours] = await probe(report, runtime, 'map', MINILM, onGpu ? ALL : 512);
    const us = add(report, `embed.map, ${runtime.name}`, ours, theirs.vectors);
    report.ratio(`speed-up over transformers.js, ${runtime.name}`, theirUs, us, 'at least', onGpu ? 7 : 1);
  }
}
