// Other libraries' work on pinring's streams, and their memory as arrays. Any thread.
import { AsyncLocalStorage } from 'node:async_hooks';
import { checkFunction, checkInteger, checkOptions, show } from '../check.ts';
import { ALLOCATION_ALIGNMENT } from './addon/abi.ts';
import { addon } from './addon/load.ts';
import { checkAlive, DeviceArray, isDeviceArray } from './array.ts';
import type { Device } from './devices.ts';
import { checkFits, checkType, type ElementType } from './elements.ts';
import { currentStream } from './scope.ts';
import { newStorage, adopt as track } from './storage.ts';

/** The arrays that a library's work uses, by which {@link external} orders it. */
export interface ExternalUses {
  /** Arrays that it only reads. */
  reads?: readonly DeviceArray[];
  /** Arrays that it writes, and may read. */
  writes?: readonly DeviceArray[];
}

/** CUDA's own handles. Both are `0n` on the CPU device. */
export interface ExternalHandles {
  /** A `CUstream`, which is also a `cudaStream_t`. */
  readonly stream: bigint;
  /** The device's primary `CUcontext`. */
  readonly context: bigint;
}

/** Options of {@link adopt}. */
export interface AdoptOptions {
  /** Called once on this thread, after the array has been disposed of or collected and its queued work is done. */
  release?: () => void;
}

function checkArrays(name: string, arrays: unknown, device: Device): DeviceArray[] {
  if (!Array.isArray(arrays)) throw new TypeError(`external()'s ${name} must be a list, not ${show(arrays)}.`);
  for (const [i, array] of arrays.entries()) {
    if (!isDeviceArray(array)) throw new TypeError(`${name}[${i}] must be a DeviceArray, not ${show(array)}.`);
    if (checkAlive(array).home === device) continue;
    throw new TypeError(
      `${name}[${i}] is on ${array.device}, and external() runs on ${device.id}. Copy it there with write().`,
    );
  }
  return arrays;
}

/**
 * Calls `fn` on this thread with the context current, once all earlier work is with the driver, and resolves to its
 * value. What `fn` queues on the stream is ordered like pinring's own work. On the CPU device the earlier work has
 * finished. `fn` must not be async, and may ask pinring for nothing but `pointer()` and `adopt()`.
 */
export async function external<T>(uses: ExternalUses, fn: (handles: ExternalHandles) => T): Promise<T> {
  const { reads = [], writes = [] } = checkOptions('external()', uses, ['reads', 'writes']);
  checkFunction("external()'s second argument", fn);
  const { handle, device } = currentStream();
  const arrays = [checkArrays('reads', reads, device), checkArrays('writes', writes, device)];
  const isShared = arrays.flat().some(({ storage }) => storage.isShared);

  let outcome = {} as { value: T } | { error: unknown };
  const call = AsyncLocalStorage.bind((stream: bigint, context: bigint): void => {
    try {
      outcome = { value: fn({ stream, context }) };
    } catch (error) {
      outcome = { error };
    }
  });
  await addon().external(handle, arrays[0], arrays[1], isShared, call);
  if ('error' in outcome) throw outcome.error;
  if (!(outcome.value instanceof Promise)) return outcome.value;
  throw new TypeError("external()'s function returned a promise. It must queue all its work before it returns.");
}

// The addon cannot take an error, so it becomes an uncaught one, as from a timer.
function reportingErrors(callback: () => void): () => void {
  return AsyncLocalStorage.bind(() => {
    try {
      callback();
    } catch (error) {
      queueMicrotask(() => {
        throw error;
      });
    }
  });
}

/** An array over memory of the current device that another library owns. It counts as written by the current stream. */
export function adopt<T extends ElementType>(
  pointer: bigint | number,
  type: T,
  length: number,
  options?: AdoptOptions,
): DeviceArray<T> {
  const address = checkFits("adopt()'s pointer", pointer, false, 8) as bigint;
  const size = checkType("adopt()'s type", type).BYTES_PER_ELEMENT;
  checkInteger("adopt()'s length", length, 0, 2 ** 48 / size);
  const { release } = checkOptions('adopt()', options, ['release']);
  if (release !== undefined) checkFunction("adopt()'s release", release);
  const offset = Number(address % BigInt(ALLOCATION_ALIGNMENT));
  if (offset % size !== 0) {
    throw new RangeError(`A ${type.name} must start at a multiple of ${size} bytes, not at 0x${address.toString(16)}.`);
  }
  const { handle, device } = currentStream();
  const storage = newStorage();
  const id = addon().adopt(handle, address, length * size, storage, release && reportingErrors(release));
  return new DeviceArray(type, length, device, track(storage, id), offset, storage, false);
}
