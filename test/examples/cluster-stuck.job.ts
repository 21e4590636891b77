// A host that takes tasks and never finishes one, so that a test can kill it while it holds some.
export { consumer, layout } from '../../examples/cluster/count.job.ts';

export async function producer(slots) {
  for await (const _ of slots) await new Promise(() => setInterval(() => {}, 1000));
}
