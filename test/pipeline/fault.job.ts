import { kernel } from 'pinring';

export const layout = { input: { value: [Int32Array, 1] }, output: { value: [Int32Array, 1] } };

export async function producer(slots) {
  for await (const slot of slots) {
    slot.input.value[0] = slot.task;
    slot.publish();
  }
}

export async function consumer(chunks) {
  const refuseFive = await kernel('__global__ void refuseFive(const int* in) { assert(*in != 5); }', 'refuseFive');
  for await (const { input } of chunks) refuseFive({ grid: 1, block: 1 }, input.value);
}
