export const layout = { input: { x: [Int32Array, 2] }, output: { y: [Int32Array, 2] } };

export async function producer(slots) {
  for await (const slot of slots) {
    slot.input.x.fill(slot.task);
    slot.publish();
  }
}

export async function consumer(chunks) {
  for await (const { input, output } of chunks) output.y.write(input.x);
}
