// The job behind embedder() and reranker(). A chunk is one run.
import type { Chunks, Slots } from 'pinring';
import { countWords, fieldsOf } from './fields.ts';
import { openNetwork } from './network.ts';
import { Packer } from './packer.ts';
import { type Item, MAX_TEXTS, type Packed, type Plan } from './plan.ts';
import { openTokenizer } from './tokens/tokenizer.ts';

/** A long list comes as JSON in bytes, since the slot's header has no room for it. */
type Task = Item[] | Uint8Array;

export const layout = (plan: Plan) =>
  ({
    input: { words: [Int32Array, countWords(plan, { tokens: plan.runTokens, texts: MAX_TEXTS })] },
    output: { vectors: [Float32Array, MAX_TEXTS * plan.dimensions] },
  }) as const;

function itemsOf(task: Task): Item[] {
  return Array.isArray(task) ? task : JSON.parse(Buffer.from(task.buffer, task.byteOffset, task.length).toString());
}

export async function producer(slots: Slots<typeof layout, Task, Packed>, plan: Plan): Promise<void> {
  const packer = new Packer(plan, openTokenizer(plan.folder, plan));
  for await (const slot of slots) {
    try {
      const packed = packer.pack(itemsOf(slot.task), slot.input.words);
      slot.publish({ words: countWords(plan, packed) }, packed);
    } catch (error) {
      slot.fail(error);
    }
  }
}

export async function consumer(chunks: Chunks<typeof layout, Packed>, plan: Plan): Promise<void> {
  const run = await openNetwork(plan);
  for await (const chunk of chunks) {
    run(fieldsOf(chunk.input.words, plan, chunk.meta), chunk.meta, chunk.output.vectors);
    chunk.trim({ vectors: chunk.meta.lengths.length * plan.dimensions });
  }
}
