// Tensors as the Open Inference Protocol writes them: as JSON, or as Triton's raw bytes.
import { bfloat16, float16, type TensorInfo } from 'pinring';
import { badRequest, Refusal } from './exchange.ts';

const TYPES = {
  bool: ['BOOL', Uint8Array],
  uint8: ['UINT8', Uint8Array],
  uint16: ['UINT16', Uint16Array],
  uint32: ['UINT32', Uint32Array],
  uint64: ['UINT64', BigUint64Array],
  int8: ['INT8', Int8Array],
  int16: ['INT16', Int16Array],
  int32: ['INT32', Int32Array],
  int64: ['INT64', BigInt64Array],
  float16: ['FP16', Uint16Array, float16],
  bfloat16: ['BF16', Uint16Array, bfloat16],
  float32: ['FP32', Float32Array],
  float64: ['FP64', Float64Array],
} as const;

export type Elements = InstanceType<(typeof TYPES)[keyof typeof TYPES][1]>;

export const datatypeOf = ({ onnxType }: TensorInfo): string => TYPES[onnxType][0];
export const lengthOf = (shape: readonly number[]): number => shape.reduce((length, size) => length * size, 1);

export const badInput = ({ name }: TensorInfo, problem: string): Refusal =>
  badRequest(`The input '${name}' ${problem}.`);

export function fromBytes(port: TensorInfo, shape: number[], bytes: Uint8Array): Elements {
  const View = TYPES[port.onnxType][1];
  const needed = lengthOf(shape) * View.BYTES_PER_ELEMENT;
  if (bytes.length !== needed) throw badInput(port, `needs ${needed} bytes for its shape, and has ${bytes.length}`);
  if (port.onnxType === 'bool' && bytes.some((it) => it > 1)) throw badInput(port, 'has a byte that is not 0 or 1');
  // The copy aligns them.
  return new View(new Uint8Array(bytes).buffer);
}

const isNestedAs = (data: unknown, shape: number[], depth: number): boolean =>
  Array.isArray(data) &&
  data.length === shape[depth] &&
  (depth === shape.length - 1 || data.every((it) => isNestedAs(it, shape, depth + 1)));

/** A function that stores one value, and says whether it fitted. */
function storeInto(elements: Elements, { onnxType }: TensorInfo): (value: number, at: number) => boolean {
  const half = TYPES[onnxType][2];
  return (value, at) => {
    if (onnxType === 'bool') {
      elements[at] = Number(value === 1 || (value as unknown) === true);
      return typeof value === 'boolean' || value === 0 || value === 1;
    }
    if (typeof value !== 'number') return false;
    if (elements instanceof BigInt64Array || elements instanceof BigUint64Array) {
      // A larger integer has been rounded by now.
      if (!Number.isSafeInteger(value)) return false;
      elements[at] = BigInt(value);
      return Number(elements[at]) === value;
    }
    elements[at] = half ? half.toBits(value) : value;
    if (half) return Number.isFinite(half.fromBits(elements[at]));
    return onnxType.startsWith('float') ? Number.isFinite(elements[at]) : elements[at] === value;
  };
}

export function fromJson(port: TensorInfo, shape: number[], data: unknown): Elements {
  if (!Array.isArray(data)) throw badInput(port, "needs a list in 'data', or a binary_data_size");
  const isNested = Array.isArray(data[0]);
  if (isNested ? !isNestedAs(data, shape, 0) : data.length !== lengthOf(shape)) {
    throw badInput(port, `needs ${lengthOf(shape)} values for its shape, in one list or nested as that shape is`);
  }
  const values = isNested ? data.flat(shape.length - 1) : data;
  const elements = new TYPES[port.onnxType][1](values.length);
  const store = storeInto(elements, port);
  const misfit = values.findIndex((value, at) => !store(value, at));
  if (misfit < 0) return elements;
  const remedy = port.onnxType.endsWith('int64') ? '. Send integers past 2^53 as binary data' : '';
  throw badInput(port, `has a value at ${misfit} that does not fit ${datatypeOf(port)}${remedy}`);
}

export const bytesOf = (data: ArrayBufferView): Uint8Array =>
  new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

export const notForJson = (problem: string): Refusal =>
  new Refusal(422, `${problem}. Ask for binary data, with the parameter binary_data.`);

/** JSON.stringify has no 64-bit integers, and writes Infinity as null. */
function joined({ name, onnxType }: TensorInfo, elements: Elements): string {
  if (onnxType === 'bool') return Array.from(elements as Uint8Array, Boolean).join();
  if (!onnxType.includes('float')) return elements.join();
  const half = TYPES[onnxType][2];
  const floats = half ? Float32Array.from(elements as Uint16Array, (it) => half.fromBits(it)) : elements;
  if (floats.every(Number.isFinite)) return floats.join();
  throw notForJson(`The output '${name}' has an infinity or a NaN, which JSON cannot hold`);
}

/** What goes between a JSON list's brackets. It is made in pieces, since the whole text may not fit in a capped heap. */
export function toJson(port: TensorInfo, elements: Elements): Buffer[] {
  const PIECE = 2 ** 16;
  return Array.from({ length: Math.ceil(elements.length / PIECE) }, (_, at) =>
    Buffer.from(`${at ? ',' : ''}${joined(port, elements.subarray(at * PIECE, (at + 1) * PIECE))}`, 'latin1'),
  );
}
