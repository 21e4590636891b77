import { checkInteger, isObject, show } from '../check.ts';

/** A part of a picture, in the upright original's pixels, which need not be whole. It may reach past the edges. */
export interface ImageRegion {
  /** The index of its file. */
  image: number;
  /** Where its left edge is, before it is turned. */
  left: number;
  /** Where its top edge is, before it is turned. */
  top: number;
  /** The length of its top edge. */
  width: number;
  /** The length of its left edge. */
  height: number;
  /** How far it is turned about its centre, in degrees clockwise. The image shows it level. Default 0. */
  angle?: number;
}

// The kernel's floats hold every whole number up to this.
const MOST = 2 ** 24;

function checkNumber(name: string, value: unknown, least: number): number {
  if (typeof value !== 'number') throw new TypeError(`${name} must be a number, not ${show(value)}.`);
  if (!(value >= least && value <= MOST))
    throw new RangeError(`${name} must be from ${least} to ${MOST}, not ${value}.`);
  return value;
}

/** As the Regions of native/media/placement.h. Other keys, such as a detector's score, are ignored. */
export function packRegions(regions: readonly ImageRegion[], files: number): Uint8Array {
  if (!Array.isArray(regions)) throw new TypeError(`regions must be an array, not ${show(regions)}.`);
  const packed = new Float64Array(6 * regions.length);
  for (const [i, region] of regions.entries()) {
    const name = `regions[${i}]`;
    if (!isObject(region))
      throw new TypeError(`${name} must be { image, left, top, width, height }, not ${show(region)}.`);
    const { image, left, top, width, height, angle = 0 } = region;
    const numbers = [
      checkInteger(`${name}.image`, image, 0, files - 1),
      checkNumber(`${name}.left`, left, -MOST),
      checkNumber(`${name}.top`, top, -MOST),
      checkNumber(`${name}.width`, width, 0.001),
      checkNumber(`${name}.height`, height, 0.001),
      (checkNumber(`${name}.angle`, angle, -MOST) * Math.PI) / 180,
    ];
    packed.set(numbers, 6 * i);
  }
  return new Uint8Array(packed.buffer);
}
