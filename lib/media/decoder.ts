// imageDecoder(): checks a call and owns its arrays. native/media/images.cc does the work.
import { checkOptions, isObject, show } from '../check.ts';
import { type Instance, loadOnCurrentDevice } from '../compiler/instances.ts';
import { prepare } from '../compiler/request.ts';
import { addon } from '../device/addon/load.ts';
import { checkAlive, type DeviceArray, isDeviceArray } from '../device/array.ts';
import { type Device, findDeviceLater } from '../device/devices.ts';
import { bytesOf, type ElementType, sameType } from '../device/elements.ts';
import { currentDeviceName, currentStream } from '../device/scope.ts';
import { Stream } from '../device/stream.ts';
import { PinringError } from '../errors.ts';
import { jpegLibraryFor } from '../platform/jpeg-libraries.ts';
import { GrowingArray } from './growing-array.ts';
import { type ImageDecoderOptions, type PixelType, type Settings, settingsOf } from './options.ts';
import { type ImageRegion, packRegions } from './regions.ts';
import source from './resize.cu';
import abi from './resize-abi.cuh';

/** JPEG or PPM files, one after another: a chunk's ragged field, or arrays of your own in the same form. */
export interface ImageFiles {
  /** How many files there are. */
  readonly length: number;
  /** Their bytes. */
  readonly values: DeviceArray<Uint8ArrayConstructor>;
  /** `length + 1` entries. File i is the values from `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: DeviceArray<Int32ArrayConstructor>;
}

/** A batch of images: one for each file, or for each region if there are any. */
export interface DecodedImages<T extends PixelType = PixelType> {
  /** Each image's values. All are 0 if its file could not be decoded. */
  readonly pixels: DeviceArray<T>;
  /** For each image, 1 if its file was decoded, else 0. */
  readonly ok: DeviceArray<Uint8ArrayConstructor>;
  /** For each image, 0 if its file was decoded, else why not, as an index into `decodeReasons`. */
  readonly reasons: DeviceArray<Uint8ArrayConstructor>;
  /**
   * For each image, `[width, height, scaleX, scaleY, left, top]`. The first two are the upright original's. Its point
   * (x, y) lies at (x * scaleX + left, y * scaleY + top) in the image. All are 0 if the file could not be decoded.
   */
  readonly geometry: DeviceArray<Float32ArrayConstructor>;
}

/** Options of one call of an {@link ImageDecoder}. */
export interface DecodeOptions<T extends PixelType = PixelType> {
  /**
   * Where to put the results; an array alone is for the pixels. Each may be longer than the batch needs. Default: the
   * decoder's own arrays, which throw `DISPOSED` once a later call has reused them.
   */
  out?: DeviceArray<T> | Partial<DecodedImages<T>>;
  /** Parts to cut from the full-size pictures. Each gives one image, in this order. Default: each file whole. */
  regions?: readonly ImageRegion[];
}

/** From {@link imageDecoder}. */
export interface ImageDecoder<T extends PixelType = PixelType> extends Disposable {
  /** Queues the decoding of a batch on the current stream, and returns at once. */
  (files: ImageFiles, options?: DecodeOptions<T>): DecodedImages<T>;
  /** Whether it uses a GPU's JPEG engine. */
  readonly hardware: boolean;
  /** Lets go of its arrays and its stream. Queued work still runs. Twice is fine. */
  dispose(): void;
}

type OnHost = { host?: Record<'values' | 'offsets', ArrayBufferView> };

const RESULTS = ['pixels', 'ok', 'reasons', 'geometry'] as const;
type Result = (typeof RESULTS)[number];

function forEachResult<V>(make: (name: Result) => V): Record<Result, V> {
  return Object.fromEntries(RESULTS.map((name) => [name, make(name)])) as Record<Result, V>;
}

function checkArray<T extends ElementType>(name: string, value: unknown, type: T, length: number, device: Device) {
  if (!isDeviceArray(value) || !sameType(value.type, type)) {
    throw new TypeError(`decode() takes for ${name} a DeviceArray of ${type.name}, not ${show(value)}.`);
  }
  if (checkAlive(value).home !== device) {
    throw new TypeError(`${name} is on ${value.device}, and the decoder on ${device.id}. Copy it there with write().`);
  }
  if (value.length < length) {
    throw new RangeError(`For this batch, ${name} must have a length of at least ${length}, not ${value.length}.`);
  }
  return value as DeviceArray<T>;
}

// A chunk's files are still in its slot, where the libraries can read them with no copy back.
function sourceOf(files: ImageFiles & OnHost) {
  const { host } = files;
  const views = host ? [host.values, host.offsets].map(bytesOf) : [];
  if (views.length === 0 || !views.every((view) => view.length > 0 && addon().isPinned(view))) {
    return { values: files.values, offsets: files.offsets };
  }
  return { values: { handle: views[0], byteOffset: 0 }, offsets: { handle: views[1], byteOffset: 0 } };
}

function createDecoder(resize: Instance, settings: Settings): ImageDecoder {
  const { device } = resize;
  const { type, imageLength, target, maxPixels, hardware } = settings;
  // High, so that its few kernels need not wait for a model's many.
  const ahead = new Stream({ device: device.id, priority: 'high' });
  const native = { stream: ahead.run(() => currentStream().handle), resize, target, maxPixels, hardware };
  const types = { pixels: type, ok: Uint8Array, reasons: Uint8Array, geometry: Float32Array };
  const lengths = { pixels: imageLength, ok: 1, reasons: 1, geometry: 6 };
  const [early, own] = [0, 1].map(() => forEachResult((name) => new GrowingArray(types[name], lengths[name])));
  let isDisposed = false;

  function decode(files: ImageFiles, options?: DecodeOptions): DecodedImages {
    if (isDisposed) throw new PinringError('DISPOSED', 'This image decoder has been disposed.');
    const stream = currentStream();
    if (stream.device !== device) {
      throw new TypeError(`This decoder is for ${device.id}. Make another for ${stream.device.id}.`);
    }
    if (!isObject(files) || !('offsets' in files) || !Number.isInteger(files.length) || files.length < 0) {
      throw new TypeError(`decode() takes a chunk's ragged field or { length, values, offsets }, not ${show(files)}.`);
    }
    const values = checkArray('values', files.values, Uint8Array, 0, device);
    checkArray('offsets', files.offsets, Int32Array, files.length + 1, device);
    const { out, regions } = checkOptions('decode()', options, ['out', 'regions']);
    const packed = packRegions(regions === undefined ? [] : regions, files.length);
    const count = (regions ?? files).length;
    const isArray = isDeviceArray(out) || ArrayBuffer.isView(out);
    const given = checkOptions("decode()'s out", (isArray ? { pixels: out } : out) as Partial<DecodedImages>, RESULTS);
    for (const name of RESULTS) {
      if (given[name] != null) checkArray(`out.${name}`, given[name], types[name], count * lengths[name], device);
    }

    const results = forEachResult((name) => given[name]?.subarray(0, count * lengths[name]) ?? own[name].lend(count));
    if (count > 0) {
      addon().decodeImages(stream.handle, native, {
        ...sourceOf(files),
        files: files.length,
        valueBytes: values.length,
        deviceValues: values,
        regions: packed,
        early: ahead.run(() => forEachResult((name) => early[name].lend(count))),
        out: results,
      });
    }
    return results as DecodedImages;
  }

  function dispose(): void {
    isDisposed = true;
    for (const each of [...Object.values(early), ...Object.values(own), ahead]) each.dispose();
  }

  return Object.assign(decode, { hardware, dispose, [Symbol.dispose]: dispose });
}

/** A function that turns JPEG and PPM files into a model's input on the current device: decoded, upright, resized and normalised. */
export async function imageDecoder<T extends PixelType = Float32ArrayConstructor>(
  options: ImageDecoderOptions<T>,
): Promise<ImageDecoder<T>> {
  const settings = settingsOf(options);
  const library = jpegLibraryFor((await findDeviceLater(currentDeviceName())).kind);
  const [resize] = (await loadOnCurrentDevice(prepare(abi + source, 'resize'), false)).instances;
  const hardware = await addon().openJpeg(resize.device.number, library, settings.hardware);
  return Object.assign(createDecoder(resize, settings), { hardware }) as ImageDecoder<T>;
}
