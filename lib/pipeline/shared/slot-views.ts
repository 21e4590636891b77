// One thread's view of everything that a pipeline shares: the ring, the headers and the slots' data.

import { type View, viewOn } from '../../device/elements.ts';
import { withFastSet } from '../../device/fast-set.ts';
import { withNumberSet } from '../../device/halves.ts';
import { Headers } from '../../ring/headers.ts';
import type { RingMemory } from '../../ring/layout.ts';
import { Ring } from '../../ring/ring.ts';
import { type DirectionPlan, type Field, type Plan, toField } from './field-layout.ts';
import { HostItems, OpenItems } from './ragged.ts';

/** Float64s that each consumer keeps: the time in its three legs, the chunks that those cover, and padding. */
export const LEG_TOTALS = 16;
/** Among them: the chunks that it has enqueued, and how many of those graphs replayed. */
export const ENQUEUED_TOTAL = 4;
export const REPLAYED_TOTAL = 5;

/** Neighbouring slots in one page-locked buffer. */
export interface SlotBuffer {
  readonly buffer: SharedArrayBuffer;
  readonly byteOffset: number;
  readonly slots: number;
}

/** What the application sends to every worker. */
export interface SharedMemory {
  readonly ring: RingMemory;
  readonly plan: Plan;
  readonly input: readonly SlotBuffer[];
  readonly output: readonly SlotBuffer[];
  /** Float64 totals that each consumer keeps for stats(). */
  readonly legs: SharedArrayBuffer;
}

export type NamedViews = Readonly<Record<string, View>>;
export type NamedInputs = Readonly<Record<string, View | HostItems>>;

/** The slots' memory in one direction. */
export class Direction {
  readonly fields: readonly Field[];
  /** The fields as they are copied, in the order of their addresses: a ragged one is two. */
  readonly parts: readonly Field[];
  readonly slotBytes: number;
  /** Each slot's bytes. */
  readonly slots: Uint8Array[] = [];
  readonly #headers: Headers;
  readonly #views: NamedViews[] = [];
  readonly #ragged: readonly Field[];

  constructor(plan: DirectionPlan, buffers: readonly SlotBuffer[], headers: Headers) {
    this.fields = plan.fields.map(toField);
    this.parts = this.fields.flatMap((field) => (field.offsets ? [field.offsets, field] : field));
    this.#ragged = this.fields.filter(({ offsets }) => offsets);
    this.slotBytes = plan.slotBytes;
    this.#headers = headers;
    for (const { buffer, byteOffset, slots } of buffers) {
      for (let i = 0; i < slots; i++)
        this.slots.push(new Uint8Array(buffer, byteOffset + i * plan.slotBytes, plan.slotBytes));
    }
  }

  get hasRagged(): boolean {
    return this.#ragged.length > 0;
  }

  /** The slot's fields at full length. Made once. */
  views(slot: number): NamedViews {
    this.#views[slot] ??= Object.freeze(
      Object.fromEntries(
        this.fields.map(({ name, type, half, offset, length }) => {
          const { buffer, byteOffset } = this.slots[slot];
          const view = withFastSet(viewOn(type, buffer, byteOffset + offset, length));
          return [name, half ? withNumberSet(view as Uint16Array, half) : view];
        }),
      ),
    );
    return this.#views[slot];
  }

  length(slot: number, field: Field): number {
    return this.#headers.length(slot, field.id, field.length);
  }

  /** What a model wrote straight into an output field. Both numbers are 0 if none did. */
  written(slot: number, field: Field): { length: number; rows: number } {
    const id = field.writtenId as number;
    return { length: this.#headers.length(slot, id, field.length), rows: this.#headers.length(slot, id + 1, Infinity) };
  }

  setWritten(slot: number, field: Field, length: number, rows: number): void {
    this.#headers.setLength(slot, field.writtenId as number, length);
    this.#headers.setLength(slot, (field.writtenId as number) + 1, rows);
  }

  /** The bytes that the slot's header counts. */
  usedBytes(slot: number): number {
    let bytes = 0;
    for (const field of this.parts) bytes += this.length(slot, field) * field.elementBytes;
    return bytes;
  }

  /** The slot's fields, cut to the lengths in its header. */
  cut(slot: number): NamedViews {
    const whole = this.views(slot);
    let views = whole;
    for (const field of this.fields) {
      const length = this.length(slot, field);
      if (length !== field.length) views = { ...views, [field.name]: whole[field.name].subarray(0, length) };
    }
    return views;
  }

  /** The slot's fields to fill, with the ragged ones empty. */
  opened(slot: number, checkOpen: () => void): NamedInputs {
    let inputs: NamedInputs = this.views(slot);
    for (const field of this.#ragged) {
      const items = new OpenItems(field, inputs[field.name] as View, this.#offsets(slot, field), checkOpen);
      inputs = Object.freeze({ ...inputs, [field.name]: items });
    }
    return inputs;
  }

  /** The slot's fields as they were published. */
  published(slot: number): NamedInputs {
    let inputs: NamedInputs = this.cut(slot);
    for (const field of this.#ragged) inputs = { ...inputs, [field.name]: this.items(slot, field) };
    return inputs;
  }

  /** A ragged field as it was published. */
  items(slot: number, field: Field): HostItems {
    const count = this.length(slot, field.offsets as Field) - 1;
    return new HostItems(this.views(slot)[field.name], this.#offsets(slot, field), count);
  }

  #offsets(slot: number, field: Field): Int32Array {
    const { buffer, byteOffset } = this.slots[slot];
    const { offset, length } = field.offsets as Field;
    return new Int32Array(buffer, byteOffset + offset, length);
  }
}

export class SlotViews {
  readonly ring: Ring;
  readonly headers: Headers;
  readonly input: Direction;
  readonly output: Direction;
  readonly legs: Float64Array;

  constructor(memory: SharedMemory) {
    this.ring = new Ring(memory.ring);
    this.headers = new Headers(memory.ring);
    this.input = new Direction(memory.plan.input, memory.input, this.headers);
    this.output = new Direction(memory.plan.output, memory.output, this.headers);
    this.legs = new Float64Array(memory.legs);
  }
}
