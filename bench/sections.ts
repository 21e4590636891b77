// What the benchmark measures, and the target that each figure is held to. Times are us for each chunk.
import { latency } from './latency.ts';
import { KIB, MIB, measure } from './measure.ts';
import { encoder } from './models/encoder.ts';
import { jpeg } from './models/jpeg.ts';
import { operators } from './operators.ts';
import type { PeerName } from './peers/index.ts';
import { type Report, sizeName } from './report.ts';
import { batcher } from './requests.ts';
import { server } from './server/server.ts';
import { service } from './service/service.ts';
import { graphs } from './small-chunks.ts';
import { text, textInJavaScript } from './text/text.ts';
import { transformers } from './transformers/transformers.ts';
import { video } from './video/index.ts';

const LARGE = [MIB, 4 * MIB, 16 * MIB];
const SIZES = [4 * KIB, 64 * KIB, ...LARGE];
const FILLED = SIZES.map((bytes) => ({ work: { bytes, fill: true } }));

async function againstLimit(report: Report, both: boolean, goal: number): Promise<void> {
  const limit = await report.peer('limit', { bytes: SIZES, both });
  const ours = await measure(
    report,
    SIZES.map((bytes) => ({ work: { bytes, both } })),
  );
  const goals = new Map(LARGE.map((bytes) => [bytes, goal - (bytes === MIB ? 5 : 0)]));
  if (!both) goals.set(64 * KIB, 85);
  for (const [i, bytes] of SIZES.entries()) {
    const percent = goals.get(bytes);
    if (percent) report.ratio(`share of the limit, ${sizeName(bytes)}`, limit[i], ours[i], 'at least', percent / 100);
  }
}

async function fill(report: Report): Promise<void> {
  const ours = await measure(report, FILLED);
  const expert = await report.peer('expert', { bytes: SIZES.slice(1), fill: true });
  for (const [i, bytes] of SIZES.slice(1).entries()) {
    const name = `share of the expert's rate, ${sizeName(bytes)}`;
    if (bytes < MIB) report.compare(name, expert[i], ours[i + 1]);
    else report.ratio(name, expert[i], ours[i + 1], 'at least', 0.95);
  }
}

/** `goals` gives pinring's least speed-up at some sizes. Most sizes have none, because the bus limits both sides. */
async function filledPeer(report: Report, peer: PeerName, goals: Record<number, number> = {}): Promise<void> {
  const theirs = await report.peer(peer, { bytes: SIZES, fill: true });
  const earlier = SIZES.map((bytes) => report.find('fill', `pinring ${report.runtimes[0].name}`, bytes));
  const ours = earlier.includes(NaN) ? await measure(report, FILLED, { one: true }) : earlier;
  for (const [i, bytes] of SIZES.entries()) {
    const name = `speed-up over ${peer}, ${sizeName(bytes)}`;
    if (goals[bytes]) report.ratio(name, theirs[i], ours[i], 'at least', goals[bytes]);
    else report.compare(name, theirs[i], ours[i]);
  }
}

async function eventLoop(report: Report): Promise<void> {
  const works = [{ bytes: 4 * KIB }, { bytes: MIB, fill: true }];
  for (const runtime of report.runtimes) {
    const delays = await report.probe(
      runtime,
      'loopDelay',
      works.map((work) => ({ work, seconds: report.effort.seconds * 6, samples: 1 })),
    );
    for (const [i, ms] of delays.entries()) report.add(`${runtime.name}, p99 delay`, works[i].bytes, [ms], '', 'ms');
    report.target(`p99 delay in ms, ${runtime.name}`, Math.max(...delays), 'at most', 2);
  }
}

async function open(report: Report): Promise<void> {
  const given = { work: { bytes: MIB }, settings: { producers: 8 }, ...report.effort };
  await report.probe(report.runtimes[0], 'open', [given]); // fills the kernel cache
  for (const runtime of report.runtimes) {
    const [device, pipe]: number[][] = [[], []];
    for (let i = 0; i < 3; i++) {
      device.push(...(await report.probe(runtime, 'open', [null])));
      pipe.push(...(await report.probe(runtime, 'open', [given])));
    }
    const extra =
      report.add(`${runtime.name}, pipeline`, MIB, pipe, '', 'ms') -
      report.add(`${runtime.name}, context`, 0, device, '', 'ms');
    report.target(`ms more than the context, ${runtime.name}`, extra, 'at most', 150);
  }
}

async function scale(report: Report): Promise<void> {
  const work = { bytes: 64 * KIB, fill: true };
  const items = [{ producers: 8 }, { producers: 80 }, { producers: 8, slots: 5120 }].map((settings) => ({
    work,
    settings,
  }));
  const [usual, producers, slots] = await measure(report, items, { one: true });
  report.ratio('time for a chunk with 80 producers, over 8', producers, usual, 'at most', 1.5);
  report.ratio('time for a chunk with 10x the slots, over the usual', slots, usual, 'at most', 1.25);
}

export const SECTIONS: Record<string, { about: string; run(report: Report): Promise<void> }> = {
  in: { about: 'copy in and a light kernel, no filling', run: (report) => againstLimit(report, false, 95) },
  both: { about: 'an equal copy out, leased results', run: (report) => againstLimit(report, true, 90) },
  fill: { about: "each chunk filled by a memory copy, against an expert's C++", run: fill },
  seed: {
    about: 'filled: textbook C++ with one producer',
    run: (report) => filledPeer(report, 'textbook', { [MIB]: 2 }),
  },
  cupy: {
    about: 'filled: CuPy with threads',
    run: (report) => filledPeer(report, 'cupy', { [16 * MIB]: 1 }),
  },
  loader: { about: "filled: PyTorch's DataLoader", run: (report) => filledPeer(report, 'dataloader') },
  graphs: { about: "4 KiB chunks with and without graphs, against an expert's C++", run: graphs },
  latency: { about: 'application thread to the device and back', run: latency },
  batcher: { about: '64-byte items from 1,000 callers, and from one', run: batcher },
  operators: { about: 'the operators against CuPy, PyTorch and CUB', run: operators },
  loop: { about: "the application's event loop at full load", run: eventLoop },
  open: { about: 'opening a pipeline of 8 producers', run: open },
  scale: { about: 'ten times the producers and slots', run: scale },
  encoder: { about: 'a text encoder through the batcher, against onnxruntime-node', run: encoder },
  text: { about: 'real text to vectors, against PyTorch and sentence-transformers', run: text },
  textjs: { about: 'the same against transformers.js, on either device', run: textInJavaScript },
  service: { about: 'service() with and without a child process, against the model alone', run: service },
  server: { about: 'pinring serve over HTTP, against embed.map and sentence-transformers', run: server },
  transformers: { about: "transformers.js on pinring, against onnxruntime-node's provider", run: transformers },
  jpeg: { about: 'JPEG files into ResNet-50, against the model alone and PyTorch', run: jpeg },
  video: { about: '1080p H.264 files to 224 x 224, against a bare decoding loop and FFmpeg', run: video },
};
