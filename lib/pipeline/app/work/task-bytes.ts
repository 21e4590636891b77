// What a waiting task counts towards maxQueuedBytes.
import { isSharedArrayBuffer } from 'node:util/types';

/** Shorter strings and arrays are not counted, since maxQueued bounds what they can add up to. */
const LONG = 1024;

function ownBytes(value: unknown): number | undefined {
  if (typeof value === 'string') return value.length < LONG ? 0 : value.length;
  if (typeof value !== 'object' || value === null) return 0;
  if (ArrayBuffer.isView(value)) return isSharedArrayBuffer(value.buffer) ? 0 : value.byteLength;
  if (value instanceof ArrayBuffer) return value.byteLength;
  return value instanceof Blob ? value.size : undefined;
}

/** The size of the task's binary data, long strings and long arrays. Shared memory is never copied, so it counts as 0. */
export function taskBytes(task: unknown): number {
  let total = ownBytes(task);
  if (total !== undefined) return total;
  total = 0;
  // A Set's loop also visits what is added during it, and each object only once.
  const objects = new Set([task as object]);
  try {
    for (const object of objects) {
      const bytes = ownBytes(object);
      const parts =
        bytes !== undefined ? [] : object instanceof Map || object instanceof Set ? [...object] : Object.values(object);
      total += bytes ?? (parts.length < LONG ? 0 : 8 * parts.length);
      for (const part of parts) {
        if (typeof part === 'object' && part !== null) objects.add(part);
        else total += ownBytes(part) as number;
      }
    }
  } catch {
    // A getter has thrown. Copying the task will meet it again, and fail the call with it as the cause.
  }
  return total;
}
