import { randomUUID } from 'node:crypto';
import { checkInteger, isObject, show } from '../check.ts';
import { PinringError } from '../errors.ts';
import { brand } from '../thread-state.ts';
import { addon } from './addon/load.ts';
import { type Device, type DeviceId, findDevice } from './devices.ts';
import {
  bytesOf,
  checkElement,
  checkType,
  type Element,
  type ElementType,
  elementBytes,
  infoOf,
  type OwnView,
  sameType,
  type TypeOf,
  typeNamed,
  typeOfView,
  type View,
} from './elements.ts';
import { modelRuns } from './model-runs.ts';
import { afterOutput, currentStream } from './scope.ts';
import { adopt, allocate, newStorage, type Storage } from './storage.ts';

declare const elementType: unique symbol;

/** From `share()`. It survives structured cloning, and `array(handle)` opens it in any thread of the process. */
export interface ArrayHandle<T extends ElementType = ElementType> {
  /** Names the array within this process. */
  readonly token: string;
  /** The element type's name, such as `'Float32Array'`. */
  readonly type: string;
  /** Where the array starts in its allocation. */
  readonly byteOffset: number;
  /** In elements. */
  readonly length: number;
  /** Only for the type checker. */
  readonly [elementType]?: T;
}

/** An array in a device's memory. Its methods queue work on the current stream, and none blocks. */
export class DeviceArray<T extends ElementType = ElementType> {
  /** The element type, such as `Float32Array` or `float16`. */
  readonly type: T;
  /** In elements. */
  readonly length: number;
  /** @internal */
  readonly home: Device;
  /** @internal */
  readonly handle: number;
  /** @internal */
  readonly byteOffset: number;
  /** @internal */
  storage: Storage;
  /** @internal */
  readonly isView: boolean;

  /** @internal */
  constructor(type: T, length: number, home: Device, handle: number, at: number, storage: Storage, isView: boolean) {
    this.type = type;
    this.length = length;
    this.home = home;
    this.handle = handle;
    this.byteOffset = at;
    this.storage = storage;
    this.isView = isView;
  }

  /** The device that holds it. */
  get device(): DeviceId {
    return this.home.id;
  }

  /** Its size. */
  get byteLength(): number {
    return this.length * this.type.BYTES_PER_ELEMENT;
  }

  /** Copies it to the host, into a new typed array. */
  read(): Promise<OwnView<T>>;
  /** Copies it into a typed array of the same type and length, and resolves to that. */
  read<V extends View<T>>(into: V): Promise<V>;
  async read(into?: View<T>): Promise<View<T>> {
    checkAlive(this);
    const target = into === undefined ? (new this.type(this.length) as View<T>) : into;
    const bytes = this.#checkView('read()', target);
    if (bytes.length === 0) return target;
    const { handle } = currentStream(this.home);
    await afterOutput(this.home, addon().copy(handle, bytes, 0, this.handle, this.byteOffset, bytes.length, true));
    return target;
  }

  /** Copies in an array of the same type and length, from the host or any device. Resolves when the source may be reused. */
  async write(source: View<T> | DeviceArray<T>): Promise<void> {
    const { handle, byteOffset, byteLength } = checkAlive(this);
    if (!(source instanceof DeviceArray)) {
      const bytes = this.#checkView('write()', source);
      if (byteLength > 0)
        await addon().copy(currentStream(this.home).handle, handle, byteOffset, bytes, 0, byteLength, true);
      return;
    }
    this.#checkMatch('write()', checkAlive(source).type, source.length);
    if (byteLength === 0) return;
    // Only a GPU can copy between itself and a CPU device.
    const stream = currentStream(this.home.kind === 'cpu' && source.home.kind === 'cuda' ? source.home : this.home);
    await addon().copy(stream.handle, handle, byteOffset, source.handle, source.byteOffset, byteLength, true);
  }

  /** Sets every element. */
  fill(value: Element<T> | number): this {
    checkAlive(this);
    const element = elementBytes(this.type, checkElement("fill()'s value", value, this.type));
    if (this.length === 0) return this;
    addon().fill(currentStream(this.home).handle, this.handle, this.byteOffset, this.length, element);
    return this;
  }

  /** A view of some elements. Negative places count from the end. It dies when the array that it came from is disposed. */
  subarray(begin = 0, end: number = this.length): DeviceArray<T> {
    const { type, length, home, handle, byteOffset, storage } = checkAlive(this);
    const place = (name: string, at: number): number =>
      checkInteger(name, at, -length, length) < 0 ? at + length : at;
    const first = place("subarray()'s begin", begin);
    const last = place("subarray()'s end", end);
    if (last < first) throw new RangeError(`subarray()'s end (${end}) lies before its begin (${begin}).`);
    return new DeviceArray(
      type,
      last - first,
      home,
      handle,
      byteOffset + first * type.BYTES_PER_ELEMENT,
      storage,
      true,
    );
  }

  /** The same memory as another type. No value is converted. It dies when the array that it came from is disposed. */
  view<U extends ElementType>(type: U): DeviceArray<U> {
    const { home, handle, byteOffset, byteLength, storage } = checkAlive(this);
    const { name, BYTES_PER_ELEMENT: bytes } = checkType("view()'s type", type);
    if (byteOffset % bytes !== 0 || byteLength % bytes !== 0) {
      throw new RangeError(
        `A ${name} view needs a start and a size that are multiples of ${bytes} bytes, ` +
          `not ${byteOffset} and ${byteLength}. Cut the array with subarray().`,
      );
    }
    return new DeviceArray(type, byteLength / bytes, home, handle, byteOffset, storage, true);
  }

  /** A handle for another thread. Do not dispose of this array until that thread has opened the handle. */
  share(): ArrayHandle<T> {
    const { storage } = checkAlive(this);
    if (storage.ofChunk)
      throw new TypeError("A chunk's array cannot be shared. Copy it into an array of your own with write().");
    storage.token ??= randomUUID();
    storage.isShared = true;
    addon().share(this.handle, storage.token);
    const part = { type: this.type.name, byteOffset: this.byteOffset, length: this.length };
    return { token: tokenFor(storage.token, part), ...part };
  }

  /**
   * Its address on the device. The current stream counts as writing to it until another stream uses the array;
   * take the pointer again after that.
   */
  pointer(): bigint {
    return addon().pointer(currentStream(checkAlive(this).home).handle, this.handle) + BigInt(this.byteOffset);
  }

  /** Lets go of the memory, which is freed when its queued work is done. Never blocks; twice is fine. */
  dispose(): void {
    if (this.isView) {
      this.storage = { alive: false, ofChunk: false };
    } else {
      this.storage.alive = false;
      addon().release(this.handle);
    }
  }

  /** The same as {@link dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `DeviceArray(${this.type.name}, ${this.length}) on ${this.device}`;
  }

  #checkView(method: string, view: unknown): Uint8Array {
    const type = typeOfView(view);
    const { host } = infoOf(this.type);
    if (!type) throw new TypeError(`${method} takes a ${host.name}, not ${show(view)}.`);
    if (type !== host && !sameType(type, this.type)) {
      throw new TypeError(`${method} takes a ${host.name}, not a ${type.name}.`);
    }
    this.#checkMatch(method, this.type, (view as View).length);
    return hostBytes(method, view as View);
  }

  #checkMatch(method: string, type: ElementType, length: number): void {
    if (!sameType(type, this.type)) throw new TypeError(`${method} takes a ${this.type.name}, not a ${type.name}.`);
    if (length === this.length) return;
    throw new RangeError(`${method} takes an array of length ${this.length}, not ${length}. Cut one with subarray().`);
  }
}
const ARRAY_MARK = brand(DeviceArray, 'array');

/** The same as `instanceof`, and under Bun ten times as quick. */
export function isDeviceArray(value: unknown): value is DeviceArray {
  return (value as Record<symbol, unknown> | null | undefined)?.[ARRAY_MARK] === true;
}

// Another thread copies these bytes later, and a buffer that shrank meanwhile would crash it.
function hostBytes(method: string, view: View): Uint8Array {
  if ((view.buffer as ArrayBuffer).resizable) throw new TypeError(`${method} cannot use a resizable ArrayBuffer.`);
  return view.length === 0 ? new Uint8Array(0) : bytesOf(view);
}

export function checkAlive<A extends DeviceArray>(array: A): A {
  if (array.storage.alive) return array;
  throw new PinringError(
    'DISPOSED',
    array.storage.ofChunk
      ? "A chunk's arrays die with its iteration. To keep the data, write() it into an array of your own."
      : 'This array has been disposed.',
  );
}

/** A new array on the current device. With `contents` false, the caller must write all of it next. */
export function createArray<T extends ElementType>(
  type: T,
  length: number,
  contents: Uint8Array | boolean,
): DeviceArray<T> {
  const stream = currentStream();
  const storage = newStorage();
  const handle = allocate(stream, storage, length * type.BYTES_PER_ELEMENT, contents);
  return new DeviceArray(type, length, stream.device, handle, 0, storage, false);
}

// A token repeats the handle's other fields, so that a change to one of them shows.
function tokenFor(allocation: string, { type, byteOffset, length }: Omit<ArrayHandle, 'token'>): string {
  return `${allocation}/${type}/${byteOffset}/${length}`;
}

function open({ token, type: typeName, byteOffset, length }: ArrayHandle): DeviceArray {
  const [allocation] = token.split('/', 1);
  const type = typeNamed(typeName);
  if (!type) throw new TypeError(`This handle is not from share(): its type is ${show(typeName)}.`);
  const start = checkInteger("A handle's byteOffset", byteOffset, 0);
  const end = start + checkInteger("A handle's length", length, 0) * type.BYTES_PER_ELEMENT;
  const storage = { ...newStorage(), isShared: true };
  modelRuns.mayMatter = true;
  const opened = addon().openShare(allocation, storage);
  if (!opened) {
    throw new PinringError(
      'DISPOSED',
      'This handle names no array: all its holders let go, or it is not from share().',
    );
  }
  if (end > opened.bytes || start % type.BYTES_PER_ELEMENT !== 0) {
    addon().release(opened.id);
    throw new RangeError('This handle is not from share(): it reaches outside its array.');
  }
  if (token !== tokenFor(allocation, { type: typeName, byteOffset, length })) {
    addon().release(opened.id);
    throw new TypeError(
      'This handle is not from share(): it has been changed. Share a subarray() for part of an array.',
    );
  }
  return new DeviceArray(type, length, findDevice(opened.device), adopt(storage, opened.id), start, storage, false);
}

/** A zeroed array on the current device. */
export function array<T extends ElementType>(type: T, length: number): DeviceArray<T>;
/** An array on the current device, with the contents that `source` has at this call. */
export function array<V extends View>(source: V): DeviceArray<TypeOf<V>>;
/** Opens a handle from `share()`. The memory lives until every holder has let go. */
export function array<T extends ElementType>(handle: ArrayHandle<T>): DeviceArray<T>;
export function array(source: unknown, length?: number): DeviceArray {
  if (typeof source === 'function') {
    return createArray(checkType("array()'s type", source), checkInteger("array()'s length", length, 0), true);
  }
  const type = typeOfView(source);
  if (type) return createArray(type, (source as View).length, hostBytes('array()', source as View));
  if (isObject(source) && typeof source.token === 'string') return open(source as unknown as ArrayHandle);
  throw new TypeError(
    `array() takes a type and a length, a typed array, or a handle from share(), not ${show(source)}.`,
  );
}
