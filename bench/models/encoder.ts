// The section on a text encoder: single requests through the batcher, against the model alone and onnxruntime-node.
import { Stream } from 'pinring';
import { median } from '../median.ts';
import type { Report, Runtime } from '../report.ts';
import type { Settings, Side, Timing } from './encoder-probe.ts';
import { exported } from './exported.ts';

type Effort = Omit<Settings, 'batches'>;

const BATCHES = [512, 256, 128, 64];
const MAX_ITEMS = 256;

const best = (timings: Timing[]): Timing => timings.reduce((a, b) => (median(a.us) <= median(b.us) ? a : b));

export async function encoder(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('encoder: no NVIDIA GPU');
  const path = await exported(report, 'encoder');
  if (!path) return;
  const probe = (runtime: Runtime, side: Side, batches: number[], effort: Effort): Promise<Timing[]> =>
    report.run(runtime, './models/encoder-probe.ts', [
      side,
      path,
      JSON.stringify({ ...effort, batches } satisfies Settings),
    ]);
  const add = (name: string, { us, batch, delayMs, note = `batch ${batch}` }: Timing): number =>
    report.add(name, 0, us, `${Math.round(1e6 / median(us))} a second; ${note}; loop p99 ${delayMs.toFixed(2)} ms`);

  const [first] = report.runtimes;
  const brief = { ...report.effort, samples: 3 };
  const aloneAll = await probe(first, 'alone', [...BATCHES, 1], brief);
  for (const timing of aloneAll) add(`the model alone, batch ${timing.batch}`, timing);
  const alone = median(best(aloneAll).us);

  const node = report.runtimes.find(({ name }) => name === 'node') ?? first;
  const skipPeer = (error: Error): void => {
    // Its own CUDA provider comes from an install script, which this repository does not run.
    if (!/libonnxruntime_providers|Cannot find (package|module)/.test(error.message)) throw error;
    report.skip('onnxruntime-node: install it, and put a GPU build of its version in LD_LIBRARY_PATH');
  };
  const theirs = report.peers && (await probe(node, 'peer', [...BATCHES, 1], brief).catch(skipPeer));
  const theirBest = theirs ? add('onnxruntime-node, ready-made batches', best(theirs)) : Number.NaN;
  const theirSingle = theirs ? add('onnxruntime-node, one at a time', theirs[BATCHES.length]) : Number.NaN;

  const longer = { ...report.effort, seconds: report.effort.seconds * 2 };
  for (const runtime of report.runtimes) {
    for (const release of ['auto', 'callback'] as const) {
      const name = `${runtime.name}, ${release}`;
      const [busy, single] = await probe(runtime, 'batcher', [MAX_ITEMS], { ...longer, release });
      const busyUs = add(`pinring ${name}, single requests`, busy);
      const singleUs = add(`pinring ${name}, one at a time`, single);
      report.ratio(`share of the model alone at its best batch, ${name}`, alone, busyUs, 'at least', 0.85);
      report.ratio(`speed-up over onnxruntime-node's batches, ${name}`, theirBest, busyUs, 'at least', 1);
      report.compare(`speed-up one at a time, ${name}`, theirSingle, singleUs);
      report.target(`the event loop's p99 delay in ms, ${name}`, Math.max(busy.delayMs, single.delayMs), 'at most', 2);
    }
  }
}
