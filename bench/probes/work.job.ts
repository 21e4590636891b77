// The work that every peer does too: a chunk of words, stamped with its task, copied in and added to one total.
import { array, type Chunk, type Chunks, kernel, type Slots } from 'pinring';

/** What the consumer does with a small chunk. Each kernel adds the chunk to a result of the chunk's own. */
export interface Body {
  kernels: number;
  /** Leave out the total that all chunks share, so that they may overlap. */
  apart?: boolean;
  /** What differs from one chunk to the next: a scalar argument, or the published length. */
  changing?: 'scalar' | 'length';
  /** Use a loop, and not `chunks.repeat()`. */
  loop?: boolean;
}

export interface Work {
  bytes: number;
  /** Fill each chunk by a memory copy. */
  fill?: boolean;
  /** Copy as much back out. */
  both?: boolean;
  body?: Body;
}

type Field = [Uint32ArrayConstructor, number];

export const layout = ({ bytes, both, body }: Work) =>
  ({
    input: { words: [Uint32Array, bytes / 4] },
    output: {
      ...(both && { echo: [Uint32Array, bytes / 4] }),
      ...(body && { sum: [Uint32Array, 1] }),
    } as { echo: Field; sum: Field },
  }) as const;

/** A multiple of 4, up to `words`. It is a hash of the chunk's index, so that the result can be checked. */
export function randomLength(index: number, words: number): number {
  let x = Math.imul(index + 1, 0x9e3779b1);
  x = Math.imul(x ^ (x >>> 15), 0x85ebca6b);
  return 4 * (1 + (((x ^ (x >>> 13)) >>> 8) % (words / 4)));
}

export function pattern(length: number): Uint32Array {
  const words = new Uint32Array(length);
  for (let i = 0; i < length; i++) words[i] = Math.imul(i, 2654435761);
  return words;
}

export async function producer(slots: Slots<typeof layout>, work: Work): Promise<void> {
  const { bytes, fill, body } = work;
  const source = pattern(bytes / 4);
  for await (const slot of slots) {
    const { words } = slot.input;
    if (fill || words[1] === 0) words.set(source);
    words[0] = slot.task;
    if (body?.changing === 'length') slot.publish({ words: randomLength(slot.index, source.length) });
    else slot.publish();
  }
}

const SUM = new URL('../peers/sum.cu', import.meta.url);
const ECHO = new URL('../peers/echo.cu', import.meta.url);

let readTotal = async (): Promise<number> => 0;
/** The sum of all words so far, modulo 2^32. */
export const total = (): Promise<number> => readTotal();

const sumShape = (words: number) => ({ grid: Math.min(Math.ceil(words / 1024), 528), block: 256 });

function openTotal() {
  const sums = array(Uint32Array, 1);
  readTotal = async () => (await sums.read())[0];
  return sums;
}

async function runBody(
  chunks: Chunks<typeof layout>,
  words: number,
  { kernels, apart, changing, loop }: Body,
): Promise<void> {
  const sum = await kernel(SUM, apart ? 'sumApart' : 'sumInOrder');
  const [shape, sums] = [sumShape(words), openTotal()];
  const body = (chunk: Chunk<typeof layout>): void => {
    const { input, output } = chunk;
    const addend = changing === 'scalar' ? chunk.index : 0;
    for (let k = 0; k < kernels; k++) {
      if (apart) sum(shape, input.words, input.words.length, addend, output.sum);
      else sum(shape, input.words, input.words.length, addend, output.sum, sums);
    }
  };
  if (loop) for await (const chunk of chunks) body(chunk);
  else await chunks.repeat(body);
}

export async function consumer(chunks: Chunks<typeof layout>, work: Work): Promise<void> {
  const words = work.bytes / 4;
  if (work.body) {
    await runBody(chunks, words, work.body);
  } else if (work.both) {
    const echo = await kernel(ECHO, 'echo');
    const shape = { threads: words / 4 };
    for await (const { input, output } of chunks) echo(shape, input.words, words / 4, output.echo);
  } else {
    const sum = await kernel(SUM, 'sum');
    const [shape, sums] = [sumShape(words), openTotal()];
    for await (const { input } of chunks) sum(shape, input.words, words, sums);
  }
}
