// What one caller sends reaches neither a log nor another caller.
import { batches, float16, ragged } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { collect, jobNamed, opener } from './support.ts';

const open = opener(jobNamed('served'));
const SECRET = 'a private text';

/** A job for this thread, whose producer calls `fill` for each slot. */
function jobOf(input, fill, more = {}) {
  return {
    layout: { input },
    async producer(slots) {
      for await (const slot of slots) {
        try {
          fill(slot);
        } catch (error) {
          slot.fail(error);
        }
      }
    },
    async consumer(chunks) {
      for await (const _ of chunks);
    },
    ...more,
  };
}

describe("an error's message does not hold the task, and its `task` does", () => {
  const input = { x: [float16, 4], items: ragged(Uint8Array, { elements: 4, items: 4 }) };
  test.each([
    ['a skip', (slot) => slot.skip()],
    ['a failure', (slot) => slot.fail(new Error('refused'))],
    ['a slot that is disposed of', (slot) => slot[Symbol.dispose]()],
    ['pushing it', (slot) => slot.input.items.push(slot.task)],
    ['appending it', (slot) => slot.input.items.append(slot.task)],
    ['setting it', (slot) => slot.input.x.set([slot.task])],
    ['publishing it as the lengths', (slot) => slot.publish(slot.task)],
    ['publishing it as a length', (slot) => slot.publish({ x: slot.task })],
    ['a meta that cannot cross', (slot) => slot.publish({}, { [slot.task]: new Map([[slot.task, () => {}]]) })],
  ])('%s', async (_, fill) => {
    const error = await failureOf((await open({}, jobOf(input, fill))).submit(SECRET));
    expect(error.task).toBe(SECRET);
    expect(`${error.stack} ${error.cause?.stack}`).not.toContain('private');
  });

  test("a finisher's value of the wrong form, and wrong arguments", async () => {
    const job = jobOf(input, (slot) => slot.publish(), { finisher: ({ task }) => task[0] });
    const pipe = await open({ finishers: 1 }, job);
    const bySize = { maxItems: 1, size: 9, sizeOf: (item) => item };
    for (const attempt of [
      () => pipe.batcher({ maxItems: 1 })(SECRET),
      () => pipe.batcher(bySize)(SECRET),
      () => pipe.submit(1, SECRET),
      () => pipe.map(SECRET),
      () => collect(batches([SECRET], bySize)),
    ])
      expect((await failureOf(attempt)).stack).not.toContain('private');
  });
});
