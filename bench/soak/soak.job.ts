// Chunks in which every word follows from the task, and producers that die on request.
import { array, type Chunks, kernel, type Slot, type Slots } from 'pinring';

export interface Soak {
  words: number;
  /** Element 0 counts the deaths ordered, and element 1 those begun. Death n keeps its kind in `kinds[n]`. */
  orders: Int32Array;
  kinds: Int32Array;
  /** The task that death n took with it, plus 1. */
  victims: Float64Array;
}

export const DEATHS = ['throw', 'exit', 'rejection', 'spin', 'native', 'idle'] as const;
export const STEP = 0x9e3779b1 | 0;

export const layout = ({ words }: Soak) =>
  ({ input: { words: [Int32Array, words] }, output: { words: [Int32Array, words] } }) as const;

/** Now and then a chunk is short, which breaks up the copies that neighbours share. */
export const lengthOf = (task: number, words: number): number => (task % 61 === 0 ? 1 + (task % words) : words);

function fill(words: Int32Array, task: number, length: number): void {
  for (let i = 0, word = task | 0; i < length; i++, word = (word + STEP) | 0) words[i] = word;
}

async function die(kind: (typeof DEATHS)[number], slot: Slot<typeof layout>): Promise<never> {
  fill(slot.input.words, -1, slot.input.words.length >> 1);
  if (kind === 'throw') throw new Error('An ordered death.');
  if (kind === 'exit') process.exit(1);
  if (kind === 'rejection') await new Promise(() => Promise.reject(new Error('An ordered death.')));
  // Until taskTimeoutMs ends the thread. It scribbles on its slot to the last.
  for (let turn = 0; ; turn++) {
    slot.input.words[0] = turn;
    if (kind === 'native' && turn < 2000) array(Int32Array, 256).dispose();
  }
}

export async function producer(slots: Slots<typeof layout>, { words, orders, kinds, victims }: Soak): Promise<void> {
  let doomed = false;
  for await (const slot of slots) {
    const task = slot.task as number;
    const next = Atomics.load(orders, 1);
    if (!doomed && next < Atomics.load(orders, 0) && Atomics.compareExchange(orders, 1, next, next + 1) === next) {
      const kind = DEATHS[kinds[next]];
      doomed = true;
      if (kind === 'idle') {
        setTimeout(() => process.exit(1));
      } else {
        victims[next] = task + 1;
        await die(kind, slot);
      }
    }
    const length = lengthOf(task, words);
    fill(slot.input.words, task, length);
    slot.publish(length === words ? undefined : { words: length });
  }
}

/** Returns what the device itself has seen: how many chunks, the sum of their tasks, and how many wrong words. */
export async function consumer(chunks: Chunks<typeof layout>): Promise<bigint[]> {
  const transform = await kernel(
    `__global__ void transform(const int* source, int n, int* out, unsigned long long* seen) {
      const uint32_t* in = (const uint32_t*)source;
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= n) return;
      out[i] = in[i] * 3 + i;
      if (in[i] != in[0] + i * ${STEP >>> 0}u) atomicAdd(&seen[2], 1ull);
      if (i == 0) {
        atomicAdd(&seen[0], 1ull);
        atomicAdd(&seen[1], (unsigned long long)in[0]);
      }
    }`,
    'transform',
  );
  const seen = array(BigUint64Array, 3);
  for await (const { input, output } of chunks) {
    transform({ threads: input.words.length }, input.words, input.words.length, output.words, seen);
  }
  return [...(await seen.read())];
}
