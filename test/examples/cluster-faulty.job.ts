// A host whose device faults on its first task.
import { kernel } from 'pinring';

export { layout, producer } from '../../examples/cluster/count.job.ts';

export async function consumer(chunks) {
  const fault = await kernel('__global__ void fault(int n) { assert(n < 0); }', 'fault');
  for await (const { input } of chunks) fault({ grid: 1, block: 1 }, input.bytes.length);
}
