// The options of imageDecoder(), and their form for the resize kernel.
import { checkBoolean, checkChoice, checkInteger, checkOptions, show } from '../check.ts';
import { bytesOf, checkType, type FloatType, sameType } from '../device/elements.ts';
import { bfloat16, float16 } from '../device/halves.ts';

/** The element types that images can be decoded to. */
export type PixelType = Exclude<FloatType, Float64ArrayConstructor> | Uint8ArrayConstructor;

/** Options of {@link imageDecoder}. */
export interface ImageDecoderOptions<T extends PixelType = PixelType> {
  /** Of each image in the batch. */
  width: number;
  /** Of each image in the batch. */
  height: number;
  /** For an image of another shape: `'cover'` (the default) crops it, `'contain'` pads it with black, `'fill'` stretches it. */
  fit?: 'cover' | 'contain' | 'fill';
  /** Default `Float32Array`. Floats run from 0 to 1, and `Uint8Array` from 0 to 255. */
  type?: T;
  /** `'nchw'` (the default) gives each image a red, a green and a blue plane. `'nhwc'` keeps a pixel's colours together. */
  layout?: 'nchw' | 'nhwc';
  /** Subtracted from the floats: one number, or one each for red, green and blue. Default 0. */
  mean?: number | ArrayLike<number>;
  /** What the floats are then divided by. Default 1. */
  std?: number | ArrayLike<number>;
  /** A file with more pixels than this is not decoded. Default 2^27, which is about 134 million. */
  maxPixels?: number;
  /** Whether to use the GPU's JPEG engine, if it has one. Default true. */
  hardware?: boolean;
}

export interface Settings {
  type: PixelType;
  /** The elements of one image. */
  imageLength: number;
  /** The `Target` of resize-abi.cuh. */
  target: Uint8Array;
  maxPixels: number;
  hardware: boolean;
}

const KEYS = ['width', 'height', 'fit', 'type', 'layout', 'mean', 'std', 'maxPixels', 'hardware'];
const MAX_SIDE = 16384;
// Both in the order of resize-abi.cuh.
const FITS = ['cover', 'contain', 'fill'] as const;
const TYPES = [Float32Array, float16, bfloat16, Uint8Array] as const;

function forEachColour(name: string, value: number | ArrayLike<number>): number[] {
  const numbers = typeof value === 'number' ? [value, value, value] : value?.length === 3 ? Array.from(value) : [];
  if (numbers.length === 0 || numbers.some((each) => typeof each !== 'number')) {
    throw new TypeError(`${name} must be a number, or three for red, green and blue, not ${show(value)}.`);
  }
  if (!numbers.every(Number.isFinite)) throw new RangeError(`${name} must be finite, not ${show(value)}.`);
  return numbers;
}

export function settingsOf(options: ImageDecoderOptions): Settings {
  const given = checkOptions('imageDecoder()', options, KEYS);
  const { fit = 'cover', layout = 'nchw', mean = 0, std = 1, maxPixels = 2 ** 27, hardware = true } = given;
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

  const fitNumber = FITS.indexOf(checkChoice('fit', fit, FITS));
  const channelsLast = Number(checkChoice('layout', layout, ['nchw', 'nhwc']) === 'nhwc');
  const words = new Int32Array(12);
  words.set([width, height, fitNumber, typeNumber, type.BYTES_PER_ELEMENT, channelsLast]);
  const scale = deviations.map((each) => (isBytes ? 1 : 1 / (255 * each)));
  new Float32Array(words.buffer).set([...scale, ...means.map((each, c) => -each / deviations[c])], 6);
  return {
    type,
    imageLength: 3 * width * height,
    target: bytesOf(words),
    maxPixels: checkInteger('maxPixels', maxPixels, 1),
    hardware: checkBoolean('hardware', hardware),
  };
}
