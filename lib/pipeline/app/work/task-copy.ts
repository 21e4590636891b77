// Copies a task that has to wait, so that its caller may change it. For the application's thread.
import { isSharedArrayBuffer, isTypedArray } from 'node:util/types';
import { bytesOf } from '../../../device/elements.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import { binaryKind, deserialize, PackedViews, serialize, viewOf } from '../../shared/serialize.ts';

/** A waiting item keeps its whole block from being collected, so blocks are small. */
const BLOCK_BYTES = 16 << 10;
const PACKED_BYTES = 2 << 10;
const MAX_DEPTH = 16;
const UNUSUAL = Symbol();

const newView = (kind: string, bytes: number) => viewOf(kind, new ArrayBuffer(bytes), 0, bytes) as Uint8Array;

// Plain data is copied directly, which is several times as quick as the serializer, and shares its strings.
function copyPlain(value: unknown, seen: Set<unknown> | undefined, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH || seen?.has(value)) return UNUSUAL;
  seen?.add(value);
  if (isTypedArray(value)) {
    if (isSharedArrayBuffer(value.buffer)) return value;
    const copy = newView(binaryKind(value), value.byteLength);
    copy.set(value as Uint8Array);
    return copy;
  }
  const prototype = Object.getPrototypeOf(value);
  const isList = prototype === Array.prototype && Array.isArray(value);
  if (
    isList ? value.includes(undefined) || Object.values(value).length !== value.length : prototype !== Object.prototype
  )
    return UNUSUAL;
  const copy = (isList ? value.slice() : { ...value }) as Record<string | number, unknown>;
  for (const key of isList ? value.keys() : Object.keys(copy)) {
    if (typeof copy[key] !== 'object') continue;
    seen ??= new Set();
    copy[key] = copyPlain(copy[key], seen, depth + 1);
    if (copy[key] === UNUSUAL) return UNUSUAL;
  }
  return copy;
}

/** A value that crosses threads as `value` would now. If it cannot, the error has `task`. */
export function copyTask(value: unknown, task: unknown): unknown {
  try {
    const copy = copyPlain(value, undefined, 0);
    return copy === UNUSUAL ? deserialize(serialize('task', value, {})) : copy;
  } catch (cause) {
    throw new PinringError('CHUNK_FAILED', `A task cannot go to a producer: ${messageOf(cause)}`, { task, cause });
  }
}

/** A copy of a small typed array: some elements of a block. */
class Packed {
  readonly block: Uint8Array;
  readonly from: number;
  readonly to: number;

  constructor(block: Uint8Array, from: number, to: number) {
    this.block = block;
    this.from = from;
    this.to = to;
  }
}

/** Copies a batcher's items. Making an array costs more than copying a small one, so those of one type share blocks. */
export class ItemCopier {
  #block: Uint8Array | undefined;
  #type: unknown;
  #used = 0;

  copy(item: unknown, bytes: number): unknown {
    if (typeof item !== 'object') return item;
    // A view of shared memory has counted no bytes.
    if (bytes === 0 || bytes > PACKED_BYTES || !isTypedArray(item)) return copyTask(item, [item]);
    this.#type ??= item.constructor;
    if (item.constructor !== this.#type) return copyTask(item, [item]);
    if (!this.#block || this.#used + item.length > this.#block.length) {
      this.#block = newView(binaryKind(item), BLOCK_BYTES);
      this.#used = 0;
    }
    const from = this.#used;
    this.#block.set(item as Uint8Array, from);
    this.#used += item.length;
    return new Packed(this.#block, from, this.#used);
  }
}

/** The task that crosses threads as a list of these items' copies. */
export function joinCopies(copies: readonly unknown[]): unknown {
  if (!copies.every((copy) => copy instanceof Packed))
    return copies.map((copy) => (copy instanceof Packed ? copy.block.subarray(copy.from, copy.to) : copy));
  const runs: Uint8Array[] = [];
  for (let i = 0, first = 0; i < copies.length; i++) {
    const { block, to } = copies[i];
    if (copies[i + 1]?.block === block && copies[i + 1].from === to) continue;
    runs.push(bytesOf(block.subarray(copies[first].from, to)));
    first = i + 1;
  }
  const lengths = copies.map(({ from, to }) => to - from);
  return new PackedViews(binaryKind(copies[0].block), runs, lengths);
}
