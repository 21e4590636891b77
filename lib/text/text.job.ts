// The job behind embedder() and reranker(). A task is a list of items as JSON, and a chunk is one run.
import type { Chunks, Slots } from 'pinring';
import { openNetwork } from './network.ts';
import { Packer } from './packer.ts';
import { MAX_TEXTS, type Packed, type Plan } from './plan.ts';
import { openTokenizer } from './tokens/tokenizer.ts';

export const layout = ({ bert, runTokens, dimensions }: Plan) =>
  ({
    input: {
      ids: [Int32Array, bert ? runTokens : 1],
      wide: [BigInt64Array, bert ? 1 : 3 * runTokens],
      places: [Int32Array, runTokens],
      owners: [Int32Array, runTokens],
      shares: [Float32Array, runTokens],
      offsets: [Int32Array, MAX_TEXTS + 1],
    },
    output: { vectors: [Float32Array, MAX_TEXTS * dimensions] },
  }) as const;

export async function producer(slots: Slots<typeof layout, Uint8Array, Packed>, plan: Plan): Promise<void> {
  const packer = new Packer(plan, openTokenizer(plan.folder, plan));
  for await (const slot of slots) {
    const { buffer, byteOffset, byteLength } = slot.task;
    try {
      const packed = packer.pack(JSON.parse(Buffer.from(buffer, byteOffset, byteLength).toString()), slot.input);
      const { tokens, texts } = packed;
      const [ids, wide] = plan.bert ? [tokens, 0] : [0, 3 * tokens];
      slot.publish({ ids, wide, places: ids, owners: tokens, shares: tokens, offsets: texts + 1 }, packed);
    } catch (error) {
      slot.fail(error);
    }
  }
}

export async function consumer(chunks: Chunks<typeof layout, Packed>, plan: Plan): Promise<void> {
  const run = await openNetwork(plan);
  for await (const chunk of chunks) {
    run(chunk.input, chunk.meta, chunk.output.vectors);
    chunk.trim({ vectors: chunk.meta.lengths.length * plan.dimensions });
  }
}
