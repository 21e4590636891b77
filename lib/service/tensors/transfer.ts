// Joins a task's calls into one run's inputs, and cuts its outputs into their answers.
import { turn } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { bytesOf, type View, viewOn } from '../../device/elements.ts';
import { lengthOf } from '../../models/tensors.ts';
import { isTurnDue } from '../core/pacer.ts';
import { type Box, type Copy, copyBox, copyNow } from './boxes.ts';
import { bytesIn, fill, hostTypeOf, type Port, type Result, ROWS, type Task, type Template } from './plan.ts';

/** Copying this much at once would hold up the event loop. */
const LARGE_BYTES = 1 << 20;
/** So would this many calls, however small. */
const MANY_CALLS = 64;
/** Handing a piece to another thread takes about as long as copying this much. */
const LARGE_PIECE_BYTES = 64 << 10;

/** Calls `step` for each index. If there is much to do, other threads and later turns of the event loop share the work. */
function inSteps(
  count: number,
  totalBytes: number,
  step: (index: number, copy: Copy) => void,
): Promise<void> | undefined {
  if (totalBytes >= LARGE_BYTES || count >= MANY_CALLS) return inTurns(count, step);
  for (let index = 0; index < count; index++) step(index, copyNow);
  return undefined;
}

async function inTurns(count: number, step: (index: number, copy: Copy) => void): Promise<void> {
  const copies: Promise<void>[] = [];
  const copy: Copy = (to, at, from) => {
    if (from.length < LARGE_PIECE_BYTES) to.set(from, at);
    else copies.push(addon().copyOnHost([to.subarray(at, at + from.length), from]));
  };
  try {
    for (let index = 0; index < count; index++) {
      step(index, copy);
      if (isTurnDue()) await turn();
    }
  } finally {
    await Promise.allSettled(copies);
  }
  await Promise.all(copies);
}

const bytesInAll = (ports: readonly Port[], boxes: readonly (Box | null)[]): number =>
  ports.reduce((sum, port, at) => sum + bytesIn(port, boxes[at]?.shape), 0);

/** The elements in a row, if each call's rows are one piece of the run's tensor. Otherwise 0. */
function rowLengthOf(template: Template | null): number {
  const rest = template?.[0] === ROWS ? template.slice(1) : undefined;
  return rest?.every((size) => size >= 0) ? lengthOf(rest) : 0;
}

/** Rows of zeros could fail a valid run, as divisors do. So the padding rows are copies of the task's first. */
export function joinInputs(
  ports: readonly Port[],
  task: Task,
  boxes: readonly (Box | null)[],
): Promise<void> | undefined {
  const { templates, padded, sizes, data } = task;
  for (const [at, box] of boxes.entries()) {
    const isPadded = templates[at]?.some((size) => size < ROWS);
    if (box && isPadded) box.bytes.fill(0, box.offset, box.offset + bytesIn(ports[at], box.shape));
  }
  const paddingRows = sizes.reduce((left, each) => left - each[0], padded[0]);
  const rowLengths = templates.map(rowLengthOf);
  let start = 0;
  return inSteps(data.length + paddingRows, bytesInAll(ports, boxes), (index, copy) => {
    const call = index < data.length ? index : 0;
    for (let at = 0, offset = 0; at < ports.length; at++) {
      const [template, box] = [templates[at], boxes[at]];
      if (!template || !box) continue;
      const { elementBytes } = ports[at];
      // The usual case makes few objects, since collecting them is what stalls the event loop longest.
      if (rowLengths[at] > 0 && index === call) {
        const rowBytes = rowLengths[at] * elementBytes;
        const end = offset + sizes[call][0] * rowBytes;
        const rows = end - offset === data[call].length ? data[call] : data[call].subarray(offset, end);
        copy(box.bytes, box.offset + start * rowBytes, rows);
        offset = end;
        continue;
      }
      const axis = template.indexOf(ROWS);
      let inner: Box = { bytes: data[call], offset, shape: fill(template, sizes[call]) };
      offset += bytesIn(ports[at], inner.shape);
      if (axis < 0 && index > 0) continue;
      if (index !== call && sizes[0][0] > 1) inner = firstRowOf(inner, axis, elementBytes);
      copyBox('in', inner, box, { axis, start, elementBytes }, copy);
    }
    start += index === call ? sizes[call][0] : 1;
  });
}

function firstRowOf(box: Box, axis: number, elementBytes: number): Box {
  const shape = box.shape.with(axis, 1);
  if (axis === 0) return { ...box, shape };
  const row = { bytes: new Uint8Array(lengthOf(shape) * elementBytes), offset: 0, shape };
  copyBox('out', row, box, { axis, start: 0, elementBytes });
  return row;
}

/** Copies the outputs. Where it can, it leaves them whole: a few arrays reach a parent sooner than one for each call. */
export function resultOf(
  ports: readonly Port[],
  task: Task,
  templates: readonly Template[],
  boxes: readonly Box[],
): Result | Promise<Result> {
  const rowLengths = templates.map(rowLengthOf);
  if (task.sizes.length === 1 || rowLengths.includes(0) || bytesInAll(ports, boxes) >= LARGE_BYTES) {
    const result = { templates, data: [] };
    return cutOutputs(ports, task, templates, boxes, result.data)?.then(() => result) ?? result;
  }
  const starts = [0];
  for (const [rows] of task.sizes) starts.push(starts[starts.length - 1] + rows);
  const data = boxes.map(({ bytes, offset }, at) => {
    const length = starts[task.sizes.length] * rowLengths[at];
    return viewOn(hostTypeOf(ports[at]), bytes.buffer, bytes.byteOffset + offset, length).slice();
  });
  return { templates, data, starts };
}

/** One output of one call, in a buffer of its own. */
export function outputOf({ templates, data, starts }: Result, call: number, output: number): View {
  if (!starts) return data[call * templates.length + output];
  const rowLength = data[output].length / starts[starts.length - 1];
  return data[output].slice(starts[call] * rowLength, starts[call + 1] * rowLength);
}

/** Adds each call's outputs to `answers`, each in a buffer of its own. */
function cutOutputs(
  ports: readonly Port[],
  { sizes }: Task,
  templates: readonly Template[],
  boxes: readonly Box[],
  answers: View[],
): Promise<void> | undefined {
  const types = ports.map(hostTypeOf);
  let start = 0;
  return inSteps(sizes.length, bytesInAll(ports, boxes), (call, copy) => {
    for (let at = 0; at < ports.length; at++) {
      const { elementBytes } = ports[at];
      const shape = fill(templates[at], sizes[call]);
      const length = lengthOf(shape);
      // Zeroing a large one first would take as long as the copy.
      const isLarge = length * elementBytes >= LARGE_PIECE_BYTES;
      const buffer = isLarge
        ? Buffer.allocUnsafeSlow(length * elementBytes).buffer
        : new ArrayBuffer(length * elementBytes);
      const answer = viewOn(types[at], buffer, 0, length);
      const place = { axis: templates[at].indexOf(ROWS), start, elementBytes };
      copyBox('out', { bytes: bytesOf(answer), offset: 0, shape }, boxes[at], place, copy);
      answers.push(answer);
    }
    start += sizes[call][0];
  });
}
