// The arguments of videoFrames().
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkFunction, checkInteger, checkOptions, checkSignal, describe, show } from '../../check.ts';
import type { PinringError } from '../../errors.ts';
import {
  PICTURE_KEYS,
  type PictureOptions,
  type PictureSettings,
  type PixelType,
  pictureSettingsOf,
} from '../options.ts';
import type { Selection } from './messages.ts';

/** Options of {@link videoFrames}. */
export interface VideoOptions<T extends PixelType = PixelType> extends PictureOptions<T> {
  /** The most frames in one step. Default 32. */
  batch?: number;
  /** Takes the frame that is showing at `from`, and again this many times a second. Default: every frame, once. */
  fps?: number;
  /** The first second to take, in each file. Default 0. */
  from?: number;
  /** The first second not to take. Default: the file's end. */
  to?: number;
  /** Ends the loop, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** Is given the error of a file that cannot be read to its end, and the next file goes on. Default: the loop throws. */
  onError?: (error: PinringError<string>) => unknown;
}

export interface VideoSettings extends PictureSettings, Pick<VideoOptions, 'signal' | 'onError'> {
  paths: string[];
  batch: number;
  selection: Selection;
}

const MAX_BATCH = 4096;
const MAX_FPS = 1000;

function checkRange(name: string, value: unknown, range: string, isInRange: (value: number) => boolean): number {
  if (typeof value !== 'number') throw new TypeError(`${name} must be a number, not ${show(value)}.`);
  if (!isInRange(value)) throw new RangeError(`${name} must be ${range}, not ${value}.`);
  return value;
}

function pathOf(file: unknown): string {
  if (typeof file === 'string') return resolve(file);
  if (file instanceof URL && file.protocol === 'file:') return fileURLToPath(file);
  throw new TypeError(`videoFrames() takes a path or a file URL, or a list of those, not ${describe(file)}.`);
}

export function videoSettingsOf(files: unknown, options: VideoOptions): VideoSettings {
  const paths = (Array.isArray(files) ? Array.from(files) : [files]).map(pathOf);
  const keys = [...PICTURE_KEYS, 'batch', 'fps', 'from', 'to', 'signal', 'onError'];
  const given = checkOptions('videoFrames()', options, keys);
  const { batch = 32, fps, from = 0, to = Infinity, onError } = given;
  checkRange('from', from, 'a time of 0 or more', (it) => it >= 0 && it < Infinity);
  checkRange('to', to, `no earlier than from (${from})`, (it) => it >= from);
  if (fps !== undefined) checkRange('fps', fps, `above 0 and at most ${MAX_FPS}`, (it) => it > 0 && it <= MAX_FPS);
  if (onError !== undefined) checkFunction('onError', onError);
  return {
    ...pictureSettingsOf(given),
    paths,
    batch: checkInteger('batch', batch, 1, MAX_BATCH),
    selection: { from, to, fps },
    signal: checkSignal(given.signal),
    onError,
  };
}
