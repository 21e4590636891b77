// Reads the operators of an ONNX file. The field numbers are those of onnx.proto.

export interface Constant {
  readonly isInteger: boolean;
  /** Only for a few integers, such as axes. */
  readonly values: number[] | undefined;
}

export interface Node {
  /** Such as `'Add'`, or for another domain `'com.microsoft.Gelu'`. */
  readonly operator: string;
  readonly inputs: string[];
  readonly outputs: string[];
  /** The attributes that are an integer or a list of them. */
  readonly integers: Map<string, number[]>;
  readonly graphs: Graph[];
}

export interface Graph {
  readonly inputs: string[];
  readonly outputs: string[];
  readonly constants: Map<string, Constant>;
  /** Each comes after those that it reads. */
  readonly nodes: Node[];
}

type Fields = Map<number, (Buffer | number)[]>;

/** ONNX's numbers for its integer types. */
export const INTEGER_TYPES = [2, 3, 4, 5, 6, 7, 12, 13];
const [INT32, INT64] = [6, 7];
const MAX_VALUES = 16;

function readVarint(bytes: Buffer, cursor: { at: number }): number {
  let value = 0n;
  for (let shift = 0n; cursor.at < bytes.length; shift += 7n) {
    const byte = bytes[cursor.at++];
    if (shift === 0n && byte < 128) return byte;
    value |= BigInt(byte & 127) << shift;
    if (byte < 128) break;
  }
  return Number(BigInt.asIntN(64, value));
}

/** Leaves out the fields of fixed size, which are floats. */
function fieldsOf(bytes: Buffer): Fields {
  const [VARINT, FIXED64, BYTES] = [0, 1, 2];
  const fields: Fields = new Map();
  for (const cursor = { at: 0 }; cursor.at < bytes.length; ) {
    const tag = readVarint(bytes, cursor);
    const kind = tag & 7;
    const number = kind === VARINT || kind === BYTES ? readVarint(bytes, cursor) : undefined;
    const start = cursor.at;
    if (kind !== VARINT) cursor.at += Math.max(0, number ?? (kind === FIXED64 ? 8 : 4));
    if (number === undefined) continue;
    if (!fields.has(tag >> 3)) fields.set(tag >> 3, []);
    fields.get(tag >> 3)?.push(kind === VARINT ? number : bytes.subarray(start, cursor.at));
  }
  return fields;
}

const partsOf = (fields: Fields, field: number): Buffer[] => (fields.get(field) ?? []).filter(Buffer.isBuffer);
const textsOf = (fields: Fields, field: number): string[] => partsOf(fields, field).map(String);
const nameOf = (message: Buffer): string => textsOf(fieldsOf(message), 1)[0];

/** A list of numbers may be packed into one field. */
function numbersOf(fields: Fields, field: number): number[] {
  return (fields.get(field) ?? []).flatMap((value) => {
    if (typeof value === 'number') return value;
    const numbers: number[] = [];
    for (const cursor = { at: 0 }; cursor.at < value.length; ) numbers.push(readVarint(value, cursor));
    return numbers;
  });
}

function constantOf(tensor: Fields): Constant {
  const [DIMS, TYPE, INT32_DATA, INT64_DATA, RAW_DATA] = [1, 2, 5, 7, 9];
  const [type] = numbersOf(tensor, TYPE);
  const isInteger = INTEGER_TYPES.includes(type);
  const length = numbersOf(tensor, DIMS).reduce((product, size) => product * size, 1);
  if ((type !== INT32 && type !== INT64) || length > MAX_VALUES) return { isInteger, values: undefined };
  const [raw] = partsOf(tensor, RAW_DATA);
  const read = (_: unknown, at: number): number =>
    type === INT32 ? raw.readInt32LE(at * 4) : Number(raw.readBigInt64LE(at * 8));
  const isRaw = raw?.length === length * (type === INT32 ? 4 : 8);
  const values = isRaw ? Array.from({ length }, read) : numbersOf(tensor, type === INT32 ? INT32_DATA : INT64_DATA);
  return { isInteger, values: values.length === length ? values : undefined };
}

function nodeOf(message: Buffer, constants: Graph['constants']): Node {
  const [INPUT, OUTPUT, OPERATOR, ATTRIBUTE, DOMAIN] = [1, 2, 4, 5, 7];
  const [NAME, INT, TENSOR, GRAPH, INTS, GRAPHS, TYPE] = [1, 3, 5, 6, 8, 11, 20];
  const [IS_INT, IS_INTS] = [2, 7];
  const fields = fieldsOf(message);
  const [[name], [domain = '']] = [textsOf(fields, OPERATOR), textsOf(fields, DOMAIN)];
  const operator = domain === '' || domain === 'ai.onnx' ? name : `${domain}.${name}`;
  const node: Node = {
    operator,
    inputs: textsOf(fields, INPUT),
    outputs: textsOf(fields, OUTPUT),
    integers: new Map(),
    graphs: [],
  };
  for (const attribute of partsOf(fields, ATTRIBUTE).map(fieldsOf)) {
    const [type] = numbersOf(attribute, TYPE);
    // A writer may leave a zero out.
    const values =
      type === IS_INT ? [numbersOf(attribute, INT)[0] ?? 0] : type === IS_INTS ? numbersOf(attribute, INTS) : undefined;
    if (values) node.integers.set(textsOf(attribute, NAME)[0], values);
    node.graphs.push(...[...partsOf(attribute, GRAPH), ...partsOf(attribute, GRAPHS)].map(graphOf));
    if (operator !== 'Constant') continue;
    const [tensor] = partsOf(attribute, TENSOR);
    constants.set(node.outputs[0], tensor ? constantOf(fieldsOf(tensor)) : { isInteger: values !== undefined, values });
  }
  return node;
}

function graphOf(message: Buffer): Graph {
  const [NODE, INITIALIZER, INPUT, OUTPUT, TENSOR_NAME] = [1, 5, 11, 12, 8];
  const fields = fieldsOf(message);
  const tensors = partsOf(fields, INITIALIZER).map(fieldsOf);
  const constants = new Map(tensors.map((tensor) => [textsOf(tensor, TENSOR_NAME)[0], constantOf(tensor)]));
  const nodes = partsOf(fields, NODE).map((node) => nodeOf(node, constants));
  return {
    inputs: partsOf(fields, INPUT).map(nameOf),
    outputs: partsOf(fields, OUTPUT).map(nameOf),
    constants,
    nodes: sorted(nodes),
  };
}

/** What a node reads, which includes what its branches and bodies take from around them. */
const readBy = ({ inputs, graphs }: Node): string[] => [
  ...inputs,
  ...graphs.flatMap(({ nodes, outputs }) => [...outputs, ...nodes.flatMap(readBy)]),
];

// The format asks for this order, but ONNX Runtime accepts any, and some converters rely on that.
function sorted(nodes: Node[]): Node[] {
  const makers = new Map(nodes.flatMap((node) => node.outputs.filter(Boolean).map((name) => [name, node] as const)));
  const [seen, order] = [new Set<Node>(), new Set<Node>()];
  for (const stack = nodes.toReversed(); stack.length > 0; ) {
    const node = stack[stack.length - 1];
    if (seen.has(node)) order.add(stack.pop() as Node);
    else
      stack.push(
        ...readBy(node)
          .flatMap((name) => makers.get(name) ?? [])
          .filter((maker) => !seen.has(maker)),
      );
    seen.add(node);
  }
  return [...order];
}

/** For a file that ONNX Runtime has accepted. Undefined if that is in its own format, `.ort`. */
export function readGraph(file: Uint8Array): Graph | undefined {
  const GRAPH = 7;
  const bytes = Buffer.from(file.buffer, file.byteOffset, file.length);
  return bytes.toString('latin1', 4, 8) === 'ORTM'
    ? undefined
    : graphOf(Buffer.concat(partsOf(fieldsOf(bytes), GRAPH)));
}
