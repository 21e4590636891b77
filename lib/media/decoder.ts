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
import source from './resize.cu';
import abi from './resize-abi.cuh';

/** JPEG files, one after another: a chunk's ragged field, or arrays of your own in the same form. */
export interface ImageFiles {
  /** How many files there are. */
  readonly length: number;
  /** Their bytes. */
  readonly values: DeviceArray<Uint8ArrayConstructor>;
  /** `length + 1` entries. File i is the values from `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: DeviceArray<Int32ArrayConstructor>;
}

/** A batch of images. */
export interface DecodedImages<T extends PixelType = PixelType> {
  /** Each file's red, green and blue values. All are 0 for a file that could not be decoded. */
  readonly pixels: DeviceArray<T>;
  /** For each file, 1 if it was decoded, else 0. */
  readonly ok: DeviceArray<Uint8ArrayConstructor>;
}

/** Options of one call of an {@link ImageDecoder}. */
export interface DecodeOptions<T extends PixelType = PixelType> {
  /**
   * Where to put the results; an array alone is for the pixels. Each may be longer than the batch needs. Default: the
   * decoder's own arrays, which throw `DISPOSED` once a later call has reused them.
   */
  out?: DeviceArray<T> | Partial<DecodedImages<T>>;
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

function checkArray<T extends ElementType>(name: string, value: unknown, type: T, length: number, device: Device) {
  if (!isDeviceArray(value) || !sameType(value.type, type)) {
    throw new TypeError(`decode() takes for ${name} a DeviceArray of ${type.name}, not ${show(value)}.`);
  }
  if (checkAlive(value).home !== device) {
    throw new TypeError(`${name} is on ${value.device}, and the decoder on ${device.id}. Copy it there with write().`);
  }
  if (value.length < length) {
    throw new RangeError(`For these files, ${name} must have a length of at least ${length}, not ${value.length}.`);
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
  const [early, own] = [0, 1].map(() => ({
    pixels: new GrowingArray(type, imageLength),
    ok: new GrowingArray(Uint8Array, 1),
  }));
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
    const count = files.length;
    const values = checkArray('values', files.values, Uint8Array, 0, device);
    checkArray('offsets', files.offsets, Int32Array, count + 1, device);
    const { out } = checkOptions('decode()', options, ['out']);
    const isArray = isDeviceArray(out) || ArrayBuffer.isView(out);
    const given = checkOptions("decode()'s out", (isArray ? { pixels: out } : out) as Partial<DecodedImages>, [
      'pixels',
      'ok',
    ]);
    if (given.pixels != null) checkArray('out.pixels', given.pixels, type, count * imageLength, device);
    if (given.ok != null) checkArray('out.ok', given.ok, Uint8Array, count, device);
    const pixels = given.pixels ?? own.pixels.lend(count);
    const ok = given.ok ?? own.ok.lend(count);

    if (count > 0) {
      const [earlyPixels, earlyOk] = ahead.run(() => [early.pixels.lend(count), early.ok.lend(count)]);
      const arrays = { ...sourceOf(files), deviceValues: values, earlyPixels, earlyOk, pixels, ok };
      addon().decodeImages(stream.handle, native, { files: count, valueBytes: values.length, ...arrays });
    }
    return { pixels: pixels.subarray(0, count * imageLength), ok: ok.subarray(0, count) };
  }

  function dispose(): void {
    isDisposed = true;
    for (const each of [early.pixels, early.ok, own.pixels, own.ok, ahead]) each.dispose();
  }

  return Object.assign(decode, { hardware, dispose, [Symbol.dispose]: dispose });
}

/** A function that turns JPEG files into a model's input on the current device: decoded, upright, resized and normalised. */
export async function imageDecoder<T extends PixelType = Float32ArrayConstructor>(
  options: ImageDecoderOptions<T>,
): Promise<ImageDecoder<T>> {
  const settings = settingsOf(options);
  const library = jpegLibraryFor((await findDeviceLater(currentDeviceName())).kind);
  const [resize] = (await loadOnCurrentDevice(prepare(abi + source, 'resize'), false)).instances;
  const hardware = await addon().openJpeg(resize.device.number, library, settings.hardware);
  return Object.assign(createDecoder(resize, settings), { hardware }) as ImageDecoder<T>;
}
