// A task is a list of items of 16 words. The device gives each item's sum.
import { type Chunks, kernel, type Slots } from 'pinring';

export const WORDS = 16;
export const MAX_ITEMS = 256;

export const layout = {
  input: { words: [Uint32Array, MAX_ITEMS * WORDS] },
  output: { sums: [Uint32Array, MAX_ITEMS] },
} as const;

export async function producer(slots: Slots<typeof layout, Uint32Array[]>): Promise<void> {
  for await (const slot of slots) {
    const { task, input } = slot;
    for (let i = 0; i < task.length; i++) input.words.set(task[i], i * WORDS);
    slot.publish({ words: task.length * WORDS });
  }
}

export async function consumer(chunks: Chunks<typeof layout>): Promise<void> {
  const sum = await kernel(
    `__global__ void sum(const uint32_t* words, int items, uint32_t* sums) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < items) for (int w = 0; w < ${WORDS}; w++) sums[i] += words[i * ${WORDS} + w];
    }`,
    'sum',
  );
  for await (const { input, output } of chunks)
    sum({ threads: MAX_ITEMS }, input.words, input.words.length / WORDS, output.sums);
}
