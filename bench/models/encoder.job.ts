// A text encoder behind a batcher: each request is one row of tokens, and gets one vector.
import { array, type Chunks, type Model, model, type Slots, synchronize } from 'pinring';

export const [TOKENS, WIDTH] = [128, 384];

export interface Params {
  path: string;
  maxItems: number;
}

export const layout = ({ maxItems }: Params) =>
  ({
    input: { ids: [Int32Array, maxItems * TOKENS] },
    output: { vector: [Float32Array, maxItems * WIDTH] },
  }) as const;

export async function producer(slots: Slots<typeof layout, Int32Array[]>): Promise<void> {
  for await (const slot of slots) {
    for (const [row, ids] of slot.task.entries()) slot.input.ids.set(ids, row * TOKENS);
    slot.publish({ ids: slot.task.length * TOKENS });
  }
}

let net: Model;
export const stats = () => net.stats();

export async function consumer(chunks: Chunks<typeof layout>, { path, maxItems }: Params): Promise<void> {
  const batchSizes = [1, 2, 4, 8, ...Array.from({ length: 16 }, (_, i) => (maxItems / 16) * (i + 1))];
  net = await model(path, { batchSizes });
  const [ids, vector] = [array(Int32Array, maxItems * TOKENS), array(Float32Array, maxItems * WIDTH)];
  for (const rows of batchSizes.toReversed().flatMap((size) => [size, size])) {
    net({ ids: ids.subarray(0, rows * TOKENS) }, { vector });
  }
  await synchronize();
  for await (const { input, output } of chunks) net(input, output);
}
