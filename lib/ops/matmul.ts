import { checkBoolean, checkInteger, checkOptions, show } from '../check.ts';
import { addon, sayOnce } from '../device/addon/load.ts';
import { checkAlive, createArray, DeviceArray } from '../device/array.ts';
import type { Device } from '../device/devices.ts';
import { type FloatType, infoOf, kindOf, sameType } from '../device/elements.ts';
import { currentStream } from '../device/scope.ts';
import { findCublas, NO_CUBLAS } from '../platform/cuda-libraries.ts';
import { builtin, floats, scalar } from './builtin.ts';
import source from './matmul.cu';
import { overlap } from './operands.ts';

/** Options of {@link matmul}. */
export interface MatmulOptions<T extends FloatType> {
  /** The rows of the product. */
  m: number;
  /** The columns of the product. */
  n: number;
  /** The length of each sum. */
  k: number;
  /** Where to put the product. Default: a new array. */
  out?: DeviceArray<T>;
  /** `a` is stored as k rows of m. */
  transposeA?: boolean;
  /** `b` is stored as n rows of k. */
  transposeB?: boolean;
}

const KEYS = ['m', 'n', 'k', 'out', 'transposeA', 'transposeB'];

function checkOperand(name: string, operand: unknown, like: DeviceArray, length: number, device: Device): void {
  if (!(operand instanceof DeviceArray) || kindOf(operand.type) !== 'float' || !sameType(operand.type, like.type)) {
    throw new TypeError(
      `matmul() takes DeviceArrays that are all of one floating-point type, and ${name} is ${show(operand)}.`,
    );
  }
  if (checkAlive(operand).length !== length) {
    throw new RangeError(`For this m, n and k, ${name} must have length ${length}, not ${operand.length}.`);
  }
  if (operand.home !== device) {
    throw new TypeError(
      `${name} is on ${operand.device}, and matmul() runs on ${device.id}. Copy it there with write().`,
    );
  }
}

// The CPU device has a matrix library of its own, which is turned off in the same way.
function libraryFor(device: Device): string | undefined {
  return device.kind === 'cuda' ? findCublas() : process.env.PINRING_CUBLAS === 'none' ? undefined : '';
}

/**
 * Queues the row-major product of `a` (m x k) and `b` (k x n) on the current stream, and returns it (m x n).
 * 16-bit floats are summed as float32.
 */
export function matmul<T extends FloatType>(
  a: DeviceArray<T>,
  b: DeviceArray<T>,
  options: MatmulOptions<T>,
): DeviceArray<T> {
  const { m, n, k, out, transposeA = false, transposeB = false } = checkOptions('matmul()', options, KEYS);
  for (const [name, size] of Object.entries({ m, n, k })) checkInteger(name, size, 0, 2 ** 31 - 1);
  checkBoolean('transposeA', transposeA);
  checkBoolean('transposeB', transposeB);
  const { device, handle } = currentStream();
  checkOperand('a', a, a, m * k, device);
  checkOperand('b', b, a, k * n, device);
  if (out !== undefined) checkOperand('out', out, a, m * n, device);
  if (out && (overlap(out, a) || overlap(out, b))) throw new RangeError("matmul()'s out must not overlap a or b.");

  const { type } = a;
  const c = out ?? createArray(type, m * n, false);
  if (m * n * k === 0) return c.fill(0);
  const library = libraryFor(device);
  if (library === undefined) {
    sayOnce('cublas', NO_CUBLAS);
    const [int, bool] = [scalar('int', 4), scalar('bool', 1)];
    const operands = [floats(type, true), floats(type, true), floats(type, false)];
    const tiled = builtin(source, 'tiled', type, () => [...operands, int, int, int, bool, bool]);
    tiled({ grid: Math.ceil(m / 16) * Math.ceil(n / 16), block: [16, 16] }, a, b, c, m, n, k, transposeA, transposeB);
    return c;
  }
  const handles = { a: a.handle, b: b.handle, c: c.handle };
  const offsets = { aOffset: a.byteOffset, bOffset: b.byteOffset, cOffset: c.byteOffset };
  const { cName } = infoOf(type);
  addon().matmul(handle, { ...handles, ...offsets, m, n, k, cName, transposeA, transposeB }, library);
  return c;
}
