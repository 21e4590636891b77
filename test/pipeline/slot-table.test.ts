// The slot table alone, with no workers: the test takes the producer's and the consumer's steps itself.
import { expect, test } from 'vitest';
import { SlotTable } from '../../lib/pipeline/app/slots/slot-table.ts';
import { heldUp } from '../../lib/pipeline/app/timeouts.ts';
import { planLayout } from '../../lib/pipeline/shared/field-layout.ts';
import { publishSlot } from '../../lib/pipeline/shared/held-slot.ts';
import { SlotViews } from '../../lib/pipeline/shared/slot-views.ts';
import { Outcome } from '../../lib/ring/headers.ts';
import { createRingMemory } from '../../lib/ring/layout.ts';
import { NONE } from '../../lib/ring/ring.ts';

const PRODUCER = 1;

/** A table of two slots, with a waiter that offers the tasks 0, 1, 2... whenever there is room. */
function setUp() {
  const plan = planLayout({ input: { x: [Int32Array, 1] } });
  const views = new SlotViews({
    ring: createRingMemory({ consumers: 1, slots: 2, fields: 1 }),
    plan,
    input: [{ buffer: new SharedArrayBuffer(2 * plan.input.slotBytes), byteOffset: 0, slots: 2 }],
    output: [],
    legs: new SharedArrayBuffer(8),
  });
  const fail = (error) => {
    throw error;
  };
  const table = new SlotTable(views, true, { fail, isStopping: false }, { waiters: 1 });
  const [offered, done] = [[], []];
  const recipient = { lease: true, isOwed: true, finished: (record) => done.push(record) };
  table.waiters.add({
    advance() {
      while (table.hasRoom) offered.push(table.offer(offered.length, recipient));
    },
  });
  table.advance();
  const cursor = { consumer: 0, ordered: true, seen: 0, passed: [], revoked: false };
  const consume = () => {
    for (let slot = views.ring.take(cursor); slot !== NONE; slot = views.ring.take(cursor)) views.ring.finish(slot);
    table.collect();
  };
  const produce = () => publishSlot(views, views.ring.claim(PRODUCER), PRODUCER, Outcome.ok);
  return { table, ring: views.ring, offered, done, produce, consume };
}

test.each([
  ['taking its result', (table, record) => table.takeResult(record, false)],
  ['cancelling it', (table, record) => table.cancel(record)],
  ['releasing its lease', (table, record) => table.takeResult(record, true).release()],
])('waiting work gets a slot after %s', (_, free) => {
  const { table, offered, done, produce, consume } = setUp();
  produce();
  consume();
  expect([done.map(({ task }) => task), offered.length]).toEqual([[0], 2]);
  free(table, done[0]);
  expect(offered.length).toBe(3);
});

test('a revoked slot fails at once, and is used again only when its writer has gone', () => {
  const { table, ring, offered, done, consume } = setUp();
  const [writer, error] = [{}, new Error('lost')];
  ring.claim(PRODUCER);
  expect(table.withProducers()).toEqual([[offered[0], PRODUCER]]);
  expect(table.revoke(offered[0], PRODUCER, error, writer)).toBe(true);
  consume();
  expect(done[0].error).toBe(error);
  table.cancel(done[0]);
  expect([offered.length, done[0].state]).toEqual([2, 'quarantined']);
  table.endQuarantine(writer);
  expect(offered.length).toBe(3);
});

test('slots are held up only while nothing but a waiting owner can free one', () => {
  const { table, ring } = setUp();
  expect(heldUp(table, () => true)).toBeUndefined();
  ring.claim(PRODUCER);
  expect(heldUp(table, () => false)).toBeUndefined();
  expect(heldUp(table, (owner) => owner === PRODUCER)?.length).toBe(2);
});
