// Writes an ONNX file, node by node. The field numbers are those of onnx.proto.

const TYPE_NUMBERS = { float32: 1, int32: 6, int64: 7, float16: 10, bfloat16: 16 };
export type TensorType = keyof typeof TYPE_NUMBERS;

/** A tensor whose bytes are given, or lie in a file beside the model. */
export interface Weight {
  type: TensorType;
  shape: readonly number[];
  data: Uint8Array | { file: string; offset: number; length: number };
}

type Field = number | string | Uint8Array;
type Attribute = number | string | readonly number[] | { float: number };

function varint(number: number): Uint8Array {
  const bytes: number[] = [];
  for (let rest = BigInt.asUintN(64, BigInt(number)); bytes.length === 0 || rest > 0n; rest >>= 7n) {
    bytes.push(Number(rest & 127n) | (rest > 127n ? 128 : 0));
  }
  return Uint8Array.from(bytes);
}

function message(fields: Record<number, Field | readonly Field[]>): Uint8Array {
  const parts: Uint8Array[] = [];
  for (const [field, values] of Object.entries(fields)) {
    for (const value of Array.isArray(values) ? values : [values]) {
      const bytes = typeof value === 'string' ? Buffer.from(value) : value;
      if (typeof bytes === 'number') parts.push(varint(Number(field) * 8), varint(bytes));
      else parts.push(varint(Number(field) * 8 + 2), varint(bytes.length), bytes);
    }
  }
  return Buffer.concat(parts);
}

const bytesOf = (view: ArrayBufferView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

function attribute([name, value]: [string, Attribute]): Uint8Array {
  if (typeof value === 'number') return message({ 1: name, 3: value, 20: 2 });
  if (typeof value === 'string') return message({ 1: name, 4: value, 20: 3 });
  if (!('float' in value)) return message({ 1: name, 8: value, 20: 7 });
  const FIELD_2_FIXED = Uint8Array.of(2 * 8 + 5);
  return Buffer.concat([message({ 1: name, 20: 1 }), FIELD_2_FIXED, bytesOf(Float32Array.of(value.float))]);
}

function port(name: string, type: TensorType, shape: readonly (number | string)[]): Uint8Array {
  const dimensions = shape.map((size) => message(typeof size === 'number' ? { 1: size } : { 2: size }));
  return message({ 1: name, 2: message({ 1: message({ 1: TYPE_NUMBERS[type], 2: message({ 1: dimensions }) }) }) });
}

/** Each method adds to the graph, and gives the name of the new value. */
export class OnnxWriter {
  readonly #nodes: Uint8Array[] = [];
  readonly #weights: Uint8Array[] = [];
  readonly #inputs: Uint8Array[] = [];

  input(name: string, type: TensorType, shape: readonly (number | string)[]): string {
    this.#inputs.push(port(name, type, shape));
    return name;
  }

  weight({ type, shape, data }: Weight): string {
    const name = `weight${this.#weights.length}`;
    const entry = (key: string, value: unknown): Uint8Array => message({ 1: key, 2: String(value) });
    const contents: Record<number, Field | Field[]> =
      data instanceof Uint8Array
        ? { 9: data }
        : { 13: [entry('location', data.file), entry('offset', data.offset), entry('length', data.length)], 14: 1 };
    this.#weights.push(message({ 1: shape, 2: TYPE_NUMBERS[type], 8: name, ...contents }));
    return name;
  }

  floats(values: readonly number[]): string {
    return this.weight({ type: 'float32', shape: [values.length], data: bytesOf(Float32Array.from(values)) });
  }

  integers(...values: number[]): string {
    return this.weight({ type: 'int64', shape: [values.length], data: bytesOf(BigInt64Array.from(values, BigInt)) });
  }

  /** An operator that is not ONNX's is named as in `'ort.BiasGelu'` or `'pinring.Linear'`. A missing input is `''`. */
  node(operator: string, inputs: readonly string[], attributes: Record<string, Attribute> = {}): string {
    const name = `${operator}${this.#nodes.length}`;
    const [type, owner = ''] = operator.split('.').reverse();
    const domain = owner === 'ort' ? 'com.microsoft' : owner;
    this.#nodes.push(message({ 1: inputs, 2: name, 4: type, 5: Object.entries(attributes).map(attribute), 7: domain }));
    return name;
  }

  cast(value: string, to: TensorType): string {
    return this.node('Cast', [value], { to: TYPE_NUMBERS[to] });
  }

  /** The file, with `value` as its one output. */
  finish(value: string, name: string, type: TensorType, shape: readonly (number | string)[]): Uint8Array {
    const nodes = [...this.#nodes, message({ 1: value, 2: name, 4: 'Identity' })];
    const graph = message({ 1: nodes, 2: name, 5: this.#weights, 11: this.#inputs, 12: port(name, type, shape) });
    const others = ['com.microsoft', 'pinring'].map((domain) => message({ 1: domain, 2: 1 }));
    return message({ 1: 8, 7: graph, 8: [message({ 2: 18 }), ...others] });
  }
}
