// The loop that nearly all text goes through. It cuts a text at its boundaries, and copies each piece's ids from a cache.
// A piece that is in the cache is never made into a string.
import type { Boundaries } from './boundaries.ts';
import { type LongEncoder, openLongEncoder } from './long-text.ts';
import type { Steps } from './steps.ts';

/** The cache takes 7 MB at most. When it is full it starts again, and the common words are soon back. */
const SLOT_BITS = 18;
const MAX_ENTRIES = 1 << (SLOT_BITS - 1);
const ENTRY_INTS = 1.5 * (1 << 20);
/** A longer piece is unlikely to come again. */
const MAX_CACHED_LENGTH = 48;
/** From a piece of this length on, the text goes to long-text.ts. */
const MAX_PIECE_LENGTH = 1024;

const isSpace = (code: number) => code === 32 || code === 10 || code === 13 || code === 9;

export class PieceEncoder {
  private readonly steps: Steps;
  private readonly boundaries: Boundaries;
  private readonly encodeLong: LongEncoder;
  /** Random, so that nobody can prepare words that collide. */
  private readonly seed = (Math.random() * 2 ** 30) | 0;
  /** A hash table of places in `entries`, where 0 is a free slot. */
  private readonly slots = new Int32Array(1 << SLOT_BITS);
  /** For each piece: its hash, its length, the count of its ids, its code units and its ids. */
  private readonly entries = new Int32Array(ENTRY_INTS);
  private entriesEnd = 1;
  private entryCount = 0;

  constructor(steps: Steps, boundaries: Boundaries) {
    this.steps = steps;
    this.boundaries = boundaries;
    this.encodeLong = openLongEncoder(steps);
  }

  /** Writes the text's first `limit` ids. Returns how many it has, or `limit + 1` if it has more. */
  encode(text: string, ids: Int32Array, limit: number): number {
    const { entries, seed } = this;
    const { marks, dropsSpaces } = this.boundaries;
    const { length } = text;
    let count = 0;
    for (let start = 0, end = 0; start < length && count <= limit; start = end) {
      let code = text.charCodeAt(start);
      // A space stays before other characters than ASCII, since it shares a grapheme with a combining mark.
      while (dropsSpaces && isSpace(code) && start + 1 < length && text.charCodeAt(start + 1) < 128) {
        code = text.charCodeAt(++start);
      }
      let hash = Math.imul(seed ^ code, 0x9e3779b1);
      let before = marks[code] >> 4;
      const stop = Math.min(length, start + MAX_PIECE_LENGTH);
      for (end = start + 1; end < stop; end++) {
        code = text.charCodeAt(end);
        const mark = marks[code];
        if ((before & mark) !== 0) break;
        before = mark >> 4;
        hash = Math.imul(hash ^ code, 0x9e3779b1);
      }

      const entry = this.find(text, start, end, hash);
      if (entry !== 0) {
        const from = entry + 3 + end - start;
        for (let i = 0, n = entries[entry + 2]; i < n; i++, count++) {
          if (count < limit) ids[count] = entries[from + i];
        }
        continue;
      }
      const isLong = end - start === MAX_PIECE_LENGTH;
      if (isLong) end = length;
      const piece = text.slice(start, end);
      const found = isLong ? this.encodeLong(piece, limit + 1 - count) : this.steps.encode(piece);
      if (piece.length <= MAX_CACHED_LENGTH) this.add(piece, hash, found);
      for (let i = 0; i < found.length; i++, count++) if (count < limit) ids[count] = found[i];
    }
    return Math.min(count, limit + 1);
  }

  /** The piece's place in `entries`, or 0. */
  private find(text: string, start: number, end: number, hash: number): number {
    const { slots, entries } = this;
    for (let slot = hash >>> (32 - SLOT_BITS); ; slot = (slot + 1) & (slots.length - 1)) {
      const entry = slots[slot];
      if (entry === 0) return 0;
      if (entries[entry] !== hash || entries[entry + 1] !== end - start) continue;
      let at = start;
      while (at < end && entries[entry + 3 + at - start] === text.charCodeAt(at)) at++;
      if (at === end) return entry;
    }
  }

  private add(piece: string, hash: number, ids: number[]): void {
    const { slots, entries } = this;
    if (this.entryCount === MAX_ENTRIES || this.entriesEnd + 3 + piece.length + ids.length > entries.length) {
      slots.fill(0);
      this.entriesEnd = 1;
      this.entryCount = 0;
    }
    let slot = hash >>> (32 - SLOT_BITS);
    while (slots[slot] !== 0) slot = (slot + 1) & (slots.length - 1);
    let at = this.entriesEnd;
    slots[slot] = at;
    entries[at++] = hash;
    entries[at++] = piece.length;
    entries[at++] = ids.length;
    for (let i = 0; i < piece.length; i++) entries[at++] = piece.charCodeAt(i);
    for (let i = 0; i < ids.length; i++) entries[at++] = ids[i];
    this.entriesEnd = at;
    this.entryCount++;
  }
}
