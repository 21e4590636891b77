// How much of an output field belongs to each item of a batch. For the application's thread.
import type { Field } from '../../shared/field-layout.ts';
import type { Direction } from '../../shared/slot-views.ts';

/**
 * `maxItems` only says what the application expects. So what a model wrote, or what the job kept with trim(), comes
 * first. It throws if that leaves open whose elements are whose.
 */
export function partLength(output: Direction, slot: number, field: Field, maxItems: number, items: number): number {
  const expected = field.length / maxItems;
  const kept = output.length(slot, field);
  const { length: written, rows } = output.written(slot, field);
  const isTrimmed = kept < field.length;
  const length = isTrimmed ? kept : written;
  if (length === items * expected) return expected;
  if (rows === items) return written / items;
  // The job may have run more rows than it had items, to keep its shapes few.
  if (rows > items && written === rows * expected) return expected;
  if (length === 0 || (items === 1 && length < expected)) return expected;
  if (isTrimmed && length % items !== 0) return expected;
  if (isTrimmed && length < items * expected) return length / items;
  throw new RangeError(
    `output.${field.name} has ${length} elements for ${items} items, but maxItems (${maxItems}) gives each ${expected}. ` +
      "Set maxItems to the number of items that the job's layout holds, and trim() the output to the items' own parts.",
  );
}
