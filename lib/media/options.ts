// The options for pictures, and their form for the resize kernel.
import { checkBoolean, checkChoice, checkInteger, checkOptions, show } from '../check.ts';
import { bytesOf, checkType, type FloatType, sameType } from '../device/elements.ts';
import { bfloat16, float16 } from '../device/halves.ts';

/** The element types that images can be decoded to. */
export type PixelType = Exclude<FloatType, Float64ArrayConstructor> | Uint8ArrayConstructor;

/** What to make of each picture. */
export interface PictureOptions<T extends PixelType = PixelType> {
  /** Of each image in the batch. */
  width: number;
  /** Of each image in the batch. */
  height: number;
  /** For a picture of another shape: `'cover'` (the default) crops it, `'contain'` pads it, `'fill'` stretches it. */
  fit?: 'cover' | 'contain' | 'fill';
  /** What lies beside the picture: a level from 0 to 255, or one for each channel. Default 0, which is black. */
  background?: number | ArrayLike<number>;
  /** Default `Float32Array`. Floats run from 0 to 1, and `Uint8Array` from 0 to 255. */
  type?: T;
  /** `'nchw'` (the default) gives each image a plane for each channel. `'nhwc'` keeps a pixel's channels together. */
  layout?: 'nchw' | 'nhwc';
  /** The order of the colours, which `background`, `mean` and `std` follow too. Default `'rgb'`. */
  channels?: 'rgb' | 'bgr';
  /** Subtracted from the floats: one number, or one for each channel. Default 0. */
  mean?: number | ArrayLike<number>;
  /** What the floats are then divided by. Default 1. */
  std?: number | ArrayLike<number>;
}

/** Options of {@link imageDecoder}. */
export interface ImageDecoderOptions<T extends PixelType = PixelType> extends PictureOptions<T> {
  /** A file with more pixels than this is not decoded. Default 2^27, which is about 134 million. */
  maxPixels?: number;
  /** Whether to use the GPU's JPEG engine, if it has one. Default true. */
  hardware?: boolean;
}

export interface PictureSettings {
  type: PixelType;
  /** The elements of one image. */
  imageLength: number;
  /** The `Target` of resize-abi.cuh. */
  target: Uint8Array;
}

export interface Settings extends PictureSettings {
  maxPixels: number;
  hardware: boolean;
}

export const PICTURE_KEYS = ['width', 'height', 'fit', 'background', 'type', 'layout', 'channels', 'mean', 'std'];
const MAX_SIDE = 16384;
// Both in the order of resize-abi.cuh.
const FITS = ['cover', 'contain', 'fill'] as const;
const TYPES = [Float32Array, float16, bfloat16, Uint8Array] as const;

function forEachColour(name: string, value: number | ArrayLike<number>): number[] {
  const numbers = typeof value === 'number' ? [value, value, value] : value?.length === 3 ? Array.from(value) : [];
  if (numbers.length === 0 || numbers.some((each) => typeof each !== 'number')) {
    throw new TypeError(`${name} must be a number, or three, one for each channel, not ${show(value)}.`);
  }
  if (!numbers.every(Number.isFinite)) throw new RangeError(`${name} must be finite, not ${show(value)}.`);
  return numbers;
}

export function pictureSettingsOf(given: PictureOptions): PictureSettings {
  const { fit = 'cover', background = 0, layout = 'nchw', channels = 'rgb', mean = 0, std = 1 } = given;
  const width = checkInteger('width', given.width, 1, MAX_SIDE);
  const height = checkInteger('height', given.height, 1, MAX_SIDE);
  const type = (given.type === undefined ? Float32Array : checkType('type', given.type)) as PixelType;
  const typeNumber = TYPES.findIndex((known) => sameType(known, type));
  if (typeNumber < 0)
    throw new TypeError(`type must be Float32Array, float16, bfloat16 or Uint8Array, not ${type.name}.`);
  const isBytes = type.BYTES_PER_ELEMENT === 1;
  if (isBytes && (given.mean !== undefined || given.std !== undefined)) {
    throw new TypeError('mean and std need a float type. Uint8Array holds the colours as they are, from 0 to 255.');
  }
  const [means, deviations] = [forEachColour('mean', mean), forEachColour('std', std)];
  if (deviations.some((each) => each <= 0)) throw new RangeError(`std must be above 0, not ${show(std)}.`);
  const levels = forEachColour('background', background);
  if (levels.some((each) => each < 0 || each > 255)) {
    throw new RangeError(`background must be from 0 to 255, not ${show(background)}.`);
  }

  const fitNumber = FITS.indexOf(checkChoice('fit', fit, FITS));
  const channelsLast = Number(checkChoice('layout', layout, ['nchw', 'nhwc']) === 'nhwc');
  const isBgr = Number(checkChoice('channels', channels, ['rgb', 'bgr']) === 'bgr');
  const words = new Int32Array(16);
  words.set([width, height, fitNumber, typeNumber, type.BYTES_PER_ELEMENT, channelsLast, isBgr]);
  const scale = deviations.map((each) => (isBytes ? 1 : 1 / (255 * each)));
  new Float32Array(words.buffer).set([...scale, ...means.map((each, c) => -each / deviations[c]), ...levels], 7);
  return { type, imageLength: 3 * width * height, target: bytesOf(words) };
}

export function settingsOf(options: ImageDecoderOptions): Settings {
  const given = checkOptions('imageDecoder()', options, [...PICTURE_KEYS, 'maxPixels', 'hardware']);
  const { maxPixels = 2 ** 27, hardware = true } = given;
  return {
    ...pictureSettingsOf(given),
    maxPixels: checkInteger('maxPixels', maxPixels, 1),
    hardware: checkBoolean('hardware', hardware),
  };
}
