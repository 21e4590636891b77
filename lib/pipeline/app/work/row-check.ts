// Notices a maxItems that does not match a job whose kernels' output is not trimmed. For the application's thread.
//
// If the items took 3 of the input's 64 rows, they probably wrote 3 of 64 rows of each output too. That is no proof,
// since an input may have room to spare. So it is never used to cut answers, only to doubt the cut that maxItems gives.
import { bytesOf } from '../../../device/elements.ts';
import type { Field } from '../../shared/field-layout.ts';
import type { SlotViews } from '../../shared/slot-views.ts';

function hasData(bytes: Uint8Array): boolean {
  return bytes.length > 0 && (bytes[0] !== 0 || Buffer.compare(bytes.subarray(1), bytes.subarray(0, -1)) !== 0);
}

export class RowCheck {
  readonly #views: SlotViews;
  readonly #maxItems: number;
  /** The outputs that have shown that their rows are not the input's. */
  readonly #trusted = new Set<Field>();
  #hasWarned = false;

  constructor(views: SlotViews, maxItems: number) {
    this.#views = views;
    this.#maxItems = maxItems;
  }

  /** An error, if the cut by maxItems may give an item another's answer, or only a piece of its own. */
  doubt(slot: number, items: number): RangeError | undefined {
    const { output } = this.#views;
    const counts = this.#inputRows(slot, items);
    if (counts.includes(this.#maxItems)) return undefined;
    for (const field of output.fields) {
      const rows = counts.find((count) => field.length % count === 0);
      if (!rows || this.#trusted.has(field)) continue;
      if (output.length(slot, field) < field.length) this.#trusted.add(field);
      else if (output.written(slot, field).length === 0 && this.#looksLike(slot, field, rows, items))
        return this.#report(field, rows);
    }
    return undefined;
  }

  /** How many such items each input would hold, where its published length tells. */
  #inputRows(slot: number, items: number): number[] {
    const { input } = this.#views;
    return input.fields.flatMap(({ offsets }, i) => {
      const field = offsets ?? input.fields[i];
      const extra = offsets ? 1 : 0;
      const [room, used] = [field.length - extra, input.length(slot, field) - extra];
      if (offsets && used === items) return room;
      // Fewer rows than maxItems tell nothing here, since a producer may pad its batch.
      const rows = room / (used / items);
      return used < room && Number.isInteger(rows) && rows >= this.#maxItems ? rows : [];
    });
  }

  /** Whether the output fits that number of rows, and would then be cut wrongly. */
  #looksLike(slot: number, field: Field, rows: number, items: number): boolean {
    const bytes = bytesOf(this.#views.output.views(slot)[field.name]);
    const [row, part] = [bytes.length / rows, bytes.length / this.#maxItems];
    if (!hasData(bytes.subarray(items * row)))
      return hasData(bytes.subarray(row < part ? row : items * part, items * row));
    this.#trusted.add(field);
    return false;
  }

  #report(field: Field, rows: number): RangeError {
    const message =
      `The job seems to write output.${field.name} in ${rows} rows, but maxItems is ${this.#maxItems}. ` +
      "Set maxItems to the number of items that the job's layout holds, or trim() the output to the items' own parts.";
    if (!this.#hasWarned) process.emitWarning(`pinring: ${message} Until then, such batches run again in halves.`);
    this.#hasWarned = true;
    return new RangeError(message);
  }
}
