// Producers of many shapes, which do what each task says. `params` gives the shape.
// A task may be a batch, and then its worst item decides.
import { setTimeout as sleep } from 'node:timers/promises';
import { ragged } from 'pinring';

export const layout = {
  input: { ids: ragged(Int32Array, { elements: 4, items: 4 }) },
  output: { id: [Int32Array, 4] },
};

async function pass(latch) {
  Atomics.add(latch, 0, 1);
  while (!Atomics.load(latch, 1)) await sleep(1);
}

/** Returns whether to leave the loop. */
async function act(slot) {
  const items = [slot.task ?? {}].flat();
  const worst = items.find(({ action }) => !action?.startsWith('publish')) ?? items.at(-1);
  const { id = 0, action = 'publish', latch, after } = worst;
  if (latch) await pass(latch);
  else if (id % 3 === 0) await sleep(0);
  for (const item of items) slot.input.ids.push([item.id ?? 0]);
  if (action === 'throw') throw new Error(`thrown for ${id}`);
  if (action === 'exit') process.exit(3);
  if (action === 'hang') await new Promise(() => {});
  if (action === 'break') return true;
  if (action === 'skip') slot.skip();
  else if (action === 'dispose') slot[Symbol.dispose]();
  else if (action === 'fail') slot.fail(new Error(`failed ${id}`));
  else slot.publish();
  if (action.endsWith('ThenThrow')) throw new Error(`thrown after ${id}`);
  if (after === 'for ever') await new Promise(() => {});
  if (after) await pass(after);
  return false;
}

// What `using` does, which Node 20 and 22 cannot parse.
async function actAndDispose(slot) {
  try {
    return await act(slot);
  } finally {
    slot[Symbol.dispose]();
  }
}

const loops = {
  async plain(slots) {
    for await (const slot of slots) if (await act(slot)) break;
  },
  async using(slots) {
    for await (const slot of slots) if (await actAndDispose(slot)) break;
  },
  async claims(slots) {
    while (!(await actAndDispose(await slots.claim())));
  },
  async pairs(slots) {
    for (;;) for (const slot of [await slots.claim(), await slots.claim()]) await act(slot);
  },
};

export async function producer(slots, { style = 'plain', count = 1, catches, cleanUp, cleanUpMs, births } = {}) {
  // Word 0 counts the producers that were started, and those from word 1 on never ask for a slot.
  if (births && Atomics.add(births, 0, 1) >= births[1]) await new Promise(() => {});
  const loop = async () => {
    for (;;) {
      try {
        return await loops[style](slots);
      } catch (error) {
        if (cleanUp) await pass(cleanUp);
        if (cleanUpMs) await sleep(cleanUpMs);
        if (!catches || error.code === 'CLOSED') throw error;
      }
    }
  };
  await Promise.all(Array.from({ length: count }, loop));
}

export async function consumer(chunks) {
  for await (const { input, output } of chunks) output.id.subarray(0, input.ids.length).write(input.ids.values);
}

export async function finisher({ task, output }) {
  const items = [task].flat();
  for (const { id, action } of items) {
    if (id % 4 === 0) await sleep(0);
    if (action === 'publishForFinisherToThrow') throw new Error(`not finished ${id}`);
    if (action === 'publishForFinisherToExit') process.exit(4);
    if (action === 'publishForFinisherToHang') await new Promise(() => {});
  }
  return Array.isArray(task) ? items.map((_, i) => output.id[i]) : output.id[0];
}
