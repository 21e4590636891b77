// A job that does what each task says. A plain number n gives the words n * 1000 + i, and the device triples them.
import { threadId } from 'node:worker_threads';
import { array, kernel, Stream } from 'pinring';

export const layout = ({ words = 16 } = {}) => ({
  input: { words: [Uint32Array, words] },
  output: { words: [Uint32Array, words], spare: [Uint8Array, 3] },
});

const seen = [];
const orders = (value) => (value?.constructor === Object ? value : {});
const tick = () => new Promise((resolve) => setTimeout(resolve, 1));
const boom = () => Object.assign(new Error('boom', { cause: new RangeError('deeper') }), { code: 'E_BOOM' });

async function pass(latch) {
  Atomics.add(latch, 0, 1);
  while (!Atomics.load(latch, 1)) await tick();
}

export async function producer(slots, { births, stopped } = {}, { signal }) {
  // Word 0 counts the producers that were started, and those from word 1 on are stillborn.
  if (births && Atomics.add(births, 0, 1) >= births[1]) throw boom();
  if (stopped) signal.addEventListener('abort', () => Atomics.add(stopped, 0, 1));
  for await (const slot of slots) {
    const { n = 0, length, meta, fill, latch } = typeof slot.task === 'number' ? { n: slot.task } : orders(slot.task);
    seen.push(slot.task);
    const { words } = slot.input;
    for (let i = 0; i < words.length; i++) words[i] = n * 1000 + i;
    if (latch && fill !== 'spin') await pass(latch);
    if (fill === 'throw') throw boom();
    if (fill === 'exit') process.exit(7);
    if (fill === 'uncaught') await new Promise(() => setTimeout(throwBoom));
    if (fill === 'unhandled') await new Promise(() => void Promise.reject(boom()));
    if (fill === 'spin') for (Atomics.add(latch, 0, 1); ; );
    if (fill === 'break') break;
    if (fill === 'forget') continue;
    if (fill === 'dispose') slot[Symbol.dispose]();
    else if (fill === 'skip') slot.skip();
    else if (fill === 'fail') slot.fail(boom());
    else slot.publish(length === undefined ? undefined : { words: length }, meta);
    if (fill === 'thenThrow') throw boom();
    if (fill === 'thenReturn') return;
  }
}

export async function consumer(chunks, { latch, gate, mark, ending, slowClock } = {}, { index, count }) {
  // Only quick chunks are batched, and by this clock they are quick on any machine.
  if (slowClock) {
    const real = performance.now.bind(performance);
    const start = real();
    performance.now = () => start + (real() - start) / 1000;
  }
  const triple = await kernel(
    `__global__ void triple(const uint32_t* in, int n, uint32_t* out) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] += in[i] * 3;
    }`,
    'triple',
  );
  const counter = array(Int32Array, 1);
  const indexes = [];
  // Left by a throw that is caught, the loop is entered again.
  for (let again = true; again; ) {
    again = false;
    try {
      for await (const chunk of chunks) {
        const { act, trim, counted } = orders(chunk.meta);
        const { words } = chunk.input;
        indexes.push(chunk.index);
        kept.push(chunk);
        if (kept.length > 2) kept.shift();
        if (act === 'await') await pass(latch);
        if (act === 'park') Stream.current.waitValue(gate, 1);
        if (act === 'block') block(latch, mark);
        if (act === 'throw') throw boom();
        if (act === 'caught') throw 'caught';
        if (act === 'exit') process.exit(7);
        if (act === 'uncaught') await new Promise(() => setTimeout(throwBoom));
        if (act === 'return') return;
        if (act === 'break') break;
        triple({ threads: words.length }, words, words.length, chunk.output.words);
        if (act === 'fail') chunk.fail(boom());
        if (trim) chunk.trim(trim);
        if (counted === undefined) continue;
        chunk.trim({ words: counter });
        counter.fill(counted);
      }
    } catch (error) {
      if (error !== 'caught') throw error;
      again = true;
    }
  }
  if (ending === 'hang') await new Promise(() => {});
  if (ending === 'throw') throw boom();
  return ending === 'function' ? tick : { index, count, indexes, device: counter.device };
}

// Holds the whole thread until the latch opens. The stream writes the mark once all before it has passed.
function block(latch, mark) {
  if (mark) Stream.current.writeValue(mark, 1);
  Atomics.add(latch, 0, 1);
  while (!Atomics.load(latch, 1)) Atomics.wait(latch, 1, 0, 1);
}

const kept = [];

/** What using the oldest kept chunk gives. */
export async function useOldChunk() {
  const [{ input, output, trim, fail }] = kept;
  const uses = [() => input.words.read(), () => output.words.fill(1), () => trim({ words: 1 }), () => fail('late')];
  const ends = await Promise.allSettled(uses.map(async (use) => use()));
  return ends.map(({ reason }) => reason?.code);
}

export const answer = { value: 42 };
export const tasksSeen = () => seen;
export const thread = () => threadId;
export const stream = () => ({ id: Stream.current.id, device: Stream.current.device });
export const add = async (a, b) => a + b;
export const giveFunction = () => tick;
export const exit = () => process.exit(7);
export const wait = (latch) => pass(latch);

export function throwBoom() {
  throw boom();
}
