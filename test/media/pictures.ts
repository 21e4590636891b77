// Pictures for the image tests, and what sharp makes of them.
import { readFileSync } from 'node:fs';
import { array, decodeReasons, imageDecoder } from 'pinring';
import { jpegLibraryFor } from '../../lib/platform/jpeg-libraries.ts';
import { onGpu } from '../support/index.ts';
import { optional } from '../support/optional.ts';

export const sharp = optional('sharp');

/** Whether this machine has the JPEG library of the default device, and sharp to make files with. */
export const canDecode = (() => {
  try {
    return Boolean(sharp && jpegLibraryFor(onGpu ? 'cuda' : 'cpu'));
  } catch {
    return false;
  }
})();

/** Ramps, waves, a disc with a sharp edge and fine stripes, so that no turn, flip or shift leaves it the same. */
export function picture(width, height, seed = 0) {
  const data = new Uint8Array(width * height * 3);
  for (let y = 0, at = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const [u, v] = [x / width, y / height];
      const inDisc = Math.hypot(u - 0.4, v - 0.35) < 0.15;
      const stripe = v > 0.6 && x % 3 === 0 ? 60 : 0;
      data[at++] = (inDisc ? 190 : 20 + 170 * u) + stripe;
      data[at++] = (inDisc ? 180 : 20 + 170 * v) + stripe;
      data[at++] = 100 + 80 * Math.sin(7 * u + 4 * v + seed) + stripe;
    }
  }
  return sharp(data, { raw: { width, height, channels: 3 } });
}

/** Made by cjpeg from picture(97, 61), since sharp cannot write these kinds. */
export const fixture = (name) => readFileSync(new URL(`./jpeg/${name}.jpg`, import.meta.url));
export const jpeg = (width, height, seed) => picture(width, height, seed).jpeg().toBuffer();

/** The mean difference from sharp that docs/images.md states, in levels of 255. */
export const TOLERANCE = 2;
export const BYTES = { type: Uint8Array, layout: 'nhwc' };

/** Files on the device, in the form of a ragged field. */
export function onDevice(files) {
  const offsets = new Int32Array(files.length + 1);
  for (const [i, file] of files.entries()) offsets[i + 1] = offsets[i] + file.length;
  return { length: files.length, values: array(Buffer.concat(files)), offsets: array(offsets) };
}

export async function decodeAll(files, options, regions) {
  using decode = await imageDecoder({ ...BYTES, ...options });
  const results = Object.entries(decode(onDevice(files), { regions }));
  const read = async ([name, values]) => [name, await values.read()];
  const { pixels, ok, reasons, geometry } = Object.fromEntries(await Promise.all(results.map(read)));
  const split = (all, length) => Array.from(ok, (_, i) => all.subarray(i * length, (i + 1) * length));
  return {
    ok: [...ok],
    reasons: Array.from(reasons, (reason) => decodeReasons[reason]),
    images: split(pixels, 3 * options.width * options.height),
    geometry: split(geometry, 6).map((numbers) => [...numbers]),
  };
}

export async function toPpm(image) {
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true });
  return Buffer.concat([Buffer.from(`P6\n${info.width} ${info.height}\n255\n`), data]);
}

/** RGB bytes, pixel after pixel. The file is first decoded whole, since sharp would otherwise shrink it as it decodes. */
export async function bySharp(file, { width, height, fit = 'cover', kernel = 'linear' }) {
  const whole = sharp(file, { autoOrient: true, ignoreIcc: true }).toColourspace('srgb').raw();
  const { data, info } = await whole.toBuffer({ resolveWithObject: true });
  return sharp(data, { raw: info }).resize(width, height, { fit, kernel }).raw().toBuffer();
}

export function meanDifference(one, other) {
  if (one.length !== other.length) throw new Error(`The lengths are ${one.length} and ${other.length}.`);
  return one.reduce((sum, value, i) => sum + Math.abs(value - other[i]), 0) / one.length;
}
