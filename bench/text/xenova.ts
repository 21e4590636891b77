// MiniLM's ONNX files for transformers.js, in a folder that it reads as a local model.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { openSource } from '../../lib/text/hub.ts';
import { FOLDER } from '../models/exported.ts';

export const XENOVA = 'Xenova/all-MiniLM-L6-v2';
const FILES = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'onnx/model.onnx'];

export async function fetchExport(withHalves: boolean): Promise<void> {
  const source = await openSource(XENOVA, {});
  for (const file of withHalves ? [...FILES, 'onnx/model_fp16.onnx'] : FILES) {
    const path = join(FOLDER, XENOVA, file);
    mkdirSync(dirname(path), { recursive: true });
    if (!existsSync(path)) copyFileSync((await source.get(file)) as string, path);
  }
  // transformers.js would read 512 tokens of a text, where sentence-transformers and pinring read 256.
  const path = join(FOLDER, XENOVA, 'tokenizer_config.json');
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), model_max_length: 256 }));
}
