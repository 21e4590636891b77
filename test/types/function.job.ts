import type { Chunks, Slots } from 'pinring';

export const layout = ({ width }: { width: number }) =>
  ({ input: { row: [Float32Array, width] }, output: { sum: [Float64Array, 1] } }) as const;

export async function producer(slots: Slots<typeof layout>) {
  for await (const slot of slots) slot.publish({ row: slot.task });
}

export async function consumer(chunks: Chunks<typeof layout>) {
  for await (const { output } of chunks) output.sum.fill(1);
}
