// A job whose workers stop at a chosen point, and die there in a chosen way. Each word is its task plus 1.
import { threadId, workerData } from 'node:worker_threads';
import { array, pinned, Stream } from 'pinring';

export const layout = { input: { words: [Int32Array, 256] }, output: { words: [Int32Array, 256] } };

/** The places in `params.state`: whether a death is wanted, who has come to die, and who last took a task. */
export const [ARMED, VICTIM, WORKING] = [0, 1, 2];

// Importing has no params, so this looks where pinring keeps them.
const { role, params: { state, plan } = {} } = workerData ?? {};
const isDue = (when) =>
  plan && plan.role === role && plan.when === when && Atomics.compareExchange(state, ARMED, 1, 0) === 1;

async function die() {
  if (plan.when === 'native') {
    // A copy that cannot end, behind a parked stream, from memory that dies with the thread.
    const stream = new Stream();
    stream.waitValue(pinned(Int32Array, 1), 1);
    stream.run(() => array(Int32Array, 1 << 16).read()).catch(() => {});
  }
  Atomics.store(state, VICTIM, threadId);
  if (plan.how === 'throw') throw new Error('On purpose.');
  if (plan.how === 'exit') process.exit(7);
  while (plan.when === 'native') array(Int32Array, 16).dispose();
  while (plan.when === 'working');
  await new Promise(() => {});
}

export function dieWaiting() {
  if (isDue('waiting')) setTimeout(die);
}

if (isDue('loading')) await die();

export async function producer(slots, { fillMs = [] } = {}, { index }) {
  for await (const slot of slots) {
    if (state) Atomics.store(state, WORKING, threadId);
    slot.input.words.fill(slot.task + 1, 0, 128);
    if (isDue('working') || isDue('native')) await die();
    if (fillMs[index]) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, fillMs[index]);
    slot.input.words.fill(slot.task + 1, 128);
    slot.publish(undefined, index);
  }
}

export async function consumer(chunks) {
  let count = 0;
  for await (const { input, output } of chunks) {
    output.words.write(input.words);
    if (isDue('working') || isDue('native')) await die();
    count++;
  }
  return count;
}
