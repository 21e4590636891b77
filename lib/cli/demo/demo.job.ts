// The demonstration's job. The legs that it is compared with run in the same workers, through worker calls, so that
// every leg uses the same compiled fill and the same kernel, and page-locked memory.
import { array, type Chunks, type DeviceArray, kernel, pinned, type Slots, Stream, synchronize } from 'pinring';

/** A step of the kernel is `x = x * MULTIPLIER + INCREMENT`. */
export const MULTIPLIER = 1664525;
export const INCREMENT = 1013904223;
/** Folds words into an element of output. */
export const MIXER = 0x2c1b3c6d;
export const WORDS_AN_ELEMENT = 64;

export interface Params {
  /** The length of a chunk's input. */
  words: number;
  /** Flips one bit of one chunk after its fill, to show that the gates can fail. */
  corrupt?: { chunk: number; serial: boolean; pipelined: boolean };
}

/** How many steps a fill takes, and how many the kernel takes for each element of output. */
export interface Steps {
  fill: number;
  kernel: number;
}

const SOURCE = `
__global__ void digest(const uint32_t* words, int wordCount, uint32_t* out, int outCount, int steps) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < outCount; i += gridDim.x * blockDim.x) {
    uint32_t x = 0;
    int end = min((i + 1) * ${WORDS_AN_ELEMENT}, wordCount);
    for (int at = i * ${WORDS_AN_ELEMENT}; at < end; at++) x = (x ^ (x >> 15) ^ words[at]) * ${MIXER}u;
    for (int step = 0; step < steps; step++) x = x * ${MULTIPLIER}u + ${INCREMENT}u;
    out[i] = x;
  }
}`;

type Words = DeviceArray<Uint32ArrayConstructor>;

let steps: Steps = { fill: 0, kernel: 0 };

export const outputLength = (words: number): number => Math.ceil(words / WORDS_AN_ELEMENT);

export const layout = ({ words }: Params) =>
  ({ input: { words: [Uint32Array, words] }, output: { digest: [Uint32Array, outputLength(words)] } }) as const;

// Each step needs the one before, so this stands in for decoding: real work, whose speed is steady.
// It keeps to shifts and XOR, because Math.imul is six times as slow in one of V8's compilers as in the next.
export function seedOf(chunk: number, count: number): number {
  let x = (chunk + 1) | 0;
  for (let step = 0; step < count; step++) {
    x ^= x << 13;
    x ^= x >>> 17;
    x ^= x << 5;
  }
  return x;
}

function spread(words: Uint32Array, seed: number): void {
  for (let i = 0; i < words.length; i++) words[i] = seed ^ i;
}

function fill(words: Uint32Array, chunk: number, corrupt: boolean, count: number): void {
  spread(words, seedOf(chunk, count));
  if (corrupt) words[words.length >> 1] ^= 1;
}

// A function is compiled again after some hundreds of calls, and its speed must not change between two legs.
function warmUpFill(): void {
  const words = new Uint32Array(new SharedArrayBuffer(256));
  for (let call = 0; call < 20_000; call++) fill(words, call, call % 2 === 0, words.length);
}

async function loadDigest(): Promise<(words: Words, out: Words) => void> {
  const digest = await kernel(SOURCE, 'digest');
  // On the CPU device a wider launch would take the producer's core, and slow the fill.
  const onCpu = Stream.current.device.startsWith('cpu');
  return (words, out) => {
    const shape = onCpu ? { grid: 1, block: 1 } : { threads: out.length };
    digest(shape, words, words.length, out, out.length, steps.kernel);
  };
}

export async function producer(slots: Slots<typeof layout>, { corrupt }: Params): Promise<void> {
  warmUpFill();
  for await (const slot of slots) {
    fill(slot.input.words, slot.task, slot.task === corrupt?.chunk && corrupt.pipelined, steps.fill);
    slot.publish();
  }
}

/** Resolves to how many chunks this consumer took. */
export async function consumer(chunks: Chunks<typeof layout>): Promise<number> {
  const digest = await loadDigest();
  let taken = 0;
  for await (const { input, output } of chunks) {
    digest(input.words, output.digest);
    taken++;
  }
  return taken;
}

// What follows is for the other legs. Each resolves to its time in milliseconds.

async function allocate({ words }: Params) {
  const length = outputLength(words);
  const [hostIn, hostOut] = [pinned(Uint32Array, words), pinned(Uint32Array, length)];
  const [input, output] = [array(Uint32Array, words), array(Uint32Array, length)];
  const digest = await loadDigest();
  const copyAndLaunch = (): Promise<unknown> => {
    const written = input.write(hostIn);
    digest(input, output);
    return Promise.all([written, output.read(hostOut)]);
  };
  await synchronize();
  return { hostIn, hostOut, copyAndLaunch };
}

let buffers: ReturnType<typeof allocate> | undefined;

function buffersFor(params: Params): ReturnType<typeof allocate> {
  buffers ??= allocate(params);
  return buffers;
}

export function setSteps(chosen: Steps): void {
  steps = chosen;
}

export async function fillOnly(params: Params, chunks: number): Promise<number> {
  const { hostIn } = await buffersFor(params);
  const start = performance.now();
  for (let chunk = 0; chunk < chunks; chunk++) fill(hostIn, chunk, false, steps.fill);
  return performance.now() - start;
}

/** A few chunks are always queued, so the device never waits for this thread. */
export async function deviceOnly(params: Params, chunks: number): Promise<number> {
  const { copyAndLaunch } = await buffersFor(params);
  const queued: Promise<unknown>[] = [];
  const start = performance.now();
  for (let chunk = 0; chunk < chunks; chunk++) {
    if (queued.push(copyAndLaunch()) === 8) await queued.shift();
  }
  await Promise.all(queued);
  return performance.now() - start;
}

/** `outputs` is shared memory, and gets every chunk's output, one after another. */
export async function serial(params: Params, chunks: number, outputs: Uint32Array): Promise<number> {
  const { hostIn, hostOut, copyAndLaunch } = await buffersFor(params);
  const { corrupt } = params;
  const start = performance.now();
  for (let chunk = 0; chunk < chunks; chunk++) {
    fill(hostIn, chunk, chunk === corrupt?.chunk && corrupt.serial, steps.fill);
    await copyAndLaunch();
    outputs.set(hostOut, chunk * hostOut.length);
  }
  return performance.now() - start;
}
