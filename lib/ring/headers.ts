// What travels with a slot beside its data. Only the slot's present owner may use its header; the changes of state
// in ring.ts order these plain reads and writes.
import { Offsets, type RingMemory, type SlotNumber, SlotWord, TEXT_BYTES } from './layout.ts';
import { corrupt } from './ring.ts';

/**
 * How a chunk ended. All but `ok` are tombstones: they keep the order moving and reach no job.
 * A model has `refused` a run that the chunk's output depends on.
 */
export const Outcome = { ok: 0, skipped: 1, failed: 2, withdrawn: 3, abandoned: 4, refused: 5 } as const;

/** Where a slot's task is, and after publishing, its meta value. What no header can hold stays with the application. */
export const ValueKind = { noTask: 0, undefined: 1, number: 2, text: 3, withApplication: 4, inScratch: 5 } as const;

type WordName = Exclude<keyof typeof SlotWord, 'state' | 'lengths'>;
type Place<T extends string> = (typeof SlotWord & typeof SlotNumber)[T & (WordName | keyof typeof SlotNumber)];

export class Headers {
  readonly #words: Int32Array;
  readonly #lengths: Uint32Array;
  readonly #numbers: Float64Array;
  readonly #text: Buffer;
  readonly #at: Offsets;

  constructor(memory: RingMemory) {
    this.#words = new Int32Array(memory.control);
    this.#lengths = new Uint32Array(memory.control);
    this.#numbers = new Float64Array(memory.control);
    this.#text = Buffer.from(memory.text);
    this.#at = new Offsets(memory);
  }

  word(slot: number, which: Place<WordName>): number {
    return this.#words[this.#at.slot(slot) + which];
  }

  setWord(slot: number, which: Place<WordName>, value: number): void {
    this.#words[this.#at.slot(slot) + which] = value;
  }

  number(slot: number, which: Place<keyof typeof SlotNumber>): number {
    return this.#numbers[(this.#at.slot(slot) >> 1) + which];
  }

  setNumber(slot: number, which: Place<keyof typeof SlotNumber>, value: number): void {
    this.#numbers[(this.#at.slot(slot) >> 1) + which] = value;
  }

  length(slot: number, field: number, capacity: number): number {
    const length = this.#lengths[this.#at.slot(slot) + SlotWord.lengths + field];
    if (length > capacity) throw corrupt();
    return length;
  }

  setLength(slot: number, field: number, length: number): void {
    this.#lengths[this.#at.slot(slot) + SlotWord.lengths + field] = length;
  }

  text(slot: number): string {
    const bytes = this.word(slot, SlotWord.textBytes);
    if (bytes <= 0 || bytes > TEXT_BYTES) throw corrupt();
    return this.#text.toString('utf8', slot * TEXT_BYTES, slot * TEXT_BYTES + bytes);
  }

  /** False, with nothing changed, if the text is too long. */
  setText(slot: number, text: string): boolean {
    if (text.length > TEXT_BYTES || (text.length * 3 > TEXT_BYTES && Buffer.byteLength(text) > TEXT_BYTES))
      return false;
    this.setWord(slot, SlotWord.textBytes, this.#text.write(text, slot * TEXT_BYTES, TEXT_BYTES));
    return true;
  }
}
