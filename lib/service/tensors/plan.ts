// What a service finds out about its model while it loads, and the tasks that follow from that. All of it is plain data.
import type { DeviceId } from '../../device/devices.ts';
import { type ElementType, infoOf, typeNamed, type View } from '../../device/elements.ts';
import type { ModelOptions } from '../../models/model.ts';
import { lengthOf, type OnnxType, type TensorInfo } from '../../models/tensors.ts';

/** A typed array with its shape, in row-major order. A 16-bit float is a Uint16Array of bits. */
export interface HostTensor<V extends View = View> {
  /** The elements. */
  readonly data: V;
  /** The size of each dimension. */
  readonly shape: readonly number[];
}

/** A call's inputs, by name. An array stands alone if its shape follows from its length. */
export type HostTensors = Readonly<Record<string, View | HostTensor>>;

/** Whether calls share runs. */
export interface Batching {
  /** The name of the batch dimension, or null if calls run one at a time. */
  readonly dimension: string | null;
  /** Why they run one at a time, or null if they do not. */
  readonly why: string | null;
}

export type Shape = readonly number[];

/** One for each input, in the model's order. An optional input may be missing. */
export type Given = readonly (HostTensor | undefined)[];

export interface Port {
  readonly name: string;
  readonly typeName: string;
  readonly elementBytes: number;
  readonly onnxType: OnnxType;
  readonly shape: TensorInfo['shape'];
  readonly isOptional: boolean;
  /** For each axis, which of a call's sizes it has (0 for its rows, and then one for each padded dimension), or -1. */
  readonly roles: readonly number[];
}

export interface Ports {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

export interface Pad {
  readonly name: string;
  /** In rising order. */
  readonly sizes: readonly number[];
}

/** A service's checked options. */
export interface Settings {
  readonly file: string | Uint8Array;
  readonly model: ModelOptions;
  readonly batch: string | false | undefined;
  readonly pads: readonly Pad[];
  readonly maxRows: number | undefined;
  readonly batchSizes: readonly number[];
  readonly example: HostTensors | undefined;
}

/** What holds for the model on any device. */
export interface Findings extends Ports {
  readonly batching: Batching;
  /** The inputs whose values can change an output's shape, or undefined if that is not known. */
  readonly steering: readonly number[] | undefined;
  /** Inputs that the model accepts: one row of them, if calls share runs. */
  readonly sample: Given | undefined;
  /** Whether callers' shapes may differ from the sample's in more than the rows and the padded dimensions. */
  readonly hasOpenShapes: boolean;
  readonly hasConvolutions: boolean;
}

export interface Limits {
  /** The numbers of rows that runs are padded to. */
  readonly rowSizes: readonly number[];
  /** The most rows in a run, by the bytes of a row's inputs, for the shapes that were measured. */
  readonly measuredRows: ReadonlyMap<number, number>;
  /** For other shapes: the most rows, and the most bytes of input. */
  readonly otherRows: number;
  readonly otherBytes: number;
  readonly slotBytes: { readonly input: number; readonly output: number };
  /** The outputs' shapes, by `shapesKey()`. */
  readonly warmShapes: ReadonlyMap<string, readonly Shape[]>;
}

export interface Plan extends Findings, Limits {
  readonly device: DeviceId;
  /** Changes when the file does. */
  readonly version: string;
}

/** In a template, the size -1 - n stands for the nth of a call's sizes. */
export type Template = readonly number[];

export interface Task {
  /** The inputs' shapes, with null for one that is left out. */
  readonly templates: readonly (Template | null)[];
  /** The sizes of the whole run. */
  readonly padded: readonly number[];
  /** Each call's sizes. */
  readonly sizes: readonly (readonly number[])[];
  /** Each call's inputs, one after another. */
  readonly data: readonly Uint8Array[];
}

export interface Result {
  readonly templates: readonly Template[];
  /** All the outputs of the first call, then those of the second, and so on. */
  readonly data: readonly View[];
  /** If it is there, `data` has each output whole. These are each call's first row, and then the number of rows. */
  readonly starts?: readonly number[];
}

export const ROWS = -1;

export const fill = (template: Template, sizes: readonly number[]): number[] =>
  template.map((size) => (size < 0 ? sizes[-1 - size] : size));

export const batchAxisOf = (port: Port): number => port.roles.indexOf(0);

export const typeOf = (port: Port): ElementType => typeNamed(port.typeName) as ElementType;

export const hostTypeOf = (port: Port): ElementType => infoOf(typeOf(port)).host;

export const describePort = (port: Port): TensorInfo => ({
  name: port.name,
  type: typeOf(port),
  onnxType: port.onnxType,
  shape: [...port.shape],
});

export const bytesIn = (port: Port, shape: Shape | null | undefined): number =>
  shape ? lengthOf(shape) * port.elementBytes : 0;

const ALIGNMENT = 256;

/** Where each tensor starts in a slot. One more number follows, which is where the last one ends. */
export function offsetsOf(ports: readonly Port[], shapes: readonly (Shape | null | undefined)[]): number[] {
  const offsets = [0];
  for (const [at, port] of ports.entries())
    offsets.push(offsets[at] + Math.ceil(bytesIn(port, shapes[at]) / ALIGNMENT) * ALIGNMENT);
  return offsets;
}

export const textOf = (view: ArrayBufferView): string =>
  Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString('latin1');

const MAX_STEERING_BYTES = 64;

/** Runs with the same key have outputs of the same shapes. Undefined if no key is short enough, or none is known. */
export function shapesKey(
  { inputs, steering }: Findings,
  shapes: readonly (Shape | null | undefined)[],
  valuesOf: (input: number) => ArrayBufferView,
): string | undefined {
  if (!steering) return undefined;
  let key = JSON.stringify(shapes);
  for (const at of steering) {
    if (bytesIn(inputs[at], shapes[at]) > MAX_STEERING_BYTES) return undefined;
    if (shapes[at]) key += textOf(valuesOf(at));
  }
  return key;
}
