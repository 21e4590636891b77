import { move } from 'piscina';
import { makeChunk } from './handoff-chunk.ts';

export default function make({ buffer, k, fill }: { buffer: ArrayBuffer; k: number; fill: boolean }): unknown {
  makeChunk(buffer, k, fill);
  return move(buffer);
}
