// The kernel's work in plain JavaScript, done another way: in doubles, across and then down.
import type { Image } from './decode.ts';

const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

/** For each pixel of a resized line, the source pixels that it is made of, with weights that sum to 1. */
function filter(from: number, to: number): { at: number; weight: number }[][] {
  const scale = from / to;
  return Array.from({ length: to }, (_, pixel) => {
    const taps = Array.from({ length: from }, (_, at) => ({
      at,
      weight: 1 - Math.abs(at + 0.5 - (pixel + 0.5) * scale) / Math.max(scale, 1),
    })).filter(({ weight }) => weight > 0);
    const total = taps.reduce((sum, { weight }) => sum + weight, 0);
    return taps.map(({ at, weight }) => ({ at, weight: weight / total }));
  });
}

/** One image as three normalised planes of `size` x `size`. */
export function toTensor({ pixels, width, height }: Image, size: number): number[] {
  const [across, down] = [filter(width, size), filter(height, size)];
  return MEAN.flatMap((mean, channel) => {
    const rows = Array.from({ length: height }, (_, y) =>
      across.map((taps) =>
        taps.reduce((sum, { at, weight }) => sum + weight * pixels[(y * width + at) * 3 + channel], 0),
      ),
    );
    return down
      .flatMap((taps) => across.map((_, x) => taps.reduce((sum, { at, weight }) => sum + weight * rows[at][x], 0)))
      .map((value) => (value / 255 - mean) / DEVIATION[channel]);
  });
}
