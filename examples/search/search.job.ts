// The vectors stay on the device. A chunk is a batch of queries: one matmul, then one top-k kernel.
import { array, type Chunks, kernel, matmul, synchronize } from 'pinring';
import type { Vectors } from './vectors.ts';

export interface Params {
  vectors: Vectors;
  /** Neighbours for each query. */
  k: number;
  /** The most queries in a chunk. */
  batch: number;
}

export function layout({ vectors: { count, dimensions }, k, batch }: Params) {
  if (dimensions > 1024) throw new RangeError(`Search is exact up to 1,024 dimensions, not ${dimensions}.`);
  if (k > Math.min(count, 64)) throw new RangeError(`k is at most ${Math.min(count, 64)} here, not ${k}.`);
  return {
    input: { queries: [Uint8Array, batch * dimensions] },
    output: { neighbours: [Uint32Array, batch * k * 2] },
  } as const;
}

export async function consumer(chunks: Chunks<typeof layout>, { vectors, k, batch }: Params): Promise<void> {
  const { count, dimensions } = vectors;
  const source = new URL('./search.cu', import.meta.url);
  const [centre, squaredNorms, nearest] = await Promise.all(
    ['centre', 'squaredNorms', 'nearest'].map((name) =>
      kernel(source, name, { defines: { K: k, DIMENSIONS: dimensions } }),
    ),
  );

  const bytes = array(vectors.bytes);
  const base = array(Float32Array, bytes.length);
  const norms = array(Int32Array, count);
  centre({ threads: bytes.length }, bytes, bytes.length, base);
  squaredNorms({ threads: count }, bytes, count, norms);
  bytes.dispose();

  const queries = array(Float32Array, batch * dimensions);
  const queryNorms = array(Int32Array, batch);
  const dots = array(Float32Array, batch * count);

  // On a GPU each new shape of matmul has a one-off cost, so there are only four, and all are used before serving.
  const onGpu = base.device.startsWith('cuda');
  const step = onGpu ? Math.ceil(batch / 4) : 1;
  function multiply(rows: number): void {
    const m = Math.min(batch, Math.ceil(rows / step) * step);
    const out = dots.subarray(0, m * count);
    matmul(queries.subarray(0, m * dimensions), base, { m, n: count, k: dimensions, transposeB: true, out });
  }
  if (onGpu) for (let rows = 1; rows <= batch; rows += step) multiply(rows);
  await synchronize();

  for await (const chunk of chunks) {
    const { input, output } = chunk;
    const rows = input.queries.length / dimensions;
    centre({ threads: input.queries.length }, input.queries, input.queries.length, queries);
    squaredNorms({ threads: rows }, input.queries, rows, queryNorms);
    multiply(rows);
    nearest({ grid: rows, block: onGpu ? 256 : 64 }, dots, queryNorms, norms, count, output.neighbours);
    chunk.trim({ neighbours: rows * k * 2 });
  }
}
