// From the command's arguments to loaded models.
import { existsSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { type ServiceOptions, service } from 'pinring';
import { embedder, type Progress, reranker } from 'pinring/text';
import type { Served } from '../../server/models.ts';
import { Settings } from '../../text/files/settings.ts';
import { openSource } from '../../text/hub.ts';

export interface Source {
  name: string;
  location: string;
  isOnnx: boolean;
}

/** `word` is [NAME=]SOURCE. A path that exists is taken whole, since it may have a '=' of its own. */
export function parseSource(word: string): Source {
  const [, given, location = word] = (existsSync(word) ? null : /^([^=]+)=(.*)$/s.exec(word)) ?? [];
  const found = statSync(location, { throwIfNoEntry: false });
  const isOnnx = found ? !found.isDirectory() : /\.(onnx|ort)$/i.test(location);
  const own = found || isOnnx ? basename(resolve(location)).replace(/\.onnx$/i, '') : location;
  return { name: given ?? own, location, isOnnx };
}

function onProgress({ file, loaded }: Progress): void {
  if (loaded === 0) console.error(`Downloading ${file}`);
}

async function isCrossEncoder(location: string): Promise<boolean> {
  const source = await openSource(location, { onProgress });
  const saved = await Settings.read(source, 'config_sentence_transformers.json');
  if (saved.values.model_type === 'CrossEncoder') return true;
  // An embedder that was made from a classifier keeps that one's architecture.
  if (await source.get('modules.json')) return false;
  return /ForSequenceClassification/.test(String((await Settings.read(source, 'config.json')).values.architectures));
}

export async function load(
  { name, location, isOnnx }: Source,
  { maxRows, ...shared }: ServiceOptions,
): Promise<Served> {
  if (isOnnx) return { name, kind: 'onnx', maxRows, service: await service(location, { ...shared, maxRows }) };
  const options = { ...shared, onProgress };
  if (await isCrossEncoder(location)) return { name, kind: 'reranker', service: await reranker(location, options) };
  return { name, kind: 'embedder', service: await embedder(location, options) };
}
