// Vectors of bytes, in memory that every thread shares.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';

/** Where Debian's dataset-fashion-mnist puts its files. */
export const FASHION_MNIST = '/usr/share/datasets/fashion-mnist';

export interface Vectors {
  count: number;
  dimensions: number;
  bytes: Uint8Array;
}

/** Reads an IDX file of unsigned bytes (MNIST's format), gzipped or not. Each item of its first axis is a vector. */
export function readVectors(path: string): Vectors {
  let file = readFileSync(path);
  if (file[0] === 0x1f && file[1] === 0x8b) file = gunzipSync(file);
  const start = 4 + 4 * file[3];
  if (!(file.length > start && file.readUIntBE(0, 3) === 8 && file[3] >= 2)) {
    throw new Error(`${path} is not an IDX file of unsigned bytes with two axes or more.`);
  }
  const count = file.readUInt32BE(4);
  let dimensions = 1;
  for (let at = 8; at < start; at += 4) dimensions *= file.readUInt32BE(at);
  if (file.length - start !== count * dimensions) {
    throw new Error(
      `${path} should hold ${count} vectors of ${dimensions} bytes, but has ${file.length - start} bytes.`,
    );
  }
  const bytes = new Uint8Array(new SharedArrayBuffer(count * dimensions));
  bytes.set(file.subarray(start));
  return { count, dimensions, bytes };
}
