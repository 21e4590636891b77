// A task is a block of a file that every host can read. Its result is how often each byte value occurs.
import { closeSync, openSync, readSync } from 'node:fs';
import { type Chunks, kernel, type Slots } from 'pinring';

export interface Block {
  path: string;
  offset: number;
  length: number;
}

export const MAX_BLOCK_BYTES = 4 << 20;

export const layout = {
  input: { bytes: [Uint8Array, MAX_BLOCK_BYTES] },
  output: { bins: [Uint32Array, 256] },
} as const;

function read({ path, offset, length }: Block, into: Uint8Array): void {
  const file = openSync(path, 'r');
  try {
    for (let filled = 0; filled < length; ) {
      const count = readSync(file, into, filled, length - filled, offset + filled);
      if (count === 0) throw new Error(`${path} ends before byte ${offset + length}.`);
      filled += count;
    }
  } finally {
    closeSync(file);
  }
}

export async function producer(slots: Slots<typeof layout, Block>): Promise<void> {
  for await (const slot of slots) {
    try {
      read(slot.task, slot.input.bytes);
      slot.publish({ bytes: slot.task.length });
    } catch (error) {
      slot.fail(error);
    }
  }
}

export async function consumer(chunks: Chunks<typeof layout>): Promise<void> {
  const count = await kernel(
    `__global__ void count(const uint8_t* bytes, int n, uint32_t* bins) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) atomicAdd(&bins[bytes[i]], 1u);
    }`,
    'count',
  );
  for await (const { input, output } of chunks) {
    count({ threads: input.bytes.length }, input.bytes, input.bytes.length, output.bins);
  }
}
