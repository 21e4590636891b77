// For `release: 'auto'`: whether calls and results come quickly enough to be worth staying awake for.
// For the application's thread. Times are in milliseconds.

/** A caller is steady if it asks again this soon after a result. */
const STEADY_GAP_MS = 1;
/** The longest wait that is polled for. Waking a thread costs up to 0.1 ms, which a longer wait hardly shows. */
const STEADY_WAIT_MS = 1.5;
/** The same for other callers. With the consumer's polling, 100 calls a second then take under a tenth of a core. */
const RARE_WAIT_MS = 0.45;
/** Longer gaps count as this long, so that one pause does not end the polling. */
const LONGEST_GAP_MS = 2.5;
/** Waits may be too long only because the threads sleep. So after this many near misses, polling gets another try. */
const MISSES_TO_RETRY = 64;

export class Pace {
  readonly #steadyWaitMs: number;
  /** Moving averages: from a result to the next call, and from that call to the next result. */
  #gapMs = LONGEST_GAP_MS;
  #waitMs = 0;
  #resultAt = -Infinity;
  #calledAt: number | undefined;
  #nearMisses = 0;

  constructor(steadyWaitMs = STEADY_WAIT_MS) {
    this.#steadyWaitMs = steadyWaitMs;
  }

  called(time: number): void {
    if (this.#calledAt !== undefined) return;
    this.#calledAt = time;
    this.#gapMs += (Math.min(time - this.#resultAt, LONGEST_GAP_MS) - this.#gapMs) / 4;
  }

  answered(time: number): void {
    if (this.#calledAt !== undefined) {
      const waitMs = time - this.#calledAt;
      // All waits that are too long to poll for count the same. A few in a row end it, also if it made them long itself.
      const longMs = 2 * this.#steadyWaitMs;
      this.#waitMs += ((waitMs < this.#steadyWaitMs ? waitMs : longMs) - this.#waitMs) / 4;
      if (waitMs < longMs && this.#isSteady && this.pollMs === 0 && ++this.#nearMisses % MISSES_TO_RETRY === 0)
        this.#waitMs = 0;
    }
    this.#calledAt = undefined;
    this.#resultAt = time;
  }

  /** How long after a call this thread should poll for its result. */
  get pollMs(): number {
    const limit = this.#isSteady ? this.#steadyWaitMs : RARE_WAIT_MS;
    return this.#waitMs < limit ? limit : 0;
  }

  /** How long after a call the workers should stay awake for the next one. */
  get awakeMs(): number {
    return this.#isSteady && this.pollMs > 0 ? 1.5 * (this.#waitMs + STEADY_GAP_MS) : 0;
  }

  get #isSteady(): boolean {
    return this.#gapMs < STEADY_GAP_MS;
  }
}
