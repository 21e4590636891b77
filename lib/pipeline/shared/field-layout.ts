// A job's layout, checked and turned into offsets. A plan is plain data, so that it can go to every worker.
import { checkInteger, checkOptions, describe, isObject, show } from '../../check.ts';
import { checkType, type ElementType, MAX_BUFFER_BYTES, typeNamed } from '../../device/elements.ts';
import { bfloat16, float16, type HalfType } from '../../device/halves.ts';

const MAX_FIELDS = 64;
/** Every field starts at a multiple of this, on the host and on the device. */
const FIELD_ALIGNMENT = 256;
export const PAGE_BYTES = 4096;
const MAX_SLOT_BYTES = MAX_BUFFER_BYTES - PAGE_BYTES;

interface FieldPlan {
  readonly name: string;
  readonly typeName: string;
  readonly length: number;
  readonly offset: number;
  /** Its place among the lengths in a slot's header. */
  readonly id: number;
  /** For an output, the place of two more lengths: how many elements a model wrote into it, and in how many rows. */
  readonly writtenId?: number;
  /** A ragged field's offsets. The field itself holds its values. */
  readonly offsets?: FieldPlan;
}

/** One direction of a slot. */
export interface DirectionPlan {
  readonly fields: readonly FieldPlan[];
  readonly slotBytes: number;
  /** How many lengths a slot's header holds for it. */
  readonly lengths: number;
}

export interface Plan {
  readonly input: DirectionPlan;
  readonly output: DirectionPlan;
}

export interface Field extends FieldPlan {
  readonly type: ElementType;
  readonly elementBytes: number;
  /** Set if the field's typed array holds the bits of 16-bit floats. */
  readonly half: HalfType | undefined;
  readonly offsets?: Field;
}

function planDirection(direction: string, given: unknown, firstId: number): DirectionPlan {
  if (!isObject(given)) {
    throw new TypeError(
      `layout.${direction} must be an object such as { bytes: [Uint8Array, 1024] }, not ${show(given)}.`,
    );
  }
  let slotBytes = 0;
  let id = firstId;
  const place = (name: string, givenType: unknown, givenLength: unknown): FieldPlan => {
    const path = `layout.${direction}.${name}`;
    const type = checkType(`The type of ${path}`, givenType);
    const length = checkInteger(`The length of ${path}`, givenLength, 1);
    const offset = slotBytes;
    slotBytes += Math.ceil((length * type.BYTES_PER_ELEMENT) / FIELD_ALIGNMENT) * FIELD_ALIGNMENT;
    if (slotBytes > MAX_SLOT_BYTES) {
      throw new RangeError(
        `With ${path} a slot has ${slotBytes} bytes; the limit is ${MAX_SLOT_BYTES}. Use smaller chunks.`,
      );
    }
    return { name, typeName: type.name, length, offset, id: id++ };
  };
  const fields = Object.entries(given).map(([name, field]): FieldPlan => {
    const path = `layout.${direction}.${name}`;
    if (name === '__proto__') throw new TypeError(`${path} is not a name that a field can have.`);
    if (Array.isArray(field) && field.length === 2) {
      const plan = place(name, field[0], field[1]);
      if (direction === 'input') return plan;
      id += 2;
      return { ...plan, writtenId: plan.id + 1 };
    }
    if (!isObject(field) || field.kind !== 'ragged')
      throw new TypeError(`${path} must be [Type, length], not ${show(field)}.`);
    if (direction === 'output')
      throw new TypeError(`${path} cannot be ragged. Use flat fields for its values and offsets, and trim() them.`);
    // The offsets come first, so that one copy can take the used part of both.
    const offsets = place(name, Int32Array, (field.items as number) + 1);
    return { ...place(name, field.type, field.elements), offsets };
  });
  if (fields.length > MAX_FIELDS)
    throw new RangeError(`layout.${direction} has ${fields.length} fields; the limit is ${MAX_FIELDS}.`);
  return { fields, slotBytes, lengths: id - firstId };
}

export function planLayout(layout: unknown): Plan {
  if (!isObject(layout)) {
    throw new TypeError(
      `A job must export a layout, { input, output? } or a function that gives one, not ${show(layout)}.`,
    );
  }
  checkOptions('layout', layout, ['input', 'output']);
  const input = planDirection('input', layout.input, 0);
  if (input.fields.length === 0) throw new TypeError('layout.input has no fields. Give it at least one.');
  return { input, output: planDirection('output', layout.output ?? {}, input.lengths) };
}

export function toField(plan: FieldPlan): Field {
  const type = typeNamed(plan.typeName) as ElementType;
  const half = [float16, bfloat16].find((it) => it === type);
  return { ...plan, type, half, elementBytes: type.BYTES_PER_ELEMENT, offsets: plan.offsets && toField(plan.offsets) };
}

/** Refuses anything but an object whose keys name some of the fields. */
export function checkLengths(method: string, lengths: unknown, fields: readonly Field[]): Record<string, unknown> {
  if (!isObject(lengths)) {
    throw new TypeError(
      `${method} takes lengths such as { ${fields[0]?.name ?? 'name'}: 1 }, not ${describe(lengths)}.`,
    );
  }
  for (const key in lengths) {
    let known = false;
    for (const { name } of fields) known ||= name === key;
    if (!known)
      throw new TypeError(`${method} has no field ${show(key)}. It has: ${fields.map(({ name }) => name).join(', ')}.`);
  }
  return lengths;
}

export function checkLength(method: string, field: Field, length: unknown): number {
  const fits = typeof length === 'number' && length >>> 0 === length && length <= field.length;
  return fits ? length : checkInteger(`The length of ${field.name} in ${method}`, length, 0, field.length);
}
