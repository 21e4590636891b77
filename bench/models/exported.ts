// The benchmark's models, which PyTorch exports the first time that they are needed.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Report } from '../report.ts';

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
export const FOLDER = process.env.PINRING_BENCH_MODELS ?? here('../../build/models');

/** The ONNX file's path. Without Python and PyTorch it reports a skip, and gives undefined. */
export async function exported(
  report: Report,
  name: 'encoder' | 'bert' | 'resnet50' | 'resnet50_floats',
): Promise<string | undefined> {
  const path = join(FOLDER, `${name}.onnx`);
  if (existsSync(path)) return path;
  try {
    await promisify(execFile)('python3', ['-B', here('./export.py'), FOLDER, name], { timeout: 600_000 });
    return path;
  } catch (error) {
    const missing = /No module named '\w+'|python3 ENOENT/.exec(String(error))?.[0];
    if (!missing) throw error;
    report.skip(`${name}: exporting it needs python3 with torch, torchvision and onnx (${missing})`);
  }
}
