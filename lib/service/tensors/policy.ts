// Which calls share a run, and how large it is. For the application's thread.
import { addon } from '../../device/addon/load.ts';
import { bytesOf, type View } from '../../device/elements.ts';
import { MIN_FAST_BYTES } from '../../device/fast-set.ts';
import { lengthOf } from '../../models/tensors.ts';
import type { Block, CallMemory } from '../core/call-memory.ts';
import type { Item, Parts, Policy } from '../core/types.ts';
import { type Copy, copyBox } from './boxes.ts';
import { inputChecker } from './inputs.ts';
import {
  batchAxisOf,
  bytesIn,
  fill,
  type Given,
  type HostTensor,
  hostTypeOf,
  type Pad,
  type Plan,
  type Result,
  type Shape,
  type Task,
  type Template,
  textOf,
} from './plan.ts';
import { outputOf } from './transfer.ts';

type Outputs = Record<string, HostTensor>;

/** A device has work enough with one run going and one behind it. More would only make the batches smaller. */
const PARTIAL_RUNS = 2;
/** A run leaves its newest rows for the next one in place of padding, unless that is more than this share of them. */
const MAX_LEFT_SHARE = 1 / 3;

/** A call, or some of its rows. */
interface Rows extends Item {
  /** Its rows, and its size in each padded dimension. */
  readonly sizes: readonly number[];
  /** Of the whole call. */
  readonly shapes: readonly (Shape | undefined)[];
  /** Whether it must run by itself, with no padding rows. */
  readonly isAlone: boolean;
  readonly firstRow: number;
  /** The caller's arrays, until they have been copied into `block`. */
  given: Given | undefined;
  block: Block | undefined;
}

const copyPastCache: Copy = (to, at, from) =>
  from.length < MIN_FAST_BYTES ? to.set(from, at) : addon().fillSlot(to.subarray(at), from);

const nextSize = (sizes: readonly number[], size: number): number => sizes.find((it) => it >= size) ?? size;

export class TensorPolicy implements Policy<Rows, Task, Result, Outputs> {
  readonly mapAhead: number;
  readonly #plan: Plan;
  readonly #pads: readonly Pad[];
  readonly #devices: number;
  readonly #check: (given: unknown) => Given;

  constructor(plan: Plan, pads: readonly Pad[], devices: number) {
    this.#plan = plan;
    this.#pads = pads;
    this.#devices = devices;
    this.#check = inputChecker(plan.inputs);
    const mostRows = plan.batching.dimension === null ? 1 : Math.max(plan.otherRows, ...plan.measuredRows.values());
    // Each padded size gathers a batch of its own, and answers that are done wait for the slowest one.
    this.mapAhead = mostRows * (4 * devices + pads.reduce((buckets, { sizes }) => buckets * sizes.length, 1));
  }

  admit(input: unknown): Rows | Parts<Rows, Outputs> {
    const { inputs, batching } = this.#plan;
    const given = this.#check(input);
    const sizes: number[] = new Array(1 + this.#pads.length).fill(-1);
    let isAlone = batching.dimension === null;
    let group = '';
    let bytes = 0;
    for (let at = 0; at < inputs.length; at++) {
      const tensor = given[at];
      if (!tensor) continue;
      const { roles, shape: declared, isOptional } = inputs[at];
      bytes += tensor.data.byteLength;
      // The trial left optional inputs out, so nothing shows whether an open dimension of theirs is the batch.
      isAlone ||= isOptional && declared.some((size) => typeof size !== 'number');
      for (let axis = 0; axis < tensor.shape.length; axis++) {
        const [size, role = -1] = [tensor.shape[axis], roles[axis]];
        if (role === 0) isAlone ||= size === 0 || (sizes[0] >= 0 && sizes[0] !== size);
        if (role >= 0) sizes[role] = size;
        if (role > 0) group += `${nextSize(this.#pads[role - 1].sizes, size)},`;
        else if (role < 0 && typeof declared[axis] !== 'number') group += `${size},`;
      }
      if (!isAlone && !roles.includes(0)) group += `${at}[${tensor.shape}]${textOf(tensor.data)};`;
    }
    // Rows with nothing in them can be too many to split.
    isAlone ||= bytes === 0;
    if (isAlone) sizes[0] = 1;
    const shapes = given.map((tensor) => tensor?.shape);
    const cost = sizes[0];
    // The group of a call that must run alone is its own.
    const whole = {
      bytes,
      cost,
      group: isAlone ? sizes : group,
      sizes,
      shapes,
      isAlone,
      firstRow: 0,
      given,
      block: undefined,
    };
    return cost > 1 && cost > this.#mostRows(whole) ? this.#split(whole) : whole;
  }

  keep(item: Rows, memory: CallMemory): void {
    item.block = memory.allocate(item.bytes);
    const { bytes } = item.block;
    const { inputs } = this.#plan;
    for (let at = 0, offset = 0; at < inputs.length; at++) {
      const tensor = item.given?.[at];
      if (!tensor?.data.length) continue;
      const axis = item.isAlone ? -1 : batchAxisOf(inputs[at]);
      if (axis < 0 || tensor.shape[axis] === item.cost) {
        copyPastCache(bytes, offset, bytesOf(tensor.data));
        offset += tensor.data.byteLength;
        continue;
      }
      const shape = tensor.shape.with(axis, item.cost);
      const place = { axis, start: item.firstRow, elementBytes: inputs[at].elementBytes };
      const whole = { bytes: bytesOf(tensor.data), offset: 0, shape: tensor.shape };
      copyBox('out', { bytes, offset, shape }, whole, place, copyPastCache);
      offset += bytesIn(inputs[at], shape);
    }
    item.given = undefined;
  }

  release(item: Rows): void {
    item.block?.free();
    item.block = undefined;
  }

  budget(first: Rows, waitingRows: number, _freeLanes: number, running: number): number {
    const most = this.#mostRows(first);
    if (waitingRows >= most || running < this.#devices) return most;
    if (running >= PARTIAL_RUNS * this.#devices) return 0;
    const unpadded = this.#plan.rowSizes.findLast((size) => size <= waitingRows) ?? 0;
    return unpadded >= waitingRows * (1 - MAX_LEFT_SHARE) ? unpadded : most;
  }

  task(items: Rows[]): Task {
    const [first] = items;
    const rows = items.reduce((sum, { cost }) => sum + cost, 0);
    const paddedRows = first.isAlone ? 1 : Math.min(nextSize(this.#plan.rowSizes, rows), this.#mostRows(first));
    return {
      templates: this.#templates(first),
      padded: this.#padded(first, paddedRows),
      sizes: items.map(({ sizes }) => sizes),
      data: items.map(({ block }) => (block as Block).bytes),
    };
  }

  answer(result: Result, index: number, item: Rows): Outputs {
    const { outputs } = this.#plan;
    const answer: Outputs = {};
    for (let at = 0; at < outputs.length; at++)
      answer[outputs[at].name] = { data: outputOf(result, index, at), shape: fill(result.templates[at], item.sizes) };
    return answer;
  }

  measure({ sizes, padded }: Task): { rows: number; used: number; padded: number } {
    const rows = sizes.reduce((sum, [each]) => sum + each, 0);
    return { rows, used: sizes.reduce((sum, each) => sum + lengthOf(each), 0), padded: lengthOf(padded) };
  }

  #templates({ shapes, isAlone }: Rows): (Template | null)[] {
    const lowest = isAlone ? 1 : 0;
    return this.#plan.inputs.map(
      ({ roles }, at) => shapes[at]?.map((size, axis) => (roles[axis] >= lowest ? -1 - roles[axis] : size)) ?? null,
    );
  }

  #padded({ sizes }: Rows, rows: number): number[] {
    return sizes.map((size, role) => (role === 0 ? rows : nextSize(this.#pads[role - 1].sizes, size)));
  }

  #mostRows(item: Rows): number {
    if (item.isAlone) return 1;
    const { inputs, measuredRows, otherRows, otherBytes, rowSizes } = this.#plan;
    const padded = this.#padded(item, 1);
    const rowBytes = this.#templates(item).reduce(
      (sum, it, at) => sum + bytesIn(inputs[at], it && fill(it, padded)),
      0,
    );
    const fitting = Math.floor(otherBytes / rowBytes);
    const other = fitting >= otherRows ? otherRows : (rowSizes.findLast((size) => size <= fitting) ?? 1);
    return measuredRows.get(rowBytes) ?? other;
  }

  #split(whole: Rows): Parts<Rows, Outputs> {
    const most = this.#mostRows(whole);
    const parts = Array.from({ length: Math.ceil(whole.cost / most) }, (_, at) => {
      const firstRow = at * most;
      const sizes = whole.sizes.with(0, Math.min(most, whole.cost - firstRow));
      const shapes = this.#templates(whole).map((it) => it && fill(it, sizes));
      const bytes = this.#plan.inputs.reduce((sum, port, input) => sum + bytesIn(port, shapes[input]), 0);
      return { ...whole, bytes, cost: sizes[0], sizes, firstRow };
    });
    const rows = whole.cost;
    whole.given = undefined;
    return { parts, join: (answers) => this.#join(answers, rows, most) };
  }

  #join(answers: Outputs[], rows: number, rowsInPart: number): Outputs {
    const joined: Outputs = {};
    for (const port of this.#plan.outputs) {
      const axis = batchAxisOf(port);
      const shape = answers[0][port.name].shape.with(axis, rows);
      const data = new (hostTypeOf(port))(lengthOf(shape)) as View;
      for (const [at, { [port.name]: part }] of answers.entries()) {
        const place = { axis, start: at * rowsInPart, elementBytes: port.elementBytes };
        copyBox(
          'in',
          { bytes: bytesOf(part.data), offset: 0, shape: part.shape },
          { bytes: bytesOf(data), offset: 0, shape },
          place,
        );
      }
      joined[port.name] = { data, shape };
    }
    return joined;
  }
}
