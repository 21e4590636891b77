// What a model takes and gives, and the checks of a run's arrays against that.
import { checkInteger, isObject, show } from '../check.ts';
import type { ModelArray, ModelPort, ModelRequest } from '../device/addon/models.ts';
import { checkAlive, type DeviceArray, isDeviceArray } from '../device/array.ts';
import type { Device } from '../device/devices.ts';
import { type ElementType, sameType } from '../device/elements.ts';
import { bfloat16, float16 } from '../device/halves.ts';

/** An array with its shape, in row-major order. */
export interface Tensor<T extends ElementType = ElementType> {
  /** The elements. */
  readonly data: DeviceArray<T>;
  /** The size of each dimension. */
  readonly shape: readonly number[];
}

/** An input or an output, as the model declares it. */
export interface TensorInfo {
  /** Its key in a run's inputs or outputs. */
  readonly name: string;
  /** The element type. ONNX's bool is `Uint8Array`. */
  readonly type: ElementType;
  /** The type in the model itself, which tells `'bool'` from `'uint8'`. */
  readonly onnxType: OnnxType;
  /** An open dimension is its name, or null if it has none. */
  readonly shape: readonly (number | string | null)[];
}

/** A run's inputs or outputs, by name. An array stands alone if its shape follows from its length. */
export type Tensors = Readonly<Record<string, DeviceArray | Tensor>>;

/** A {@link TensorInfo} with its place among the model's inputs or outputs. */
export interface Port extends TensorInfo {
  readonly port: number;
  readonly isOptional: boolean;
}

/** Those of ONNX's element types that arrays can hold. */
export type OnnxType = `${'int' | 'uint'}${8 | 16 | 32 | 64}` | `float${16 | 32 | 64}` | 'bfloat16' | 'bool';

/** By ONNX's numbers. */
const TYPES: Record<number, [OnnxType, ElementType] | undefined> = {
  1: ['float32', Float32Array],
  2: ['uint8', Uint8Array],
  3: ['int8', Int8Array],
  4: ['uint16', Uint16Array],
  5: ['int16', Int16Array],
  6: ['int32', Int32Array],
  7: ['int64', BigInt64Array],
  9: ['bool', Uint8Array],
  10: ['float16', float16],
  11: ['float64', Float64Array],
  12: ['uint32', Uint32Array],
  13: ['uint64', BigUint64Array],
  16: ['bfloat16', bfloat16],
};

/** Those of the ports that arrays can hold. A model may list one output twice. */
export function describe(ports: ModelPort[]): Port[] {
  const byName = new Map<string, Port>();
  for (const [port, { name, type: number, shape, dimensionNames, isOptional }] of ports.entries()) {
    const [onnxType, type] = TYPES[number] ?? [];
    // Some exporters call every open dimension '?'.
    const nameOf = (at: number): string | null => (/\w/.test(dimensionNames[at]) ? dimensionNames[at] : null);
    if (!onnxType || !type) continue;
    const declared = shape.map((size, at) => (size < 0 ? nameOf(at) : size));
    byName.set(name, { name, type, onnxType, shape: declared, port, isOptional });
  }
  return [...byName.values()];
}

export const lengthOf = (shape: readonly number[]): number => shape.reduce((length, size) => length * size, 1);

export const showShape = (shape: TensorInfo['shape']): string => `[${shape.map((size) => size ?? '?').join(', ')}]`;

type Side = 'input' | 'output';

export function misuse(Kind: new (message: string) => Error, side: Side, port: TensorInfo, problem: string): Error {
  return new Kind(`The ${side} '${port.name}' is ${port.type.name} of shape ${showShape(port.shape)}, ${problem}.`);
}

function checkNames(side: Side, ports: Port[], given: unknown): asserts given is Tensors {
  const names = (): string => ports.map(({ name }) => `'${name}'`).join(', ') || 'none';
  if (!isObject(given) || isDeviceArray(given)) {
    throw new TypeError(`A model's ${side}s must be an object of arrays by name (${names()}), not ${show(given)}.`);
  }
  for (const key in given) {
    if (ports.some(({ name }) => name === key)) continue;
    throw new TypeError(`The model has no ${side} ${show(key)}. It has: ${names()}.`);
  }
}

export function checkShape(side: Side, port: TensorInfo, shape: unknown): readonly number[] {
  if (!Array.isArray(shape)) throw misuse(TypeError, side, port, `and its shape must be a list, not ${show(shape)}`);
  for (const size of shape) checkInteger(`A dimension of the ${side} '${port.name}'`, size, 0);
  const wanted = port.shape;
  // ONNX Runtime describes a tensor of unknown rank as it does a scalar.
  const fits =
    wanted.length === shape.length && wanted.every((size, at) => typeof size !== 'number' || size === shape[at]);
  if (fits || wanted.length === 0) return shape;
  throw misuse(RangeError, side, port, `so it cannot have shape ${showShape(shape)}`);
}

function unpack(
  side: Side,
  port: Port,
  value: unknown,
  device: Device,
): { data: DeviceArray; shape?: readonly number[] } {
  const isBare = isDeviceArray(value);
  const data = isBare ? value : (value as Tensor | null | undefined)?.data;
  if (!isDeviceArray(data)) {
    throw misuse(TypeError, side, port, `and takes a DeviceArray or { data, shape }, not ${show(value)}`);
  }
  if (!sameType(checkAlive(data).type, port.type)) throw misuse(TypeError, side, port, `not ${data.type.name}`);
  if (data.home !== device) {
    throw new TypeError(
      `The ${side} '${port.name}' is on ${data.device}, and the model is on ${device.id}. Copy it there with write().`,
    );
  }
  if (isBare) return { data };
  const shape = checkShape(side, port, (value as Tensor).shape);
  const length = lengthOf(shape);
  if (side === 'input' ? data.length === length : data.length >= length) return { data, shape };
  throw misuse(
    RangeError,
    side,
    port,
    `so with shape ${showShape(shape)} it needs length ${length}, not ${data.length}`,
  );
}

export function shapeFromLength(port: TensorInfo, length: number): number[] {
  const fixed = port.shape.filter((size) => typeof size === 'number');
  const [open, unit] = [port.shape.length - fixed.length, lengthOf(fixed)];
  if (open > 1) throw misuse(TypeError, 'input', port, 'so its length does not tell its shape. Give { data, shape }');
  if (open === 0 ? length !== unit : length % unit !== 0) {
    throw misuse(
      RangeError,
      'input',
      port,
      `so its length must be ${open ? 'a multiple of ' : ''}${unit}, not ${length}`,
    );
  }
  return port.shape.map((size) => (typeof size === 'number' ? size : length / unit));
}

/** What each named dimension is in one run, and which input says so. The size is NaN if they disagree. */
export type Sizes = Map<string, { size: number; input: string }>;

const placeOf = (port: Port, data: DeviceArray): ModelArray & { port: number } => ({
  port: port.port,
  array: data.handle,
  offset: data.byteOffset,
  bytes: data.byteLength,
});

/** Checks a run's inputs, and fills `sizes`. */
export function checkInputs(ports: Port[], given: unknown, device: Device, sizes: Sizes): ModelRequest['inputs'] {
  checkNames('input', ports, given);
  const present = ports.filter(({ name, isOptional }) => !isOptional || given[name] !== undefined);
  return present.map((port) => {
    const { data, shape: stated } = unpack('input', port, given[port.name], device);
    const shape = stated ?? shapeFromLength(port, data.length);
    for (const [at, name] of port.shape.entries()) {
      if (typeof name !== 'string') continue;
      const known = sizes.get(name);
      if (!known) sizes.set(name, { size: shape[at], input: port.name });
      if (!known || known.size === shape[at] || Number.isNaN(known.size)) continue;
      // Some models give unrelated dimensions one name, so a stated shape is taken at its word.
      if (!stated) {
        const problem = `and its length makes ${name} ${shape[at]}, but in '${known.input}' that is ${known.size}`;
        throw misuse(RangeError, 'input', port, problem);
      }
      known.size = Number.NaN;
    }
    return { ...placeOf(port, data), shape };
  });
}

/** Checks a run's outputs, as far as the model declares their shapes. The run itself checks the rest. */
export function checkOutputs(ports: Port[], given: unknown, device: Device, sizes: Sizes): ModelRequest['outputs'] {
  checkNames('output', ports, given);
  const wanted = ports.filter(({ name }) => Object.hasOwn(given, name));
  if (wanted.length === 0) throw new TypeError(`Give at least one output, such as '${ports[0].name}'.`);
  return wanted.map((port) => {
    const { data, shape } = unpack('output', port, given[port.name], device);
    // As with inputs, a stated shape is taken at its word.
    if (shape) {
      const place = placeOf(port, data.subarray(0, lengthOf(shape)));
      return { ...place, expectedBytes: place.bytes };
    }
    const needed = lengthOf(
      port.shape.map((size) => (typeof size === 'number' ? size : (sizes.get(size ?? '')?.size ?? 0))),
    );
    if (port.shape.length > 0 && data.length < needed) {
      throw misuse(RangeError, 'output', port, `so these inputs need length ${needed} there, not ${data.length}`);
    }
    const isKnown = port.shape.length > 0 && needed > 0;
    return { ...placeOf(port, data), expectedBytes: isKnown ? needed * port.type.BYTES_PER_ELEMENT : data.byteLength };
  });
}
