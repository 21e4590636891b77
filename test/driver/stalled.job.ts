// A consumer that parks its stream behind the first chunk, and then blocks its whole thread on request.
import { pin, Stream } from 'pinring';

export const layout = { input: { bytes: [Uint8Array, 16] } };

export async function consumer(chunks, { words }) {
  const pinning = pin(words);
  for await (const _ of chunks) Stream.current.waitValue(words.subarray(0, 1), 1);
  pinning.dispose();
}

export function block(words) {
  Atomics.store(words, 1, 1);
  Atomics.wait(words, 1, 1);
}
