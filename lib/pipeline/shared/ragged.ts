// Input fields whose items differ in size. To the ring and the device, each is two flat fields: offsets and values.
import { checkInteger, checkOptions, describe } from '../../check.ts';
import { checkType, type ElementType, typeOfView, type View } from '../../device/elements.ts';
import { MIN_FAST_BYTES } from '../../device/fast-set.ts';
import type { Ragged } from '../job-types.ts';
import type { Field } from './field-layout.ts';

const MAX_OFFSET = 2 ** 31 - 1;
/**
 * A slot's fast set() pays only for large copies. So smaller items gather in a buffer that stays in the processor's
 * cache, and reach the slot together.
 */
const STAGING_BYTES = 128 << 10;
const spareStaging: ArrayBufferLike[] = [];

/**
 * An input field that holds up to `items` items of different sizes, and `elements` elements in all.
 * Only the used part is copied to the device.
 */
export function ragged<T extends ElementType>(type: T, capacity: { elements: number; items: number }): Ragged<T> {
  const { elements, items } = checkOptions('ragged()', capacity, ['elements', 'items']);
  checkType('The type of ragged()', type);
  return Object.freeze({
    kind: 'ragged',
    type,
    elements: checkInteger('elements', elements, 1, MAX_OFFSET),
    items: checkInteger('items', items, 1, MAX_OFFSET),
  });
}

/** A ragged field's items, in the slot's own memory. */
export class HostItems {
  protected readonly allValues: View;
  protected readonly allOffsets: Int32Array;
  protected count: number;

  constructor(values: View, offsets: Int32Array, count: number) {
    this.allValues = values;
    this.allOffsets = offsets;
    this.count = count;
  }

  get length(): number {
    return this.count;
  }

  get values(): View {
    return this.allValues.subarray(0, this.allOffsets[this.count]);
  }

  get offsets(): Int32Array {
    return this.allOffsets.subarray(0, this.count + 1);
  }

  at(index: number): View {
    if (this.count === 0) throw new RangeError('The field has no items.');
    const i = checkInteger('The index of an item', index, -this.count, this.count - 1);
    const at = i < 0 ? i + this.count : i;
    return this.allValues.subarray(this.allOffsets[at], this.allOffsets[at + 1]);
  }

  *[Symbol.iterator](): Iterator<View> {
    for (let i = 0; i < this.count; i++) yield this.at(i);
  }
}

/** The items of a slot that is being filled. */
export class OpenItems extends HostItems {
  readonly #field: Field;
  /** Throws if the slot has ended, after which it may be another's. */
  readonly #checkOpen: () => void;
  /** The last items, which are not in the slot yet, and where they belong there. */
  #staged: View | undefined;
  #stagedStart = 0;

  constructor(field: Field, values: View, offsets: Int32Array, checkOpen: () => void) {
    super(values, offsets, 0);
    offsets[0] = 0;
    this.#field = field;
    this.#checkOpen = checkOpen;
  }

  override get values(): View {
    this.#flush();
    return super.values;
  }

  override at(index: number): View {
    this.#flush();
    return super.at(index);
  }

  push(item: View): boolean {
    const values = this.allValues;
    if (item?.constructor !== values.constructor && !Array.isArray(item) && typeOfView(item) !== typeOfView(values)) {
      const type = values[Symbol.toStringTag];
      throw new TypeError(
        `${this.#field.name}.push() takes a ${type} or an array of its elements, not ${describe(item)}.`,
      );
    }
    const start = this.#room(item.length);
    if (start < 0) return false;
    const end = start + item.length;
    // Numbers for a 16-bit float go straight to the field's own set(), which converts them.
    const isSmall =
      item.length * values.BYTES_PER_ELEMENT < MIN_FAST_BYTES && !(this.#field.half && Array.isArray(item));
    if (this.#staged && (!isSmall || end - this.#stagedStart > this.#staged.length)) this.#flush();
    if (isSmall) (this.#staged ?? this.#stageFrom(start)).set(item as never, start - this.#stagedStart);
    else values.set(item as never, start);
    this.allOffsets[++this.count] = end;
    return true;
  }

  append(length: number): View | null {
    const start = this.#room(checkInteger('The length of an item', length, 0));
    if (start < 0) return null;
    this.#flush();
    this.allOffsets[++this.count] = start + length;
    return this.allValues.subarray(start, start + length);
  }

  pop(): void {
    this.#checkOpen();
    this.#flush();
    if (this.count > 0) this.count--;
  }

  #stageFrom(start: number): View {
    const Type = this.allValues.constructor as new (buffer: ArrayBufferLike) => View;
    this.#stagedStart = start;
    this.#staged = new Type(spareStaging.pop() ?? new ArrayBuffer(STAGING_BYTES));
    return this.#staged;
  }

  #flush(): void {
    const staged = this.#staged;
    if (!staged) return;
    this.#checkOpen();
    this.allValues.set(staged.subarray(0, this.allOffsets[this.count] - this.#stagedStart) as never, this.#stagedStart);
    spareStaging.push(staged.buffer);
    this.#staged = undefined;
  }

  /** Where an item of this length would start, or -1 if it does not fit now. */
  #room(length: number): number {
    this.#checkOpen();
    const capacity = this.allValues.length;
    if (length > capacity) {
      const remedy = 'Raise elements in its ragged(), or split the item.';
      throw new RangeError(
        `An item of ${length} elements can never fit ${this.#field.name}, of ${capacity}. ${remedy}`,
      );
    }
    const start = this.allOffsets[this.count];
    return this.count + 1 < this.allOffsets.length && start + length <= capacity ? start : -1;
  }
}
