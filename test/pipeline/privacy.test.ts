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

describe.each([
  [100, 1],
  [1 << 20, 1],
  [1 << 20, 2],
])('behind a batcher, an input of %i elements in %i slots starts as zeros after', (length, slots) => {
  const input = { x: [Uint8Array, length], items: ragged(Int16Array, { elements: length, items: 2 }) };
  const scribble = ({ input }) => {
    input.x.fill(7);
    input.items.append(length).fill(7);
  };
  const far = ({ input }) => input.x.fill(7, -1);

  test.each([
    ['a full batch', 'call', scribble, (slot) => slot.publish()],
    [
      'a batch that wrote more than it published',
      'call',
      scribble,
      (slot) => slot.publish({ x: 1 }, slot.input.items.pop()),
    ],
    ['a batch that wrote only its last element', 'call', far, (slot) => slot.publish()],
    ['a batch that wrote far beyond what it published', 'call', far, (slot) => slot.publish({ x: 1 })],
    ['a batch that failed', 'call', far, (slot) => slot.fail('no')],
    ['a batch that was skipped', 'call', far, (slot) => slot.skip()],
    ['a submit()', 'submit', far, (slot) => slot.publish({ x: 1 })],
  ])('%s', async (_, how, write, end) => {
    const isClean = ({ x, items }) => !x.some(Boolean) && !items.append(length).some(Boolean);
    const found = [];
    const fill = (slot) => {
      if (slot.task[0] === 'look') return slot.publish({ x: 1 }, found.push(isClean(slot.input)));
      write(slot);
      end(slot);
    };
    const pipe = await open({ slots, maxQueued: 0 }, jobOf(input, fill));
    const call = pipe.batcher({ maxItems: 4 });
    await call('look');
    await (how === 'call' ? call('write') : pipe.submit(['write'])).catch(() => {});
    for (let i = 0; i < 4; i++) await call('look');
    expect(found).toEqual(Array(5).fill(true));
  });
});
