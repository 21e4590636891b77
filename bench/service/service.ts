// The section on service(): what its queue, its padding and its child process cost.
import { Stream } from 'pinring';
import { median } from '../median.ts';
import { exported } from '../models/exported.ts';
import type { Report, Runtime } from '../report.ts';
import type { Timing } from './load.ts';
import type { Parts } from './probe.ts';

type Found<Part extends keyof Parts> = Awaited<ReturnType<Parts[Part]>>;

const MODELS = {
  encoder: 'encoder',
  isolated: 'encoder',
  fault: 'encoder',
  padded: 'bert',
  pictures: 'resnet50_floats',
} as const;

async function measure(report: Report, runtime: Runtime): Promise<void> {
  const { name: on } = runtime;
  const delays: number[] = [];
  async function probe<Part extends keyof Parts>(part: Part): Promise<Found<Part> | undefined> {
    const path = await exported(report, MODELS[part]);
    const effort = JSON.stringify({ seconds: report.effort.seconds * 1.6, samples: 3 });
    return path ? report.run<Found<Part>>(runtime, './service/probe.ts', [part, path, effort]) : undefined;
  }
  function add(name: string, { us, delayMs, note }: Timing): number {
    if (delayMs !== undefined) delays.push(delayMs);
    const delay = delayMs === undefined ? '' : `; loop p99 ${delayMs.toFixed(2)} ms`;
    return report.add(`${on}, ${name}`, 0, us, `${Math.round(1e6 / median(us))} a second; ${note}${delay}`);
  }

  async function encoder(): Promise<void> {
    const found = await probe('encoder');
    if (!found) return;
    const [single, ...batches] = found.alone.map((timing) => add('the encoder alone', timing));
    const compare = (how: string, { busy, lone }: Found<'isolated'>, share: number, moreUs: number): void => {
      const [busyUs, loneUs] = [add(`${how}, 1,000 callers`, busy), add(`${how}, one at a time`, lone)];
      report.ratio(`share of the encoder alone, ${how}, ${on}`, Math.min(...batches), busyUs, 'at least', share);
      report.target(`us above the encoder alone, ${how}, ${on}`, loneUs - single, 'at most', moreUs);
    };
    add('a bare pipeline that polls, one at a time', found.bare);
    compare('in process', found.here, 0.9, 60);
    add('a map', found.map.timing);
    const { p99Ms, runMs } = found.map;
    report.ratio(`p99 of a call beside a map, in runs, ${on}`, p99Ms * 1000, runMs * 1000, 'at most', 3);
    const isolated = await probe('isolated');
    if (isolated) compare('isolated', isolated, 0.85, 200);
  }

  async function padded(): Promise<void> {
    const found = await probe('padded');
    if (!found) return;
    const [alone, served] = [add('BERT, ready-made buckets', found.alone), add('BERT with pad', found.served)];
    report.ratio(`share of ready-made buckets, ${on}`, alone, served, 'at least', 0.8);
  }

  async function pictures(): Promise<void> {
    const found = await probe('pictures');
    if (!found) return;
    const [here, isolated] = [add('ResNet-50, in process', found.here), add('ResNet-50, isolated', found.isolated)];
    report.ratio(`isolated over in process, 600 KB rows, ${on}`, here, isolated, 'at least', 0.7);
  }

  async function fault(): Promise<void> {
    const found = await probe('fault');
    if (!found) return;
    delays.push(found.delayMs);
    const { faulted, killed } = found;
    const delay = `loop p99 ${found.delayMs.toFixed(2)} ms`;
    report.add(`${on}, no answers after a fault`, 0, [faulted.gapMs], `${faulted.note}; ${delay}`, 'ms');
    report.add(`${on}, no answers after a kill`, 0, [killed.gapMs], killed.note, 'ms');
    report.target(`calls lost to a fault, ${on}`, found.lost, 'at most', 0);
    report.ratio(
      `the gap after a fault over a first start, ${on}`,
      faulted.gapMs * 1000,
      found.startMs * 1000,
      'at most',
      1.5,
    );
  }

  // One part's failure must not hide the figures of the others.
  const failures: string[] = [];
  for (const part of [encoder, fault, padded, pictures])
    await part().catch((error) => {
      console.error(`  FAILED ${part.name}: ${error}`);
      failures.push(part.name);
    });
  if (delays.length > 0) report.target(`the event loop's p99 delay in ms, ${on}`, Math.max(...delays), 'at most', 2);
  if (failures.length > 0) throw new Error(`These parts failed: ${failures.join(', ')}.`);
}

export async function service(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('service: no NVIDIA GPU');
  for (const runtime of report.runtimes) await measure(report, runtime);
}
