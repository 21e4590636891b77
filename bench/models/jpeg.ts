// The section on JPEG files into ResNet-50, against the model alone and PyTorch.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Stream } from 'pinring';
import { median } from '../median.ts';
import type { Report, Runtime } from '../report.ts';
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

  const [first] = report.runtimes;
  const env = { CUDA_DEVICE_MAX_CONNECTIONS: '32' };
  const cases: { runtime: Runtime; name: string; env?: Record<string, string>; fuse?: boolean }[] = [
    ...report.runtimes.map((runtime) => ({ runtime, name: runtime.name })),
    { runtime: first, name: `${first.name}, fused`, fuse: true },
    { runtime: first, name: `${first.name}, fused, 32 queues`, env, fuse: true },
  ];
  const ours: number[] = [];
  for (const { runtime, name, env, fuse } of cases) {
    const args = [model, folder, `${report.effort.seconds * 2}`, `${report.effort.samples}`, fuse ? 'fuse' : ''];
    const figures = await report.run<Figures>(runtime, './models/jpeg-probe.ts', args, env);
    const alone = add(`the model alone, ${name}`, figures.model);
    add(`the decoder alone, ${name}`, figures.decoder, figures.hardware ? 'JPEG engine' : 'no JPEG engine');
    const us = add(`pinring ${name}, files to labels`, figures.pipeline);
    ours.push(us);
    report.ratio(`share of the model alone, ${name}`, alone, us, 'at least', 0.85);
    report.target(`the event loop's p99 delay in ms, ${name}`, figures.delayMs, 'at most', 2);
  }

  if (!report.peers) return;
  const script = fileURLToPath(new URL('./jpeg_pytorch.py', import.meta.url));
  const args = ['-B', script, model.replace(/onnx$/, 'pt'), folder, report.quick ? '1' : '3'];
  const { stdout } = await promisify(execFile)('python3', args, { timeout: 600_000 });
  const { workers, usual, tuned, gpu } = JSON.parse(stdout);
  const usualUs = add('DataLoader, Pillow and floats', usual, `${workers} workers`);
  const tunedUs = add("DataLoader, torchvision's decoder and bytes", tuned, `${workers} workers`);
  const gpuUs = add("torchvision's GPU decoding", gpu);
  for (const i of [0, cases.length - 1]) {
    const { name } = cases[i];
    report.compare(`speed-up over DataLoader with Pillow, ${name}`, usualUs, ours[i]);
    report.ratio(`speed-up over the better DataLoader, ${name}`, Math.min(usualUs, tunedUs), ours[i], 'at least', 2);
    report.compare(`speed-up over torchvision's GPU decoding, ${name}`, gpuUs, ours[i]);
  }
}
