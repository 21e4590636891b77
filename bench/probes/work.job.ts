// The work that every peer does too: a chunk of words, stamped with its task, copied in and added to one total.
import { array, type Chunks, kernel, type Slots, type WorkerInfo } from 'pinring';

export interface Work {
  bytes: number;
  /** Fill each chunk by a memory copy. */
  fill?: boolean;
  /** Make that copy with the runtime's own set(), rather than the slot's. */
  plainCopy?: boolean;
  /** Copy as much back out. */
  both?: boolean;
  /** Send nothing to the device: the hand-off alone. */
  handOff?: boolean;
  /** How long each consumer takes over a chunk, on its own thread. */
  pausesMs?: number[];
}

export const layout = ({ bytes, both }: Work) =>
  ({
    input: { words: [Uint32Array, bytes / 4] },
    output: (both ? { echo: [Uint32Array, bytes / 4] } : {}) as { echo: [Uint32ArrayConstructor, number] },
  }) as const;

export function pattern(length: number): Uint32Array {
  const words = new Uint32Array(length);
  for (let i = 0; i < length; i++) words[i] = Math.imul(i, 2654435761);
  return words;
}

export async function producer(slots: Slots<typeof layout>, { bytes, fill, plainCopy, handOff }: Work): Promise<void> {
  const source = pattern(bytes / 4);
  const last = source.length - 1;
  const nothing = { words: 0 };
  for await (const slot of slots) {
    const { words } = slot.input;
    if (fill || words[1] === 0) (plainCopy ? words.subarray() : words).set(source);
    words[0] = slot.task;
    if (handOff) words[last] = slot.task;
    slot.publish(handOff ? nothing : undefined);
  }
}

// The two-way case writes the output that is copied back, so its kernel is a copy where the others' is a sum.
const ECHO = `__global__ void echo(const uint4* in, int quads, uint4* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < quads) out[i] = in[i];
}`;

let readTotal = async (): Promise<number> => 0;
let taken = 0;
/** The sum of all words so far, modulo 2^32. */
export const total = (): Promise<number> => readTotal();
export const chunksTaken = (): number => taken;

export async function consumer(chunks: Chunks<typeof layout>, work: Work, { index }: WorkerInfo): Promise<void> {
  const words = work.bytes / 4;
  if (work.handOff) {
    for await (const _ of chunks) taken++;
  } else if (work.both) {
    const echo = await kernel(ECHO, 'echo');
    const shape = { threads: words / 4 };
    for await (const { input, output } of chunks) echo(shape, input.words, words / 4, output.echo);
  } else {
    const sum = await kernel(new URL('../peers/sum.cu', import.meta.url), 'sum');
    const shape = { grid: Math.min(Math.ceil(words / 1024), 528), block: 256 };
    const sums = array(Uint32Array, 1);
    const pauseMs = work.pausesMs?.[index] ?? 0;
    readTotal = async () => (await sums.read())[0];
    for await (const { input } of chunks) {
      sum(shape, input.words, words, sums);
      taken++;
      for (const until = pauseMs && performance.now() + pauseMs; until && performance.now() < until; );
    }
  }
}
