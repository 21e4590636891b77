// The same count in plain JavaScript, on this machine alone.
import { createReadStream } from 'node:fs';

export async function countBytes(paths: string[]): Promise<Float64Array> {
  const bins = new Float64Array(256);
  for (const path of paths) {
    for await (const part of createReadStream(path)) for (let i = 0; i < part.length; i++) bins[part[i]]++;
  }
  return bins;
}
