// A task is a list of items, and an item is a number n or { n, ...orders }. The device gives back n and 2n for each.
import { setTimeout as sleep } from 'node:timers/promises';
import { getEnvironmentData, parentPort, threadId } from 'node:worker_threads';
import { kernel } from 'pinring';

export const layout = ({ items = 8, width = 2 } = {}) => ({
  input: { n: [Int32Array, items] },
  output: { rows: [Int32Array, items * width] },
});

if (getEnvironmentData('loading') === 'throw') throw new Error('It cannot load again.');
if (getEnvironmentData('loading') === 'hang') await new Promise(() => {});

const batches = [];
export const batchesSeen = () => batches;
export const thread = () => threadId;
/** Ends the thread when the next message comes, before pinring has seen it. */
export const dieWhenHanded = () => void parentPort.removeAllListeners('message').on('message', () => process.exit(5));

/** Does what the items say for this stage. Returns whether one of them says `what`. */
async function obey(items, stage) {
  const says = (what) => items.some((item) => item[stage] === what);
  for (const { latch } of items.filter((item) => item[stage] === 'wait')) {
    Atomics.add(latch, 0, 1);
    while (!Atomics.load(latch, 1)) await sleep(1);
  }
  if (says('throw')) throw new Error(`thrown in ${stage}`);
  if (says('exit')) process.exit(3);
  if (says('uncaught')) await new Promise(() => void Promise.reject(new Error('nobody caught this')));
  if (says('hang')) await new Promise(() => {});
  if (says('spin')) for (;;);
  return says;
}

export async function producer(slots) {
  for await (const slot of slots) {
    const items = [slot.task].flat();
    const numbers = items.map((item) => item.n ?? item);
    batches.push(numbers);
    const says = await obey(items, 'fill');
    slot.input.n.set(numbers);
    if (says('fail')) slot.fail(new Error('a bad item'));
    else if (says('skip')) slot.skip();
    else slot.publish({ n: items.length }, { count: items.length });
    if (says('return')) return;
  }
}

export async function consumer(chunks, { width = 2 } = {}) {
  const expand = await kernel(
    `__global__ void expand(const int* n, int count, int width, int* rows) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < count) { rows[i * width] = n[i]; rows[(i + 1) * width - 1] = 2 * n[i]; }
    }`,
    'expand',
  );
  for await (const { input, output, trim } of chunks) {
    expand({ threads: input.n.length }, input.n, input.n.length, width, output.rows);
    trim({ rows: input.n.length * width });
  }
}

export async function finisher({ index, task, meta, input, output }, { mark, width = 2 } = {}, info) {
  const items = [task].flat();
  const says = await obey(items, 'finish');
  if (says('view')) return output.rows;
  if (says('function')) return { sleep };
  if (says('describe'))
    return {
      index,
      meta,
      n: input.n,
      isShared: output.rows.buffer instanceof SharedArrayBuffer,
      mark,
      count: info.count,
    };
  const values = items.map((item, i) =>
    item.finish === 'error' ? new RangeError('a bad row') : output.rows[(i + 1) * width - 1],
  );
  return says('short') ? values.slice(1) : Array.isArray(task) ? values : values[0];
}
