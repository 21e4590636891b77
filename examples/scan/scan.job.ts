// Producers read a file straight into slots, and the device counts each chunk's bytes.
import { readSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { type Chunks, type Slots, Stream } from 'pinring';
import { loadHistogram } from './histogram.ts';

/** Files under /proc/sys refuse a much larger read. */
const MAX_READ_BYTES = 1 << 20;

export interface Params {
  /** An open file. All of a process's threads share its descriptors. */
  file: number;
  chunkBytes: number;
  /** With a size, task k is the file's k-th chunk. With none, one producer reads on until the end. */
  size: number | undefined;
}

export const layout = ({ chunkBytes }: Params) =>
  ({ input: { bytes: [Uint8Array, chunkBytes] }, output: { bins: [Uint32Array, 256] } }) as const;

/** One read may give less than was asked for. This gives less only at the end of the file. */
async function readFully(file: number, into: Uint8Array, position: number | null): Promise<number> {
  let filled = 0;
  while (filled < into.length) {
    try {
      const wanted = Math.min(into.length - filled, MAX_READ_BYTES);
      const count = readSync(file, into, filled, wanted, position === null ? null : position + filled);
      if (count === 0) break;
      filled += count;
    } catch (error) {
      // An inherited pipe may be non-blocking.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      await setTimeout(1);
    }
  }
  return filled;
}

export async function producer(slots: Slots<typeof layout>, { file, chunkBytes, size }: Params): Promise<void> {
  for await (const slot of slots) {
    const position = size === undefined ? null : slot.task * chunkBytes;
    const bytes = await readFully(file, slot.input.bytes, position);
    slot.publish({ bytes });
    if (size === undefined && bytes < chunkBytes) return;
  }
}

export async function consumer(chunks: Chunks<typeof layout>): Promise<void> {
  const histogram = await loadHistogram(Stream.current.device.startsWith('cuda') ? 'cuda' : 'cpu');
  for await (const { input, output } of chunks) histogram(input.bytes, output.bins);
}
