/** Durations, counted in buckets. */
export interface Histogram {
  /** Each bucket's upper limit, in milliseconds. */
  readonly bounds: readonly number[];
  /** How many fell into each bucket. There is one more than `bounds`, for all that were longer. */
  readonly counts: readonly number[];
  /** How many there were in all. */
  readonly count: number;
  /** Their sum, in milliseconds. */
  readonly sum: number;
}

/** What a service is doing, and has done since it opened. */
export interface ServiceStats {
  /** The calls that wait now. */
  readonly queued: number;
  /** The calls that are on the device now. */
  readonly running: number;
  /** The calls that got an answer. */
  readonly answered: number;
  /** The calls that were accepted, and then failed. */
  readonly failed: number;
  /** The calls that got `QUEUE_FULL`. */
  readonly refused: number;
  /** The calls that a signal, or the end of their map, took back. */
  readonly cancelled: number;
  /** How often the child process has died. */
  readonly restarts: number;
  /** The runs that succeeded. */
  readonly runs: number;
  /** The mean number of callers' rows in those runs. */
  readonly meanBatch: number;
  /** The share of those runs, from 0 to 1, that was padding. */
  readonly padding: number;
  /** From each call until its first run began. */
  readonly waitingMs: Histogram;
  /** From the beginning of each run until its result, which includes waiting for earlier runs. */
  readonly runningMs: Histogram;
  /** The child's process id, or null while there is none. */
  readonly pid: number | null;
}

const FIRST_BOUND_MS = 1 / 16;
const BOUNDS = Object.freeze(Array.from({ length: 20 }, (_, at) => FIRST_BOUND_MS * 2 ** at));

class Durations {
  readonly #counts = new Float64Array(BOUNDS.length + 1);
  #sum = 0;

  add(ms: number): void {
    const steps = Math.min(Math.max(1, Math.ceil(ms / FIRST_BOUND_MS)), 2 ** BOUNDS.length);
    this.#counts[32 - Math.clz32(steps - 1)]++;
    this.#sum += ms;
  }

  report(): Histogram {
    const counts = [...this.#counts];
    return { bounds: BOUNDS, counts, count: counts.reduce((sum, it) => sum + it), sum: this.#sum };
  }
}

export class Counters {
  queued = 0;
  running = 0;
  /** The waiting calls that count against the limits. A map bounds itself. */
  limitedCalls = 0;
  limitedBytes = 0;
  answered = 0;
  failed = 0;
  refused = 0;
  cancelled = 0;
  restarts = 0;
  runs = 0;
  rows = 0;
  used = 0;
  padded = 0;
  readonly waitingMs = new Durations();
  readonly runningMs = new Durations();

  report(pid: number | undefined): ServiceStats {
    const { queued, running, answered, failed, refused, cancelled, restarts, runs } = this;
    return {
      ...{ queued, running, answered, failed, refused, cancelled, restarts, runs },
      meanBatch: runs && this.rows / runs,
      padding: this.padded && 1 - this.used / this.padded,
      waitingMs: this.waitingMs.report(),
      runningMs: this.runningMs.report(),
      pid: pid ?? null,
    };
  }
}
