// Takes published chunks from the ring, and chooses how many make the next burst. For that consumer's thread.
import { MAY_SPIN, now } from '../../clock.ts';
import { Queue } from '../../queue.ts';
import { Outcome } from '../../ring/headers.ts';
import { SlotWord } from '../../ring/layout.ts';
import { type ConsumerCursor, NONE } from '../../ring/ring.ts';
import type { SlotViews } from '../shared/slot-views.ts';

/** A burst shares its copies, its graph and its release, up to about this much of the device's time. */
const BURST_MS = 0.5;
const MAX_BURST = 64;
/** Chunks this quick form the largest bursts. Their time is mostly this thread's, so smaller bursts would only add to it. */
const QUICK_CHUNK_MS = 0.05;
/** Each size of burst needs a graph of its own, so larger bursts are cut to a multiple of this. */
const SIZE_STEP = 8;

export class ReadyChunks {
  /** Taken from the ring, and in no burst yet. While there are any, the consumer must not sleep. */
  readonly slots = new Queue<number>();
  /** Slots form aligned groups of this many. No burst reaches past a group, so under load the same bursts recur. */
  groupSize = 1;
  readonly #views: SlotViews;
  readonly #cursor: ConsumerCursor;
  readonly #mayWait: boolean;
  #waitingSince = 0;

  constructor(views: SlotViews, consumer: number, ordered: boolean, mayBlock: boolean) {
    this.#views = views;
    this.#cursor = { consumer, ordered, seen: 0, passed: [], revoked: false };
    this.#mayWait = mayBlock && MAY_SPIN;
  }

  /** How many of `slots` to begin now. The device has `queued` chunks to do, of about `chunkMs` each. */
  nextBurst(chunkMs: number, queued: number): number {
    const { ring } = this.#views;
    const isQuick = chunkMs < QUICK_CHUNK_MS && ring.slots >> 2 >= MAX_BURST;
    const most = isQuick
      ? MAX_BURST
      : Math.max(1, Math.min(ring.slots >> 2, Math.floor(BURST_MS / chunkMs), MAX_BURST));
    // The group size is a power of two. It shrinks only when far too large, since each change needs new graphs.
    if (most >= 2 * this.groupSize || most < 0.7 * this.groupSize) this.groupSize = 1 << (31 - Math.clz32(most));
    this.#take();
    const first = this.slots.peek();
    if (first === undefined) return 0;
    const rest = this.groupSize - ((first % ring.slots) % this.groupSize);
    if (this.slots.length < rest && this.#mayWait && this.groupSize >= SIZE_STEP && queued >= this.groupSize) {
      // The device has enough to do, so there is time to wait for the rest of the group.
      this.#waitingSince ||= now();
      if (now() - this.#waitingSince < (Math.min(queued, 2 * this.groupSize) * chunkMs) / 2) return 0;
    }
    this.#waitingSince = 0;
    const count = Math.min(this.slots.length, rest);
    return count > SIZE_STEP ? count - (count % SIZE_STEP) : count;
  }

  #take(): void {
    const { ring, headers } = this.#views;
    let hasPassedAny = false;
    while (this.slots.length < this.groupSize) {
      const slot = ring.take(this.#cursor);
      if (slot === NONE) break;
      if (this.#cursor.revoked || headers.word(slot, SlotWord.outcome) !== Outcome.ok) {
        ring.finish(slot);
        hasPassedAny = true;
      } else {
        this.slots.push(slot);
      }
    }
    if (hasPassedAny) ring.wakeApplication();
  }
}
