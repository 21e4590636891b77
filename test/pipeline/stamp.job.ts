// Chunks that check themselves: every word depends on the chunk's index, and the device counts those that differ.
import { array, kernel, Stream } from 'pinring';

const WORDS = 32;
export const layout = { input: { words: [Uint32Array, WORDS] }, output: { verdict: [Uint32Array, 2] } };

export async function producer(slots) {
  for await (const slot of slots) {
    const { words } = slot.input;
    for (let i = 0; i < WORDS; i++) words[i] = slot.index * WORDS + i;
    slot.publish();
  }
}

export async function consumer(chunks, { delay = 0 } = {}) {
  const check = await kernel(
    `__global__ void check(const uint32_t* in, uint32_t index, int delay, uint32_t* verdict) {
      // In steps, since a block that is pre-empted may resume under another multiprocessor's clock.
      for (long long left = delay, last = clock64(), now; left > 0; last = now) {
        now = clock64();
        left -= min(max(now - last, 0ll), 1ll << 24);
      }
      for (int i = 0; i < ${WORDS}; i++) verdict[0] += in[i] != index * ${WORDS} + i;
      verdict[1] = in[0] / ${WORDS};
    }`,
    'check',
  );
  const places = new Set([array(Uint8Array, 1).device, Stream.current.device]);
  for await (const { index, input, output } of chunks) {
    places.add(input.words.device).add(output.verdict.device);
    check({ grid: 1, block: 1 }, input.words, index, delay, output.verdict);
  }
  return { stream: Stream.current.id, devices: [...places] };
}

export const device = () => Stream.current.device;
