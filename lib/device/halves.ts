// The 16-bit floats. The host holds their bits in a Uint16Array, so they work on runtimes without Float16Array.
import { isUint16Array } from 'node:util/types';
import { checkInteger, describe } from '../check.ts';
import { shared } from '../thread-state.ts';

/** A 16-bit float as an element type. Its typed array is a Uint16Array of bits. */
export interface HalfType<Name extends string = 'float16' | 'bfloat16'> {
  /** A Uint16Array of zeros. */
  new (length?: number): Uint16Array<ArrayBuffer>;
  /** A Uint16Array over a buffer. */
  new <B extends ArrayBufferLike>(buffer: B, byteOffset?: number, length?: number): Uint16Array<B>;
  /** Which of the two it is. */
  readonly name: Name;
  /** That of its typed array. */
  readonly prototype: Uint16Array;
  /** Two. */
  readonly BYTES_PER_ELEMENT: number;
  /** The bits of the nearest value, with ties to even. Too large a number becomes an infinity. */
  readonly toBits: (value: number) => number;
  /** The number that some bits stand for. */
  readonly fromBits: (bits: number) => number;
}

const SIGN = 0x8000;
const NOT_A_NUMBER = 0x7fff;

function roundToEven(value: number): number {
  const up = Math.round(value);
  return up - value === 0.5 ? up - (up & 1) : up;
}

function halfType<Name extends string>(name: Name, fractionBits: number): HalfType<Name> {
  const one = 1 << fractionBits;
  const infinity = SIGN - one;
  const minExponent = 2 - 2 ** (14 - fractionBits);

  const toBits = (value: number): number => {
    if (typeof value !== 'number') throw new TypeError(`${name}.toBits() takes a number, not ${describe(value)}.`);
    if (Number.isNaN(value)) return NOT_A_NUMBER;
    const size = Math.min(Math.abs(value), 2 ** 200);
    // Next to a power of two, log2 may be one off. Either exponent then rounds to that power.
    const exponent = Math.max(Math.floor(Math.log2(size)), minExponent);
    const bits = (exponent - minExponent) * one + roundToEven(size * 2 ** (fractionBits - exponent));
    return Math.min(bits, infinity) | (value < 0 || Object.is(value, -0) ? SIGN : 0);
  };

  const fromBits = (bits: number): number => {
    const rest = checkInteger(`The argument of ${name}.fromBits()`, bits, 0, 0xffff) & ~SIGN;
    if (rest > infinity) return NaN;
    const scale = Math.max((rest >> fractionBits) - 1, 0);
    const size = rest === infinity ? Infinity : (rest - scale * one) * 2 ** (scale + minExponent - fractionBits);
    return bits & SIGN ? -size : size;
  };

  function type(source: number | ArrayBuffer = 0, byteOffset?: number, length?: number): Uint16Array {
    if (Symbol.iterator in Object(source)) {
      throw new TypeError(`A ${name} array holds bits. Use Uint16Array.from(numbers, ${name}.toBits).`);
    }
    return new Uint16Array(source as ArrayBuffer, byteOffset, length);
  }
  Object.defineProperty(type, 'name', { value: name });
  const members = { prototype: Uint16Array.prototype, BYTES_PER_ELEMENT: 2, toBits, fromBits };
  return Object.freeze(Object.assign(type, members)) as unknown as HalfType<Name>;
}

/**
 * Makes `set()` on a view of a half type's bits, and on its subarrays, convert numbers. Only a Uint16Array is still
 * taken as bits. The result is a new view of the same memory.
 */
export function withNumberSet(bits: Uint16Array, half: HalfType): Uint16Array {
  const set = (source: ArrayLike<number>, offset?: number): void =>
    bits.set(isUint16Array(source) ? source : Uint16Array.from(source, half.toBits), offset);
  const subarray = (begin?: number, end?: number): Uint16Array => withNumberSet(bits.subarray(begin, end), half);
  return Object.defineProperties(bits.subarray(), { set: { value: set }, subarray: { value: subarray } });
}

/** IEEE half precision, which kernels call `__half`. */
export const float16: HalfType<'float16'> = shared('float16', () => halfType('float16', 10));
/** The upper half of a float32, which kernels call `__nv_bfloat16`. */
export const bfloat16: HalfType<'bfloat16'> = shared('bfloat16', () => halfType('bfloat16', 7));
