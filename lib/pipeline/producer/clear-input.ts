// Zeroes a slot's input for a batcher's task, so that no caller's answer is made from an earlier caller's data.
// For a producer's thread.
//
// Zeroing all of a large slot would cost a small batch far more than filling it, so this zeroes only what may be in use.
import { bytesOf } from '../../device/elements.ts';
import type { Direction } from '../shared/slot-views.ts';

const BLOCK_WORDS = 8 << 10;
let zeros: Buffer | undefined;

function isZero(words: Int32Array): boolean {
  zeros ??= Buffer.alloc(4 * BLOCK_WORDS);
  return zeros.subarray(0, words.byteLength).equals(bytesOf(words));
}

/**
 * Zeroes each field up to `factor` times the length that the slot's last chunk was published with, or all of it for
 * Infinity. That chunk's producer may have written more than it published, so it goes on until it meets a block of zeros.
 */
export function clearInput(input: Direction, slot: number, factor: number): void {
  const { buffer, byteOffset } = input.slots[slot];
  for (const field of input.parts) {
    const wordsOf = (length: number): number => Math.ceil((length * field.elementBytes) / 4);
    const words = new Int32Array(buffer, byteOffset + field.offset, wordsOf(field.length));
    let end = factor === Infinity ? words.length : Math.max(BLOCK_WORDS, wordsOf(input.length(slot, field) * factor));
    while (end < words.length && !isZero(words.subarray(end, end + BLOCK_WORDS))) end += BLOCK_WORDS;
    words.fill(0, 0, end);
  }
}
