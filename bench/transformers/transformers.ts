// The section on pinring/onnxruntime: one program for transformers.js, on pinring and on onnxruntime-node's own provider.
import { Stream } from 'pinring';
import { median } from '../median.ts';
import type { Report } from '../report.ts';
import { checkVector } from '../server/given.ts';
import { hasCorpus } from '../text/texts.ts';
import { exportGpt2, fetchEncoder } from './models.ts';
import type { Timings } from './probe.ts';

const ROWS = [
  ['concurrent', '64 concurrent texts', 3],
  ['single', 'one short text at a time', 1.5],
  ['token', "distilgpt2's tokens", 1],
] as const;

export async function transformers(report: Report): Promise<void> {
  if (!hasCorpus) return report.skip('transformers: install the Debian packages that test/text/corpus.ts names');
  await fetchEncoder();
  const hasGpt2 = await exportGpt2();
  if (!hasGpt2) report.skip('distilgpt2: exporting it needs python3 with torch, transformers and onnx');
  const device = Stream.current.device.split(':')[0];
  const runtime = report.runtimes.find(({ name }) => name === 'node') ?? report.runtimes[0];
  const texts = device === 'cpu' ? 64 : report.quick ? 256 : 768;
  const probe = (provider: string): Promise<Timings> =>
    report.run(runtime, './transformers/probe.ts', [provider, String(texts), hasGpt2 ? 'gpt2' : '']);
  const skipPeer = (error: Error): undefined => {
    // Its own CUDA provider comes from an install script, which this repository does not run.
    if (!/libonnxruntime_providers/.test(error.message)) throw error;
    report.skip('onnxruntime-node: put a GPU build of its version in LD_LIBRARY_PATH');
  };
  const ours = await probe('pinring');
  const rows = ROWS.filter(([key]) => ours[key].length > 0);
  const add = (name: string, us: number[]): number =>
    report.add(name, 0, us, `${Math.round(1e6 / median(us))} a second; ${runtime.name}`);
  const ourUs = rows.map(([key, name]) => add(`pinring, ${name}`, ours[key]));
  const theirs = report.peers ? await probe(device).catch(skipPeer) : undefined;
  for (const [at, vector] of theirs?.vectors.entries() ?? []) checkVector(ours.vectors[at], vector);
  // Later on, rounding may decide between two nearly equal tokens.
  if (theirs && !ours.generated.startsWith(theirs.generated.slice(0, 60)))
    throw new Error('The generated texts differ.');

  for (const [at, [key, name, goal]] of rows.entries()) {
    const [theirUs, us] = [theirs ? add(`${device} provider, ${name}`, theirs[key]) : Number.NaN, ourUs[at]];
    if (device === 'cuda') report.ratio(`speed-up, ${name}`, theirUs, us, 'at least', goal);
    else report.compare(`speed-up, ${name}`, theirUs, us);
  }
}
