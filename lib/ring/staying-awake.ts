// Two words that spare a lone call its wake-ups. No slot changes hands by them. docs/protocol.md explains them.
import { RingWord } from './layout.ts';
import type { Ring } from './ring.ts';

const TICKS_A_MS = 16;
/** The time wraps, so one that lies further ahead than this is an old one. */
const MOST_TICKS = 4 * TICKS_A_MS;

/** The application asks the workers not to sleep before `time`, at most 4 ms from now. */
export function keepAwake({ words }: Ring, time: number): void {
  const ticks = (time * TICKS_A_MS) | 0;
  // A write takes the cache line from every thread that is spinning, even if it changes nothing.
  if (words[RingWord.awakeUntil] !== ticks) Atomics.store(words, RingWord.awakeUntil, ticks);
}

export function isKeptAwake(ring: Ring, time: number): boolean {
  return (ring.read(RingWord.awakeUntil) - ((time * TICKS_A_MS) | 0)) >>> 0 <= MOST_TICKS;
}

/**
 * A producer that has found no offer before `tail` promises to claim the next one without being woken. It must try to
 * claim before it does anything else, also after endWatch().
 */
export function watchOffer({ words }: Ring, tail: number): void {
  Atomics.store(words, RingWord.watchedTail, tail + 1);
}

/** Takes back the promise. Any thread may, since that only costs a wake-up. */
export function endWatch(ring: Ring): void {
  Atomics.store(ring.words, RingWord.watchedTail, ring.read(RingWord.tail) - 1);
}

/** Whether a producer has promised to claim the newest offer, or already waits for the one after it. */
export function isOfferWatched(ring: Ring): boolean {
  return ((ring.read(RingWord.watchedTail) - ring.read(RingWord.tail)) | 0) >= 0;
}
