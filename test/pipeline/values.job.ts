// Sends each task back as its meta value.
export const layout = ({ words = 1 } = {}) => ({ input: { x: [Int32Array, words] } });

let lastMeta;
export const consumerSaw = () => lastMeta;

export async function producer(slots, { taken } = {}) {
  for await (const slot of slots) {
    const { task } = slot;
    if (taken) {
      Atomics.add(taken, 0, 1);
      Atomics.notify(taken, 0);
    }
    if (task?.shared) task.shared[0]++;
    if (task?.measure) slot.publish(undefined, [task.measure.buffer.byteLength, task.measure.at(-1)]);
    else slot.publish(undefined, task);
  }
}

export const finisher = ({ task }) => task;

export async function consumer(chunks) {
  for await (const { meta } of chunks) {
    if (meta?.shared) meta.shared[0]++;
    lastMeta = meta;
  }
}
