// Joining, padding, splitting and cutting are all one thing: copying a small tensor to or from a part of a larger one.
import type { Shape } from './plan.ts';

/** A tensor's bytes, which begin at `offset`. */
export interface Box {
  readonly bytes: Uint8Array;
  readonly offset: number;
  readonly shape: Shape;
}

export type Copy = (to: Uint8Array, at: number, from: Uint8Array) => void;

export const copyNow: Copy = (to, at, from) => to.set(from, at);

/** `inner` lies in `outer` from `start` on `axis`, and from 0 on every other axis. */
export function copyBox(
  direction: 'in' | 'out',
  inner: Box,
  outer: Box,
  { axis, start, elementBytes }: Record<'axis' | 'start' | 'elementBytes', number>,
  copy: Copy = copyNow,
): void {
  const { shape } = inner;
  // The axes from `split` on lie in one piece in both.
  let [split, pieceBytes, pieces] = [shape.length, elementBytes, 1];
  while (split > 0) {
    pieceBytes *= shape[--split];
    if (shape[split] !== outer.shape[split]) break;
  }
  for (let at = 0; at < split; at++) pieces *= shape[at];

  for (let piece = 0; piece < pieces && pieceBytes > 0; piece++) {
    let [outerAt, stride, rest] = [outer.offset, elementBytes, piece];
    for (let at = shape.length - 1; at >= 0; stride *= outer.shape[at--]) {
      if (at === axis) outerAt += start * stride;
      if (at >= split) continue;
      outerAt += (rest % shape[at]) * stride;
      rest = Math.floor(rest / shape[at]);
    }
    const innerAt = inner.offset + piece * pieceBytes;
    if (direction === 'in') copy(outer.bytes, outerAt, inner.bytes.subarray(innerAt, innerAt + pieceBytes));
    else copy(inner.bytes, innerAt, outer.bytes.subarray(outerAt, outerAt + pieceBytes));
  }
}
