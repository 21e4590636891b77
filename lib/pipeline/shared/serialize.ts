// Tasks and meta values as text. Structured cloning cannot write into a slot, sends the whole buffer behind a view, and
// differs between runtimes in what it refuses; v8.serialize() takes five times as long as JSON, and unshares memory.
import { isAnyArrayBuffer, isNativeError, isSharedArrayBuffer, isTypedArray } from 'node:util/types';
import { messageOf } from '../../errors.ts';
import { isPlain, packError, unpackError, type WireError } from './errors.ts';

export interface Serialized {
  /** JSON of the value itself, or TAGGED and then JSON of `[value, bytes]`, where each array in the value is `[tag, ...parts]`. */
  readonly text: string;
  /** What only a message can carry: shared memory, large binary data, and the runtime's own objects. */
  readonly attachments?: readonly unknown[];
}

export interface SerializeOptions {
  /** An instance of a class crosses as what its toJSON() gives, and not as its own fields. */
  readonly useToJson?: boolean;
  /** Views of shared memory stay shared, except those of these buffers. */
  readonly borrowed?: ReadonlySet<ArrayBufferLike>;
  readonly scratch?: Scratch;
}

/** Shared memory that carries a value's binary data, in place of a message. */
export interface Scratch {
  readonly maxBytes: number;
  /** A whole buffer of at least this size. */
  take(bytes: number): Uint8Array;
  /** The buffer that take() last gave. Each is longer than the one before. */
  readonly buffer: ArrayBufferLike | undefined;
}

export const TAGGED = '~';
/** Binary data goes into the text up to this much for one value. */
const INLINE_BYTES = 24 << 10;
const ALIGNED_BYTES = 256;
const LONG_LIST = 8;
/** Under Node, a worker's stack lets it write values that are too deep for the application's thread to read. */
const MAX_DEPTH = 1000;
/** Structured cloning carries these, on every runtime. */
const CLONED = new Set([
  ...['Blob', 'File', 'KeyObject', 'CryptoKey', 'WebAssembly.Module', 'WebAssembly.Memory'],
  ...['Number', 'String', 'Boolean', 'BigInt', 'RegExp'],
]);

/** Crosses as a list of typed arrays of one kind and these lengths, whose bytes are `runs` joined. Only as a whole value. */
export class PackedViews {
  readonly kind: string;
  readonly runs: readonly Uint8Array[];
  readonly lengths: readonly number[];

  constructor(kind: string, runs: readonly Uint8Array[], lengths: readonly number[]) {
    this.kind = kind;
    this.runs = runs;
    this.lengths = lengths;
  }
}

export function binaryKind(value: object): string {
  return Buffer.isBuffer(value) ? 'Buffer' : (value as Uint8Array)[Symbol.toStringTag];
}

/** Whether it is a long array of small, unshared typed arrays of one type, as a batcher's task often is. */
function isListOfViews(value: object): value is Uint8Array[] {
  if (!Array.isArray(value) || value.length < LONG_LIST || !isTypedArray(value[0])) return false;
  const type = value[0].constructor;
  const maxLength = INLINE_BYTES / value[0].BYTES_PER_ELEMENT;
  for (const item of value)
    if (item?.constructor !== type || item.length > maxLength || !(item.buffer instanceof ArrayBuffer)) return false;
  return Object.values(value).length === value.length;
}

class Encoder {
  readonly attachments: unknown[] = [];
  /** The field names and positions that lead to the part in hand, for an error. */
  readonly path: (string | number)[] = [];
  readonly #ids = new Map<object, number>();
  readonly #options: SerializeOptions;
  /** Small binary parts travel as one, since a batch may hold thousands. So do all that fit the scratch memory. */
  readonly #small: [part: Uint8Array, at: number][] = [];
  #smallBytes = 0;
  #depth = 0;

  constructor(options: SerializeOptions) {
    this.#options = options;
  }

  /** The small binary parts, one after another: as text, or as the number of an attachment. */
  bytes(): string | number {
    const length = this.#smallBytes;
    const fill = <T extends Uint8Array>(all: T): T => {
      for (const [part, at] of this.#small) all.set(part, at);
      return all;
    };
    if (length <= INLINE_BYTES) return fill(Buffer.allocUnsafe(length)).toString('base64');
    const all = this.#scratchOf(length)?.take(length) ?? Buffer.allocUnsafeSlow(length);
    return this.attachments.push(fill(all).buffer) - 1;
  }

  encode(value: unknown): unknown {
    if (value === undefined) return ['undefined'];
    if (typeof value === 'bigint') return ['bigint', String(value)];
    if (typeof value === 'number' && !isPlain(value)) return ['number', value === 0 ? '-0' : String(value)];
    if (typeof value === 'function' || typeof value === 'symbol') throw new Error(`it is a ${typeof value}`);
    if (typeof value !== 'object' || value === null) return value;
    const id = this.#ids.get(value);
    if (id !== undefined) return ['same', id];
    this.#ids.set(value, this.#ids.size);
    if (++this.#depth > MAX_DEPTH) throw new Error(`it is nested more than ${MAX_DEPTH} deep`);
    const encoded = this.#object(value);
    this.#depth--;
    return encoded;
  }

  #scratchOf(bytes: number): Scratch | undefined {
    const { scratch } = this.#options;
    return scratch && bytes <= scratch.maxBytes ? scratch : undefined;
  }

  #object(value: object): unknown {
    if (ArrayBuffer.isView(value) || isAnyArrayBuffer(value)) return this.#binary(binaryKind(value), value);
    if (isListOfViews(value)) return this.#views(value);
    if (value instanceof PackedViews)
      return this.#packed(value.kind, value.runs.length > 1 ? Buffer.concat(value.runs) : value.runs[0], value.lengths);
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (Array.isArray(value)) {
      const isDense = Object.values(value).length === value.length && !value.includes(undefined);
      return isDense
        ? ['list', value.map((item, i) => this.#at(i, item))]
        : ['array', this.#fields(value), value.length];
    }
    if (kind === 'Map')
      return [kind, Array.from(value as Map<unknown, unknown>, (pair, i) => pair.map((part) => this.#at(i, part)))];
    if (kind === 'Set') return [kind, Array.from(value as Set<unknown>, (item, i) => this.#at(i, item))];
    if (kind === 'Date') return [kind, String((value as Date).getTime())];
    if (kind === 'URL' || kind === 'URLSearchParams') return [kind, String(value)];
    if (isNativeError(value) || value instanceof Error) return this.#error(value);
    if (CLONED.has(kind)) return ['cloned', this.attachments.push(structuredClone(value)) - 1];
    const { toJSON } = value as { toJSON?: unknown };
    const json = this.#options.useToJson && typeof toJSON === 'function' ? toJSON.call(value) : value;
    if (json !== value) return ['toJSON', this.encode(json)];
    // Such as a Promise, a stream or a signal: all that it holds is hidden.
    if (kind !== 'Object' && Object.keys(value).length === 0) throw new Error(`it is a ${kind}`);
    return ['object', this.#fields(value)];
  }

  // Each item is its length, or the complement of its id if it has been met before.
  #views(list: Uint8Array[]): unknown {
    const kind = binaryKind(list[0]);
    let total = 0;
    const lengths = list.map((item) => {
      const id = this.#ids.get(item);
      if (id !== undefined) return ~id;
      this.#ids.set(item, this.#ids.size);
      total += item.length;
      return item.length;
    });
    const bytes = total * list[0].BYTES_PER_ELEMENT;
    const all = viewOf(kind, new ArrayBuffer(bytes), 0, bytes) as Uint8Array;
    for (let i = 0, at = 0; i < list.length; at += Math.max(0, lengths[i++])) if (lengths[i] > 0) all.set(list[i], at);
    return this.#packed(kind, all, lengths);
  }

  #packed(kind: string, all: Uint8Array, lengths: readonly number[]): unknown {
    return ['views', this.#binary(kind === 'Buffer' ? 'Uint8Array' : kind, all), lengths, kind];
  }

  #error(error: Error): unknown {
    const { cause, errors } = error as AggregateError;
    const parts = { ...(cause !== undefined && { cause }), ...(errors && { errors }) };
    const packed = packError(error);
    // One whose message is not a string crosses as text, which can have no fields.
    return ['Error', packed, 'message' in packed ? this.#fields(parts) : []];
  }

  #fields(value: object): unknown[] {
    return Object.entries(value).map(([key, item]) => [key, this.#at(key, item)]);
  }

  #at(key: string | number, value: unknown): unknown {
    this.path.push(key);
    const encoded = this.encode(value);
    this.path.pop();
    return encoded;
  }

  #binary(kind: string, value: ArrayBufferView | ArrayBufferLike): unknown {
    const { buffer, byteOffset } = ArrayBuffer.isView(value) ? value : { buffer: value, byteOffset: 0 };
    const { byteLength } = value;
    if (isSharedArrayBuffer(buffer) && !this.#options.borrowed?.has(buffer))
      return ['binary', kind, this.attachments.push(buffer) - 1, byteOffset, byteLength];
    // A copy to or from shared memory goes byte by byte, unless both sides are aligned alike.
    const at = this.#smallBytes + (byteLength < ALIGNED_BYTES ? 0 : (byteOffset - this.#smallBytes) & 7);
    if (byteLength > INLINE_BYTES && !this.#scratchOf(at + byteLength)) {
      const copy = new Uint8Array(buffer, byteOffset, byteLength).slice().buffer;
      return ['binary', kind, this.attachments.push(copy) - 1, 0, byteLength];
    }
    this.#small.push([value instanceof Uint8Array ? value : new Uint8Array(buffer, byteOffset, byteLength), at]);
    this.#smallBytes = at + byteLength;
    return ['small', kind, byteLength, at];
  }
}

// A key that is not an identifier is likely to be a caller's data, which must stay out of messages.
function showStep(key: string | number): string {
  if (typeof key === 'number') return `[${key}]`;
  return /^[a-z_$][\w$]{0,31}$/i.test(key) ? `.${key}` : '[...]';
}

/** Copies the value as it is now. Throws a TypeError that names the part of `name` that cannot cross threads. */
export function serialize(name: string, value: unknown, options: SerializeOptions): Serialized {
  let encoder: Encoder | undefined;
  try {
    if (isPlain(value)) return { text: JSON.stringify(value) };
    encoder = new Encoder(options);
    const text = TAGGED + JSON.stringify([encoder.encode(value), encoder.bytes()]);
    return encoder.attachments.length > 0 ? { text, attachments: encoder.attachments } : { text };
  } catch (cause) {
    const steps = encoder?.path.slice(0, 20).map(showStep);
    throw new TypeError(`${name}${steps?.join('') ?? ''} cannot be cloned: ${messageOf(cause)}. Send plain data.`, {
      cause,
    });
  }
}

type ViewType = { new (buffer: ArrayBufferLike, offset: number, length: number): unknown; BYTES_PER_ELEMENT?: number };

export function viewOf(kind: string, buffer: ArrayBufferLike, byteOffset: number, byteLength: number): unknown {
  if (kind.endsWith('ArrayBuffer')) return buffer;
  if (kind === 'Buffer') return Buffer.from(buffer, byteOffset, byteLength);
  const Type = (globalThis as unknown as Record<string, ViewType>)[kind];
  return new Type(buffer, byteOffset, byteLength / (Type.BYTES_PER_ELEMENT ?? 1));
}

export function deserialize({ text, attachments = [] }: Serialized): unknown {
  if (text[0] !== TAGGED) return JSON.parse(text);
  const [root, packed] = JSON.parse(text.slice(1));
  const bytes =
    typeof packed === 'string' ? Buffer.from(packed, 'base64') : Buffer.from(attachments[packed] as ArrayBuffer);
  // In the order in which the encoder met them. A container is entered before its parts, which may refer to it.
  const objects: unknown[] = [];
  const enter = <T>(object: T): T => objects[objects.push(object) - 1] as T;
  const withFields = (object: object, fields: [string, unknown][], enumerable = true): object => {
    // Not by assignment, which would give a field named __proto__ a meaning.
    for (const [key, item] of fields)
      Object.defineProperty(object, key, { value: decode(item), writable: true, enumerable, configurable: true });
    return object;
  };
  function decode(encoded: unknown): unknown {
    if (!Array.isArray(encoded)) return encoded;
    const [tag, first, second] = encoded;
    switch (tag) {
      case 'undefined':
        return undefined;
      case 'bigint':
        return BigInt(first);
      case 'number':
        return Number(first);
      case 'same':
        return objects[first];
      case 'object':
        return withFields(enter({}), first);
      case 'array':
        return withFields(enter(new Array(second)), first);
      case 'list': {
        const list = enter<unknown[]>([]);
        for (const item of first) list.push(decode(item));
        return list;
      }
      case 'Map': {
        const map = enter(new Map());
        for (const [key, item] of first) map.set(decode(key), decode(item));
        return map;
      }
      case 'Set': {
        const set = enter(new Set());
        for (const item of first) set.add(decode(item));
        return set;
      }
      case 'toJSON': {
        const id = objects.push(undefined) - 1;
        objects[id] = decode(first);
        return objects[id];
      }
      case 'binary':
        return enter(viewOf(first, attachments[second] as ArrayBufferLike, encoded[3], encoded[4]));
      case 'small': {
        const copy = new Uint8Array(second);
        copy.set(new Uint8Array(bytes.buffer, bytes.byteOffset + encoded[3], second));
        return enter(first === 'Uint8Array' ? copy : viewOf(first, copy.buffer, 0, second));
      }
      case 'views': {
        const list = enter<unknown[]>([]);
        const all = decode(first) as Uint8Array;
        objects.pop(); // the encoder gave it no id
        let at = 0;
        for (const length of second) {
          const item = length < 0 ? undefined : all.slice(at, at + length);
          at += item?.length ?? 0;
          list.push(item ? enter(encoded[3] === 'Buffer' ? Buffer.from(item.buffer) : item) : objects[~length]);
        }
        return list;
      }
      case 'Date':
        return enter(new Date(Number(first)));
      case 'URL':
        return enter(new URL(first));
      case 'URLSearchParams':
        return enter(new URLSearchParams(first));
      case 'Error':
        return withFields(enter(unpackError(first as WireError) as object), second, false);
      default:
        return enter(attachments[first]);
    }
  }
  return decode(root);
}
