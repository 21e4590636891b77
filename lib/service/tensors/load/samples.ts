// Made-up inputs for trials and for warming up.
import { bytesOf, infoOf, type View } from '../../../device/elements.ts';
import { lengthOf } from '../../../models/tensors.ts';
import { copyBox } from '../boxes.ts';
import { batchAxisOf, type Given, type HostTensor, hostTypeOf, type Port, type Shape, typeOf } from '../plan.ts';

/** An element, from a random number between 0 and 1. Integers stay 0 or 1: most are indices, which a GPU may not check. */
export type Values = Record<'float' | 'integer', (random: number) => number>;

export const MILD: Values = { float: (random) => 2 * random - 1, integer: (random) => Number(random > 0.25) };
export const same = (value: number): Values => ({ float: () => value, integer: () => value });
/** Whatever a model takes from other rows, one of these changes it. */
export const NEIGHBOURS: Values[] = [
  MILD,
  same(0),
  { float: (random) => 1000 * random, integer: () => 1 },
  { float: (random) => -1000 * random, integer: (random) => Number(random > 0.5) },
  { float: () => Number.NaN, integer: (random) => Number(random > 0.75) },
];
/** For a model that divides by its inputs. */
export const neverZero = ({ float, integer }: Values): Values => ({
  float: (random) => 1 + (Math.abs(float(random)) || 0),
  integer: (random) => 1 + Math.abs(integer(random)),
});

let seed = 1;

function random(): number {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return seed / 2 ** 32;
}

const blank = (port: Port, shape: Shape): HostTensor => ({
  data: new (hostTypeOf(port))(lengthOf(shape)) as View,
  shape,
});
const boxOf = ({ data, shape }: HostTensor) => ({ bytes: bytesOf(data), offset: 0, shape });

export function madeUp(port: Port, shape: Shape, values: Values): HostTensor {
  const tensor = blank(port, shape);
  const { kind, half, bytes } = infoOf(typeOf(port));
  const next = (): number | bigint => {
    if (kind === 'float') return half ? half.toBits(values.float(random())) : values.float(random());
    const value = values.integer(random());
    return port.onnxType === 'bool' ? Math.min(value, 1) : bytes === 8 ? BigInt(value) : value;
  };
  for (let at = 0; at < tensor.data.length; at++) tensor.data[at] = next();
  return tensor;
}

/** The part of this shape that begins at `start` on the batch axis. */
export function partOf(port: Port, tensor: HostTensor, shape: Shape, start = 0): HostTensor {
  const part = blank(port, shape);
  copyBox('out', boxOf(part), boxOf(tensor), { axis: batchAxisOf(port), start, elementBytes: port.elementBytes });
  return part;
}

export const rowOf = (port: Port, tensor: HostTensor, row: number): HostTensor =>
  partOf(port, tensor, tensor.shape.with(batchAxisOf(port), 1), row);

/** The rows one after another in a tensor of this shape, with zeros in the rest. */
export function placed(port: Port, rows: HostTensor[], shape: Shape): HostTensor {
  const whole = blank(port, shape);
  for (const [start, row] of rows.entries())
    copyBox('in', boxOf(row), boxOf(whole), { axis: batchAxisOf(port), start, elementBytes: port.elementBytes });
  return whole;
}

/** The sample with these rows and padded sizes, filled by repeating its values. */
export function resized(ports: readonly Port[], sample: Given, sizes: readonly (number | undefined)[]): Given {
  return sample.map((tensor, at) => {
    if (!tensor) return undefined;
    const larger = blank(
      ports[at],
      tensor.shape.map((size, axis) => sizes[ports[at].roles[axis]] ?? size),
    );
    const [to, from] = [bytesOf(larger.data), bytesOf(tensor.data)];
    to.set(from.subarray(0, to.length));
    for (let done = from.length; done > 0 && done < to.length; done *= 2) to.copyWithin(done, 0, done);
    return larger;
  });
}

/** Whether no element differs by more than `tolerance` times the largest. For integers it is the share that may differ. */
export function agree(port: Port, one: HostTensor, other: HostTensor, tolerance: number): boolean {
  if (String(one.shape) !== String(other.shape)) return false;
  if (Buffer.compare(bytesOf(one.data), bytesOf(other.data)) === 0) return true;
  const { kind, half } = infoOf(typeOf(port));
  const numberOf = (half?.fromBits ?? Number) as (element: number | bigint) => number;
  let [largest, worst, differing] = [0, 0, 0];
  for (let at = 0; at < one.data.length; at++) {
    const a = numberOf(one.data[at]);
    const b = numberOf(other.data[at]);
    if (Number.isFinite(a)) largest = Math.max(largest, Math.abs(a));
    if (Object.is(a, b)) continue;
    worst = Math.max(worst, Math.abs(a - b));
    differing++;
  }
  return kind === 'float' ? worst <= largest * tolerance : differing <= one.data.length * tolerance;
}
