// No producer, no output, and params that may be left out.
import type { Chunks } from 'pinring';

export const layout = { input: { samples: [Int16Array, 64] } } as const;

export async function consumer(chunks: Chunks<typeof layout, string>, params?: { gain?: number }) {
  for await (const _ of chunks);
  return params?.gain ?? 1;
}
