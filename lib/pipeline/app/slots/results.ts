// Turns a finished slot into a result. For the application's thread.
import { addon } from '../../../device/addon/load.ts';
import { bytesOf, type View, viewOn } from '../../../device/elements.ts';
import { deserialize } from '../../shared/serialize.ts';
import type { Direction, NamedInputs, NamedViews, SlotViews } from '../../shared/slot-views.ts';
import type { SlotRecord } from './slot-record.ts';

/** Copying this much would hold the event loop for a noticeable time. */
export const LARGE_OUTPUT_BYTES = 1 << 20;

/** Asking for a copy in the background takes the event loop about as long as copying this much. */
const LARGE_PART_BYTES = 32 << 10;

export interface AnyResult {
  index: number;
  task: unknown;
  meta: unknown;
  output?: NamedViews;
  /** What its finisher returned. */
  value?: unknown;
}

export function copyResult(views: SlotViews, record: SlotRecord, meta: unknown): AnyResult {
  const { index, task, slot, returned, output } = record;
  return returned
    ? { index, task, meta, value: deserialize(returned) }
    : { index, task, meta, output: output ?? copyOutput(views, slot) };
}

function copyOutput({ output }: SlotViews, slot: number): NamedViews {
  const copies: Record<string, View> = {};
  const views = output.views(slot);
  for (const field of output.fields) copies[field.name] = views[field.name].slice(0, output.length(slot, field));
  return copies;
}

async function copyLater({ fields }: Direction, views: NamedViews): Promise<NamedViews> {
  const copies: Record<string, View> = {};
  await Promise.all(
    fields.map(({ name, type }) => {
      // Not zeroed first, which would take the event loop as long as the copy.
      const bytes = Buffer.allocUnsafeSlow(views[name].byteLength);
      copies[name] = viewOn(type, bytes.buffer, 0, views[name].length);
      return addon().copyOnHost([bytes, bytesOf(views[name])]);
    }),
  );
  return copies;
}

export async function copyOutputLater({ output }: SlotViews, slot: number): Promise<NamedViews> {
  return copyLater(output, output.cut(slot));
}

/** Copies `count` parts from the start of each field. `lengths` has a part's length for each field. */
export function copyParts(
  output: Direction,
  views: NamedViews,
  lengths: readonly number[],
  count: number,
): NamedViews[] | Promise<NamedViews[]> {
  const partBytes = output.fields.reduce((sum, field, at) => sum + lengths[at] * field.elementBytes, 0);
  const isLarge = partBytes >= LARGE_PART_BYTES && partBytes * count >= LARGE_OUTPUT_BYTES;
  const all: Record<string, View>[] = [];
  for (let i = 0; i < count; i++) all.push({});
  for (const [at, { name }] of output.fields.entries()) {
    const view = views[name];
    for (let i = 0, each = lengths[at]; i < count; i++)
      all[i][name] = isLarge ? view.subarray(i * each, (i + 1) * each) : view.slice(i * each, (i + 1) * each);
  }
  return isLarge ? Promise.all(all.map((part) => copyLater(output, part))) : all;
}

export class LeasedResult implements AnyResult {
  readonly index: number;
  readonly task: unknown;
  readonly meta: unknown;
  readonly output: NamedViews;
  readonly input: NamedInputs;
  declare readonly value?: unknown;
  #free: (() => void) | undefined;

  constructor({ input, output }: SlotViews, record: SlotRecord, meta: unknown, free: () => void) {
    const { index, task, slot, returned } = record;
    this.index = index;
    this.task = task;
    this.meta = meta;
    this.output = output.cut(slot);
    this.input = input.published(slot);
    if (returned) this.value = deserialize(returned);
    this.#free = free;
  }

  // Bound on demand, so that it can be destructured or passed as a callback.
  get release(): () => void {
    return () => this[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    const free = this.#free;
    this.#free = undefined;
    free?.();
  }
}
