// The section on JPEG files into ResNet-50, against the model alone and PyTorch.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Stream } from 'pinring';
import { median } from '../median.ts';
import { digits, type Report } from '../report.ts';
import { exported } from './exported.ts';
import type { Figures } from './jpeg-probe.ts';

async function filesBeside(model: string): Promise<string> {
  const folder = join(dirname(model), 'jpeg');
  if (existsSync(folder)) return folder;
  mkdirSync(`${folder}.partial`, { recursive: true });
  await (await import('./jpeg-files.ts')).writeFiles(`${folder}.partial`);
  renameSync(`${folder}.partial`, folder);
  return folder;
}

export async function jpeg(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('jpeg: no NVIDIA GPU');
  if (!(await import('sharp').catch(() => false)))
    return report.skip('jpeg: sharp makes and checks its files. Install it');
  const model = await exported(report, 'resnet50');
  if (!model) return;
  const folder = await filesBeside(model);
  const add = (name: string, us: number[], note = ''): number =>
    report.add(name, 0, us, `${Math.round(1e6 / median(us))} a second${note && `; ${note}`}`);

  const ours: number[] = [];
  for (const runtime of report.runtimes) {
    const { name } = runtime;
    const probe = <T>(args: string[], env = {}) =>
      report.run<T>(runtime, './models/jpeg-probe.ts', [model, folder, ...args], env);
    const figures = await probe<Figures>([`${report.effort.seconds * 2}`, `${report.effort.samples}`]);
    const { fusedAfterSeconds: after } = figures;
    const alone = add(
      `the model alone, ${name}`,
      figures.model,
      after ? `fused after ${digits(after)} s` : 'NOT fused',
    );
    add(`the decoder alone, ${name}`, figures.decoder, figures.hardware ? 'JPEG engine' : 'no JPEG engine');
    const us = add(`pinring ${name}, files to labels`, figures.pipeline);
    ours.push(us);
    report.compare(`share of the model alone, ${name}`, alone, us);
    report.target(`the event loop's p99 delay in ms, ${name}`, figures.delayMs, 'at most', 2);

    // Fusing begins only later, so the hardware queues are all that the defaults add to the start.
    const first = async (label: string, env = {}) => report.add(label, 0, [await probe<number>([], env)], '', 'ms');
    const plain = await first(`first result with CUDA's 8 queues, ${name}`, { CUDA_DEVICE_MAX_CONNECTIONS: '8' });
    report.target(
      `ms that the defaults add to it, ${name}`,
      (await first(`first result, ${name}`)) - plain,
      'at most',
      1000,
    );
  }

  if (!report.peers) return;
  const script = fileURLToPath(new URL('./jpeg_pytorch.py', import.meta.url));
  const args = ['-B', script, model.replace(/onnx$/, 'pt'), folder, report.quick ? '1' : '3'];
  const { stdout } = await promisify(execFile)('python3', args, { timeout: 600_000 });
  const { workers, usual, tuned, gpu, alone } = JSON.parse(stdout);
  const usualUs = add('DataLoader, Pillow and floats', usual, `${workers} workers`);
  const tunedUs = add("DataLoader, torchvision's decoder and bytes", tuned, `${workers} workers`);
  const gpuUs = add("torchvision's GPU decoding", gpu);
  const aloneUs = add("PyTorch's model alone, channels last", alone);
  for (const [i, { name }] of report.runtimes.entries()) {
    report.compare(`speed-up over DataLoader with Pillow, ${name}`, usualUs, ours[i]);
    report.ratio(`speed-up over the better DataLoader, ${name}`, Math.min(usualUs, tunedUs), ours[i], 'at least', 1.4);
    report.compare(`speed-up over torchvision's GPU decoding, ${name}`, gpuUs, ours[i]);
    report.ratio(`share of PyTorch's model alone, ${name}`, aloneUs, ours[i], 'at least', 0.85);
  }
}
