// Adds 1 to each word. A chunk's meta can make its consumer get stuck, or its kernel fault.
import { kernel, Stream } from 'pinring';

export const layout = ({ words = 64 } = {}) => ({
  input: { words: [Int32Array, words] },
  output: { words: [Int32Array, words] },
});

export async function producer(slots, { at = -1, act } = {}) {
  for await (const slot of slots) {
    slot.input.words.fill(slot.task);
    slot.publish(undefined, slot.task === at ? act : undefined);
  }
}

const source = `__global__ void step(const int* in, int n, int* out, int act, volatile int* flags) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] + 1;
  if (i > 0 || act == 0) return;
  flags[0] = 1;
  __threadfence_system();
  // Bounded, so that no failure of a test can leave it running on a GPU.
  for (long long start = clock64(); flags[1] == 0 && clock64() - start < 200000000000ll;) __nanosleep(100000);
  assert(act != 2);
  if (act == 3) __trap();
  if (act == 4) *(volatile int*)(size_t)(n * 8) = 1;
}`;
const ACTS = ['kernel', 'assert', 'trap', 'address'];

/** A source that no cache has. */
export const compileAnew = () => kernel(`${source} // ${process.pid} ${Math.random()}`, 'step');

/** `flags` is pinned: the job sets element 0 when it is stuck, and goes on when element 1 is set. */
export async function consumer(chunks, { flags } = {}) {
  const step = await kernel(source, 'step');
  for await (const { input, output, meta } of chunks) {
    const { length } = input.words;
    const act = ACTS.indexOf(meta) + 1;
    // Only that launch gets the flags: sharing them would order every consumer's kernels behind the stuck one.
    step({ threads: length }, input.words, length, output.words, act, act ? (flags ?? output.words) : null);
    if (meta === 'parked') {
      Stream.current.writeValue(flags, 1);
      Stream.current.waitValue(flags.subarray(1), 1);
    } else if (meta === 'compile') {
      const compiled = compileAnew();
      Atomics.store(flags, 0, 1);
      await compiled;
    }
  }
}
