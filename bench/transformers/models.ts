// Models for transformers.js, in a folder that it reads as local ones. The tests of pinring/onnxruntime use them too.
import { execFile } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { openSource } from '../../lib/text/hub.ts';
import { FOLDER } from '../models/exported.ts';
import { fetchExport, XENOVA } from '../text/xenova.ts';

export const GPT2 = 'distilgpt2';
export const WHISPER = 'Xenova/whisper-tiny';

export async function fetchEncoder(): Promise<void> {
  if (!existsSync(join(FOLDER, XENOVA, 'onnx/model.onnx'))) await fetchExport(false);
}

export async function fetchWhisper(): Promise<void> {
  const settings = ['config', 'generation_config', 'preprocessor_config', 'tokenizer', 'tokenizer_config'];
  const files = [...settings.map((it) => `${it}.json`), 'onnx/encoder_model.onnx', 'onnx/decoder_model_merged.onnx'];
  for (const file of files) {
    const path = join(FOLDER, WHISPER, file);
    if (existsSync(path)) continue;
    mkdirSync(dirname(path), { recursive: true });
    copyFileSync((await (await openSource(WHISPER)).get(file)) as string, `${path}.partial`);
    renameSync(`${path}.partial`, path);
  }
}

/** False without Python's torch, transformers and onnx. */
export async function exportGpt2(python = 'python3'): Promise<boolean> {
  if (existsSync(join(FOLDER, GPT2, 'onnx/model.onnx'))) return true;
  const script = fileURLToPath(new URL('./export_gpt2.py', import.meta.url));
  try {
    await promisify(execFile)(python, ['-B', script, 'distilbert/distilgpt2', join(FOLDER, GPT2)]);
    return true;
  } catch (error) {
    if (/No module named|ENOENT/.test(String(error))) return false;
    throw error;
  }
}
