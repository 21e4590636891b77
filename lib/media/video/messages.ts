// What videoFrames() and its worker tell each other.
import type { FrameResizer } from '../../device/addon/media.ts';
import type { ArrayHandle } from '../../device/array.ts';
import type { DeviceId } from '../../device/devices.ts';
import type { ErrorDetails, PinringError } from '../../errors.ts';
import type { Engines } from './codecs.ts';

/** Which frames to take from each file. */
export interface Selection {
  from: number;
  to: number;
  fps: number | undefined;
}

export interface VideoWorkerData {
  parentId: number;
  addonPath: string;
  device: DeviceId;
  /** Null where ffmpeg decodes. */
  engines: Engines | null;
  paths: string[];
  selection: Selection;
  resizer: FrameResizer;
  batch: number;
  frameBytes: number;
  /** The worker fills these by turns, each with one step. */
  buffers: Record<'pixels' | 'geometry', ArrayHandle<Uint8ArrayConstructor>>[];
}

/** `free` gives back the buffer of the oldest step. */
export type ToVideoWorker = 'free' | 'stop';

/** An error with an `index` costs only that file. */
export type FromVideoWorker =
  | { type: 'step'; buffer: number; times: number[]; files: number[] }
  | { type: 'error'; code: PinringError['code']; message: string; details: ErrorDetails }
  | { type: 'end' }
  | { type: 'stopped' };

export const GEOMETRY_BYTES = 6 * Float32Array.BYTES_PER_ELEMENT;
