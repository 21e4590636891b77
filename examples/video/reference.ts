// The same filters in plain JavaScript, a check of a finished run against them, and frames to try them on.
import type { Size } from './files.ts';
import { openFrames, type Source } from './frames.ts';

/** Weighs each value and its two neighbours in a row, or else in a column. The border repeats outwards. */
function weigh(from: Int32Array, { width, height }: Size, inRow: boolean, [a, b, c]: number[]): Int32Array {
  const to = new Int32Array(from.length);
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < width; x++, i++) {
      const before = inRow ? (x > 0 ? i - 1 : i) : y > 0 ? i - width : i;
      const after = inRow ? (x < width - 1 ? i + 1 : i) : y < height - 1 ? i + width : i;
      to[i] = a * from[before] + b * from[i] + c * from[after];
    }
  }
  return to;
}

export function blur(pixels: Uint32Array, size: Size): Int32Array {
  const bytes = new Uint8Array(pixels.buffer, pixels.byteOffset, pixels.byteLength);
  const light = new Int32Array(pixels.length);
  for (let i = 0; i < light.length; i++) light[i] = 77 * bytes[4 * i] + 150 * bytes[4 * i + 1] + 29 * bytes[4 * i + 2];
  const sums = weigh(weigh(light, size, true, [1, 2, 1]), size, false, [1, 2, 1]);
  for (let i = 0; i < sums.length; i++) sums[i] >>= 12;
  return sums;
}

export function paint(blurred: Int32Array, previous: Int32Array, size: Size): Uint32Array {
  const across = weigh(weigh(blurred, size, true, [-1, 0, 1]), size, false, [1, 2, 1]);
  const down = weigh(weigh(blurred, size, true, [1, 2, 1]), size, false, [-1, 0, 1]);
  const bytes = new Uint8ClampedArray(blurred.length * 4);
  for (let i = 0; i < blurred.length; i++) {
    const edge = (Math.abs(across[i]) + Math.abs(down[i])) >> 1;
    bytes[4 * i] = edge + 4 * Math.abs(blurred[i] - previous[i]);
    bytes[4 * i + 1] = bytes[4 * i + 2] = edge;
    bytes[4 * i + 3] = 255;
  }
  return new Uint32Array(bytes.buffer);
}

/** A hash of about 2,000 pixels from all over a frame: quick enough to take during a paced run. */
export function fingerprint(pixels: Uint32Array): number {
  const stride = Math.floor(pixels.length / 2039) | 1;
  let hash = 0;
  for (let i = 0; i < pixels.length; i += stride) hash = Math.imul(hash ^ (hash >>> 15) ^ pixels[i], 0x01000193);
  return hash;
}

/**
 * Reads the source again, and filters up to `limit` frames. A looped file of `count` frames repeats its results, so
 * they check every lap. Returns how many frames it checked, and the rate of the filters on this one thread.
 */
export async function check(source: Source & { count?: number }, seen: Map<number, number>, limit: number) {
  const frames = await openFrames(source);
  const pixels = new Uint32Array(source.width * source.height);
  const known = new Map<string, number>();
  let last: { place: number; blurred?: Int32Array } | undefined;
  let [checked, filterMs] = [0, 0];
  const load = async (place: number): Promise<Uint32Array> => {
    if (await frames.read(place, pixels)) return pixels;
    throw new Error(`Check failed: the input has no frame ${place} when it is read again.`);
  };

  for (const [index, found] of seen) {
    const place = index % (source.count ?? Infinity);
    const key = `${last?.place} ${place}`;
    let blurred: Int32Array | undefined;
    if (!known.has(key) && known.size < limit) {
      const previous = last && (last.blurred ?? blur(await load(last.place), source));
      await load(place);
      const startMs = performance.now();
      blurred = blur(pixels, source);
      known.set(key, fingerprint(paint(blurred, previous ?? blurred, source)));
      filterMs += performance.now() - startMs;
    }
    last = { place, blurred };
    if (!known.has(key)) continue;
    if (known.get(key) !== found) throw new Error(`Check failed: frame ${index} differs from plain JavaScript's.`);
    checked++;
  }
  return { checked, referenceFps: (1000 * known.size) / filterMs };
}

/** Frame `index` of a made-up video: a chessboard that slides over coloured slopes. */
export function testFrame(index: number, { width, height }: Size): Uint32Array {
  return new Uint32Array(width * height).map((_, i) => {
    const [x, y] = [i % width, Math.floor(i / width)];
    const square = (((x + 3 * index) ^ (y + index)) & 16) * 10;
    return ((x + index * index) & 255) | (square << 8) | ((y & 255) << 16) | 0xff000000;
  });
}
