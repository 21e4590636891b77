// Reads how a chunk ended from its slot's header, and counts it. For the application's thread.
import { messageOf } from '../../../errors.ts';
import { Outcome } from '../../../ring/headers.ts';
import { SlotNumber, SlotWord } from '../../../ring/layout.ts';
import { corrupt } from '../../../ring/ring.ts';
import { loadError } from '../../shared/errors.ts';
import type { SlotViews } from '../../shared/slot-views.ts';
import type { Counters } from '../stats.ts';
import type { Trace } from '../trace.ts';
import type { WritableSlotRecord } from './slot-record.ts';

/** Gives a record that failed its error. Returns the bytes of its output. */
export function countOutcome(
  { headers, input, output }: SlotViews,
  record: WritableSlotRecord,
  time: number,
  counters: Counters,
  trace: Trace | undefined,
): number {
  const { slot } = record;
  let outputBytes = 0;
  if (record.outcome === Outcome.ok) {
    const claimedAt = headers.number(slot, SlotNumber.claimedAt);
    const publishedAt = headers.number(slot, SlotNumber.publishedAt);
    outputBytes = output.usedBytes(slot);
    counters.count(input.usedBytes(slot), outputBytes, publishedAt - claimedAt, time - publishedAt);
    counters.offeredMs += claimedAt - record.offeredAt;
    trace?.fill(headers.word(slot, SlotWord.producer), record.index, claimedAt, publishedAt);
  } else if (record.outcome === Outcome.failed) {
    const cause = loadError(headers, slot);
    record.error = record.failure('CHUNK_FAILED', `failed: ${messageOf(cause)}`, cause);
  } else if (record.outcome === Outcome.refused) {
    const cause = loadError(headers, slot);
    record.error = record.failure('MODEL_FAILED', `failed: ${messageOf(cause)}`, cause);
  } else if (record.outcome === Outcome.abandoned) {
    const what = 'was lost: its producer disposed of the slot, or left the loop, and went on.';
    record.error = record.failure('PRODUCER_FAILED', `${what} Call skip() or fail(error) on the slot first.`);
  } else if (record.outcome === Outcome.skipped) {
    counters.skipped++;
  } else if (record.outcome !== Outcome.withdrawn) {
    throw corrupt();
  }
  if (record.error) counters.failed++;
  return outputBytes;
}
