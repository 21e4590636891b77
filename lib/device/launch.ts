// Checks a launch's shape and arguments, and packs them into the scratch for native/bindings/kernels.cc.
import { checkBoolean, checkInteger, checkOptions, isObject, show } from '../check.ts';
import * as abi from './addon/abi.ts';
import type { KernelLimits } from './addon/interface.ts';
import { addon, scratch } from './addon/load.ts';
import { checkAlive, type DeviceArray, isDeviceArray } from './array.ts';
import type { Device } from './devices.ts';
import { bytesOf, checkFits, type ElementType, infoOf, typeOfView, type View } from './elements.ts';
import { bfloat16, float16 } from './halves.ts';
import type { StreamState } from './scope.ts';

/** A kernel parameter, as its compiler sees it. For a pointer, `kind` and `bytes` describe what it points to. */
export interface Parameter {
  /** `other` is a struct, a vector type or a pointer pointed to. `half` is float16, `bfloat` bfloat16. Enums are integers. */
  kind: 'int' | 'uint' | 'char' | 'bool' | 'float' | 'half' | 'bfloat' | 'void' | 'other';
  bytes: number;
  alignment: number;
  pointer: boolean;
  /** A pointer to const: the kernel only reads the array. */
  constant: boolean;
  /** Only for pinring's own kernels: the array's old contents have no part in the result. */
  overwrites?: boolean;
}

/** What one kernel allows on one device. */
export interface LaunchLimits extends KernelLimits {
  /** It needs a cooperative launch. */
  syncsGrid: boolean;
}

/** A size in one, two or three dimensions. */
export type Extent = number | readonly number[];

/** `threads` is rounded up to whole blocks, so the kernel must check its index. A launch of 0 does nothing. */
export type LaunchShape =
  | {
      /** How many threads are needed in all. */
      threads: Extent;
      /** Threads in a block. Default: 256, 16 x 16 or 8 x 8 x 4. */
      block?: Extent;
      /** Dynamic shared memory for each block. Default 0. */
      sharedBytes?: number;
      /** Makes all blocks resident at once, as `grid.sync()` needs. There may be `maxBlocks()` of them at most. */
      cooperative?: boolean;
    }
  | {
      /** How many blocks. */
      grid: Extent;
      /** Threads in a block. */
      block: Extent;
      /** Dynamic shared memory for each block. Default 0. */
      sharedBytes?: number;
      /** Makes all blocks resident at once, as `grid.sync()` needs. There may be `maxBlocks()` of them at most. */
      cooperative?: boolean;
    };

/**
 * For a pointer: a DeviceArray, a pinned typed array, an address from `pointer()`, or null.
 * For a struct: a view of its bytes.
 */
export type KernelArgument = DeviceArray | ArrayBufferView | number | bigint | boolean | null;

const argumentBytes = new Uint8Array(scratch.buffer, 0, abi.MAX_ARGUMENT_BYTES);
const values = new DataView(scratch.buffer, 0, abi.MAX_ARGUMENT_BYTES);
const GRID = abi.LAUNCH_GRID;
const BLOCK = abi.LAUNCH_BLOCK;

const MAX_GRID = [2 ** 31 - 1, 65535, 65535];
const MAX_BLOCK = [1024, 1024, 64];
const MAX_THREADS = [2 ** 41, 2 ** 26, 2 ** 22];
const DEFAULT_BLOCKS: readonly Extent[] = [256, [16, 16], [8, 8, 4]];
const SHAPE_KEYS = ['threads', 'grid', 'block', 'sharedBytes', 'cooperative'];

function packExtent(name: string, extent: unknown, at: number, min: number, max: readonly number[]): void {
  scratch[at + 1] = scratch[at + 2] = 1;
  if (!Array.isArray(extent)) {
    scratch[at] = checkInteger(name, extent, min, max[0]);
    return;
  }
  if (extent.length < 1 || extent.length > 3)
    throw new RangeError(`${name} takes 1 to 3 numbers, not ${show(extent)}.`);
  for (let i = 0; i < extent.length; i++) scratch[at + i] = checkInteger(name, extent[i], min, max[i]);
}

const volume = (at: number): number => scratch[at] * scratch[at + 1] * scratch[at + 2];

const isWhole = (value: unknown, min: number, max: number): value is number =>
  typeof value === 'number' && (value | 0) === value && value >= min && value <= max;

/** The common shapes: one dimension, and nothing wrong. False for any other. */
function packPlainShape(shape: Record<string, unknown>, limits: LaunchLimits): boolean {
  for (const key in shape)
    if (key !== 'threads' && key !== 'grid' && key !== 'block' && key !== 'sharedBytes') return false;
  const { threads, grid, sharedBytes = 0, block = grid === undefined ? DEFAULT_BLOCKS[0] : undefined } = shape;
  if (!isWhole(block, 1, limits.maxThreadsPerBlock) || !isWhole(sharedBytes, 0, limits.maxSharedBytes)) return false;
  const count = threads ?? grid;
  if ((threads === undefined) === (grid === undefined) || !isWhole(count, 0, MAX_GRID[0])) return false;
  scratch[GRID] = threads === undefined ? count : Math.ceil(count / block);
  scratch[BLOCK] = block;
  scratch[GRID + 1] = scratch[GRID + 2] = scratch[BLOCK + 1] = scratch[BLOCK + 2] = 1;
  scratch[abi.LAUNCH_SHARED_BYTES] = sharedBytes;
  return true;
}

/** Gives whether the launch is cooperative. */
function packShape(shape: unknown, limits: LaunchLimits): boolean {
  if (isObject(shape) && packPlainShape(shape, limits)) return false;
  if (!isObject(shape) || (shape.threads === undefined) === (shape.grid === undefined)) {
    throw new TypeError(`A launch begins with { threads } or { grid, block }, not ${show(shape)}.`);
  }
  const {
    threads,
    grid,
    block,
    sharedBytes = 0,
    cooperative = false,
  } = checkOptions("A launch's shape", shape, SHAPE_KEYS);
  scratch[abi.LAUNCH_SHARED_BYTES] = checkInteger('sharedBytes', sharedBytes, 0, limits.maxSharedBytes);
  if (threads === undefined) {
    packExtent('grid', grid, GRID, 0, MAX_GRID);
    packExtent('block', block, BLOCK, 1, MAX_BLOCK);
  } else {
    packExtent('threads', threads, GRID, 0, MAX_THREADS);
    packExtent('block', block ?? DEFAULT_BLOCKS[Array.isArray(threads) ? threads.length - 1 : 0], BLOCK, 1, MAX_BLOCK);
    if (block === undefined && volume(BLOCK) > limits.maxThreadsPerBlock) {
      packExtent('block', limits.maxThreadsPerBlock, BLOCK, 1, MAX_BLOCK);
    }
    for (let i = 0; i < 3; i++) {
      scratch[GRID + i] = checkInteger(
        'threads / block',
        Math.ceil(scratch[GRID + i] / scratch[BLOCK + i]),
        0,
        MAX_GRID[i],
      );
    }
  }
  if (volume(BLOCK) > limits.maxThreadsPerBlock) {
    throw new RangeError(`block has ${volume(BLOCK)} threads, and this kernel allows ${limits.maxThreadsPerBlock}.`);
  }
  return checkBoolean('cooperative', cooperative);
}

// The driver's answer may have to wait for a kernel that another thread is loading, so launches ask only once.
const residentBlocks = new WeakMap<LaunchLimits, Map<number, number | undefined>>();

/** For the block in the scratch. Undefined while the kernel is being compiled. */
function maxPackedBlocks(kernel: number, limits: LaunchLimits): number | undefined {
  const known = residentBlocks.get(limits) ?? new Map<number, number | undefined>();
  const [threads, sharedBytes] = [volume(BLOCK), scratch[abi.LAUNCH_SHARED_BYTES]];
  const key = sharedBytes * 2048 + threads;
  const count = known.get(key) ?? addon().maxBlocks(kernel, threads, sharedBytes);
  residentBlocks.set(limits, known.set(key, count));
  return count;
}

/** Undefined while the kernel is being compiled. */
export function maxBlocks(
  kernel: number,
  limits: LaunchLimits,
  block: Extent,
  sharedBytes: number,
): number | undefined {
  packShape({ grid: 1, block, sharedBytes }, limits);
  return maxPackedBlocks(kernel, limits);
}

function checkCooperation(name: string, kernel: number, limits: LaunchLimits, cooperative: boolean): void {
  if (!cooperative) {
    throw new TypeError(
      `${name} synchronises its whole grid, which would fault the GPU in a plain launch. ` +
        'Add cooperative: true to the shape, and launch at most maxBlocks(block) blocks.',
    );
  }
  const most = maxPackedBlocks(kernel, limits) ?? Number.POSITIVE_INFINITY;
  if (volume(GRID) <= most) return;
  throw new RangeError(
    `A cooperative launch of ${name} has ${volume(GRID)} blocks, and only ${most} of this size can be resident. ` +
      'Take the grid from maxBlocks(block, sharedBytes), and let each block loop over its share.',
  );
}

function describe({ kind, bytes, pointer, constant }: Parameter): string {
  const sized = { int: `int${bytes * 8}_t`, uint: `uint${bytes * 8}_t`, float: bytes === 8 ? 'double' : 'float' };
  const base = sized[kind as keyof typeof sized] ?? (kind === 'other' ? `a ${bytes}-byte type` : kind);
  return `${constant ? 'const ' : ''}${base}${pointer ? '*' : ''}`;
}

function accepts({ kind, bytes }: Parameter, type: ElementType): boolean {
  if (kind === 'void' || kind === 'other') return true;
  if (bytes !== type.BYTES_PER_ELEMENT) return false;
  const given = infoOf(type).parameterKind;
  if (given === 'uint' && (kind === 'bool' || kind === 'half' || kind === 'bfloat')) return true;
  return kind === 'char' || kind === given;
}

const couldHoldAddress = ({ kind, bytes }: Parameter): boolean => bytes >= 8 && kind !== 'float';

export function accessOf(parameter: Parameter): number {
  if (!parameter.constant) return parameter.overwrites ? abi.ACCESS_OVERWRITE : abi.ACCESS_WRITE;
  return parameter.kind === 'void' || couldHoldAddress(parameter) ? abi.ACCESS_READ_ADDRESSES : abi.ACCESS_READ;
}

/** Addresses lie between 2^32 and 2^48, which leaves out most counts, and all but the tiniest floats. */
const looksLikeAddress = (at: number): boolean => values.getUint16(at + 6) === 0 && values.getUint16(at + 4) !== 0;

/** A parameter with its place in the packed arguments. */
interface Formal extends Parameter {
  name: string;
  at: number;
  access: number;
  /** The element type that passed last time. */
  accepted: ElementType | undefined;
}

function packValue(formal: Formal, value: unknown): void {
  const { kind, bytes, name, at } = formal;
  if (bytes === 4 && (kind === 'int' || kind === 'uint') && isWhole(value, 0, 2 ** 31)) {
    values.setUint32(at, value, true);
  } else if (kind === 'float') {
    if (typeof value !== 'number') throw new TypeError(`${name} must be a number, not ${show(value)}.`);
    if (bytes === 8) values.setFloat64(at, value, true);
    else values.setFloat32(at, value, true);
  } else if (kind === 'bool') {
    if (typeof value !== 'boolean') throw new TypeError(`${name} must be true or false, not ${show(value)}.`);
    values.setUint8(at, Number(value));
  } else if ((kind === 'half' || kind === 'bfloat') && typeof value === 'number') {
    values.setUint16(at, (kind === 'half' ? float16 : bfloat16).toBits(value), true);
  } else if (kind === 'other' || kind === 'half' || kind === 'bfloat') {
    if (!ArrayBuffer.isView(value) || value.byteLength !== bytes) {
      const wanted = `${kind === 'other' ? '' : 'a number, or '}a typed array or DataView of its ${bytes} bytes`;
      throw new TypeError(`${name} must be ${wanted}, not ${show(value)}.`);
    }
    argumentBytes.set(bytesOf(value), at);
  } else {
    const whole = checkFits(name, value, kind === 'char' ? (value as number) < 0 : kind === 'int', bytes);
    if (typeof whole === 'bigint') values.setBigUint64(at, whole, true);
    else if (bytes === 4) values.setUint32(at, whole, true);
    else if (bytes === 2) values.setUint16(at, whole, true);
    else values.setUint8(at, whole);
  }
}

function checkPointee(formal: Formal, type: ElementType, byteOffset: number): void {
  if (type !== formal.accepted && !accepts(formal, type)) {
    throw new TypeError(`${formal.name} cannot take an array of type ${type.name}.`);
  }
  formal.accepted = type;
  if (formal.alignment > 1 && byteOffset % formal.alignment !== 0) {
    throw new RangeError(`${formal.name} needs an array that starts at a multiple of ${formal.alignment} bytes.`);
  }
}

function pinnedBytes(formal: Formal, value: unknown): Uint8Array {
  const type = typeOfView(value);
  const bytes = type && bytesOf(value as View);
  if (!type || !bytes || !addon().isPinned(bytes)) {
    const remedy = type ? ' Copy it to the device with array(), or make it with pinned().' : '';
    throw new TypeError(
      `${formal.name} must be a DeviceArray, not ${type ? 'pageable memory' : show(value)}.${remedy}`,
    );
  }
  checkPointee(formal, type, addon().misalignment(bytes, 256));
  return bytes;
}

const devicesWithRawAddresses = new Set<Device>();

/** Nothing tells which chunks share the memory at such an address, so from now on the device's graphs keep them in order. */
function noteRawAddress(device: Device): void {
  if (devicesWithRawAddresses.has(device)) return;
  addon().noteRawAddress(device.number);
  devicesWithRawAddresses.add(device);
}

/** Where each parameter starts in the packed arguments. */
export function offsetsOf(parameters: readonly Parameter[]): number[] {
  let end = 0;
  return parameters.map(({ pointer, alignment, bytes }) => {
    const at = Math.ceil(end / (pointer ? 8 : alignment)) * (pointer ? 8 : alignment);
    end = at + (pointer ? 8 : bytes);
    return at;
  });
}

/** The parameters of one kernel. */
export class Signature {
  readonly #name: string;
  readonly #formals: Formal[] = [];
  readonly #bytes: number = 0;
  readonly #padding: number[] = [];
  /** Where an address could lie inside a struct or an integer. */
  readonly #wideWords: number[] = [];

  constructor(name: string, parameters: readonly Parameter[]) {
    this.#name = name;
    for (const [i, at] of offsetsOf(parameters).entries()) {
      const parameter = parameters[i];
      for (let gap = this.#bytes; gap < at; gap++) this.#padding.push(gap);
      const label = `Argument ${i + 1} of ${name} (${describe(parameter)})`;
      const { kind, bytes, pointer, constant } = parameter;
      // Not by spreading: every kernel's formals must have one shape, or launching slows.
      this.#formals.push({
        kind,
        bytes,
        alignment: parameter.alignment,
        pointer,
        constant,
        name: label,
        at,
        access: accessOf(parameter),
        accepted: undefined,
      });
      this.#bytes = at + (parameter.pointer ? 8 : parameter.bytes);
      if (pointer || !couldHoldAddress(parameter)) continue;
      for (let word = at; word + 8 <= this.#bytes; word += Math.min(8, parameter.alignment)) this.#wideWords.push(word);
    }
    if (this.#bytes > abi.MAX_ARGUMENT_BYTES) {
      throw new RangeError(
        `${name} takes ${this.#bytes} bytes of arguments; the limit is ${abi.MAX_ARGUMENT_BYTES}. Pass an array.`,
      );
    }
  }

  launch(stream: StreamState, kernel: number, limits: LaunchLimits, shape: unknown, args: readonly unknown[]): void {
    const formals = this.#formals;
    const cooperative = packShape(shape, limits);
    if (cooperative || limits.syncsGrid) checkCooperation(this.#name, kernel, limits, cooperative);
    if (args.length !== formals.length) {
      const list = formals.map(describe).join(', ');
      throw new TypeError(
        `${this.#name} takes ${formals.length} arguments (${list}) after its shape, not ${args.length}.`,
      );
    }
    let next = abi.LAUNCH_POINTERS;
    let views: Uint8Array[] | undefined;
    for (let i = 0; i < formals.length; i++) {
      const formal = formals[i];
      const value = args[i];
      if (!formal.pointer) {
        packValue(formal, value);
        continue;
      }
      // An empty typed array has no pages to lock, and so no address.
      if (value === null || typeof value === 'bigint' || (ArrayBuffer.isView(value) && value.byteLength === 0)) {
        const address = typeof value === 'bigint' ? value : 0n;
        values.setBigUint64(formal.at, checkFits(formal.name, address, false, 8) as bigint, true);
        if (address !== 0n) noteRawAddress(stream.device);
        continue;
      }
      if (isDeviceArray(value)) {
        checkPointee(formal, checkAlive(value).type, value.byteOffset);
        if (value.home !== stream.device) {
          throw new TypeError(
            `${formal.name} is on ${value.device}, and the launch is on ${stream.device.id}. ` +
              'Copy it across with write(), or launch in a task on its device.',
          );
        }
        scratch[next + abi.POINTER_ARRAY] = value.handle;
        scratch[next + abi.POINTER_OFFSET] = value.byteOffset;
      } else {
        views = [...(views ?? []), pinnedBytes(formal, value)];
        scratch[next + abi.POINTER_ARRAY] = scratch[next + abi.POINTER_OFFSET] = 0;
      }
      scratch[next + abi.POINTER_PLACE] = formal.at;
      scratch[next + abi.POINTER_ACCESS] = formal.access;
      scratch[next + abi.POINTER_BYTES] = (value as ArrayBufferView).byteLength;
      next += abi.POINTER_FIELDS;
    }
    if (volume(GRID) === 0) return;
    // What an earlier call left between the arguments must not look like a changed argument to a graph.
    for (const at of this.#padding) argumentBytes[at] = 0;
    scratch[abi.LAUNCH_STREAM] = stream.handle;
    scratch[abi.LAUNCH_KERNEL] = kernel;
    scratch[abi.LAUNCH_COOPERATIVE] = cooperative ? 1 : 0;
    scratch[abi.LAUNCH_MAY_HOLD_ADDRESS] = this.#wideWords.some(looksLikeAddress) ? 1 : 0;
    scratch[abi.LAUNCH_ARGUMENT_BYTES] = this.#bytes;
    scratch[abi.LAUNCH_POINTER_COUNT] = (next - abi.LAUNCH_POINTERS) / abi.POINTER_FIELDS;
    if (views) addon().launch(...views);
    else addon().launch();
  }
}
