// Where a pipeline is in its life, and why it ended. For the application's thread.
import { type Deferred, deferred } from '../../clock.ts';
import { dropFrames, hasCode, messageOf, PinringError } from '../../errors.ts';

/**
 * A pipeline only moves forward through these. A failure or an abort jumps to `stopping`.
 *
 * - opening: the workers load, and the slots are locked.
 * - open: it takes work.
 * - draining: close() waits for the work that was accepted.
 * - finishing: the job's loops have ended, and its functions are returning.
 * - stopping: the workers are ended, and the memory is let go.
 */
const STATES = ['opening', 'open', 'draining', 'finishing', 'stopping', 'closed'] as const;
const STOPPING = STATES.indexOf('stopping');
export type State = (typeof STATES)[number];

export interface LifecycleEvents {
  /** Called once. Rejects all that is pending with `reason`, and resolves when nothing is left running. */
  stop(reason: unknown, failed: boolean): Promise<void>;
  /** Whether a failure now would reach some caller. */
  isWatched(): boolean;
}

export class Lifecycle {
  readonly #events: LifecycleEvents;
  readonly #closed: Deferred<void> = deferred();
  readonly #failed: Deferred<never> = deferred();
  #step = 0;
  #failure: { reason: unknown; told: boolean } | undefined;
  /** Resolves after a close, and rejects after a failure. */
  readonly closed = this.#closed.promise;
  /** Resolves after either. */
  readonly ended = this.closed.catch(() => {});

  constructor(events: LifecycleEvents) {
    this.#events = events;
    this.#failed.promise.catch(() => {});
  }

  get state(): State {
    return STATES[this.#step];
  }

  get isStopping(): boolean {
    return this.#step >= STOPPING;
  }

  /** Takes the next step of a life without failure. Throws the failure if there has been one. */
  moveTo(state: Exclude<State, 'opening' | 'closed'>): void {
    if (this.#failure) throw this.#failure.reason;
    if (STATES[this.#step + 1] !== state) throw new Error(`A pipeline that is ${this.state} cannot be ${state} next.`);
    if (state === 'stopping') this.#stop(new PinringError('CLOSED', 'The pipeline has been closed.'));
    else this.#step++;
  }

  /** Ends the pipeline at once. Only the first failure counts. With `told`, the caller knows, so no later call throws it. */
  readonly fail = (reason: unknown, told = false): void => {
    if (this.isStopping) return;
    this.#failure = { reason: dropFrames(reason), told: told || this.#events.isWatched() };
    this.#stop(reason);
    this.#failed.reject(reason);
  };

  /** Waits for `promise`, but throws as soon as the pipeline fails. */
  async unlessFailed<T>(promise: Promise<T>): Promise<T> {
    const value = await Promise.race([promise, this.#failed.promise]);
    if (this.#failure) throw this.#failure.reason;
    return value;
  }

  /** Throws the failure, if no caller has had it yet. */
  reportFailure(): void {
    if (!this.#failure || this.#failure.told) return;
    this.#failure.told = true;
    throw this.#failure.reason;
  }

  /** Throws unless the pipeline can take more work. */
  checkOpen(): void {
    if (this.state === 'open') return;
    if (!this.#failure) throw new PinringError('CLOSED', 'The pipeline has been closed. Open a new one.');
    this.reportFailure();
    const cause = this.#failure.reason;
    if (hasCode(cause, 'DEVICE_FAULT')) throw cause;
    throw new PinringError('CLOSED', `The pipeline has ended: ${messageOf(cause)}`, { cause });
  }

  // Stopping calls the application's own code, which may call abort(), so the state changes first.
  async #stop(reason: unknown): Promise<void> {
    this.#step = STOPPING;
    try {
      await this.#events.stop(reason, this.#failure !== undefined);
      if (this.#failure) throw reason;
      this.#closed.resolve();
    } catch (error) {
      this.#closed.reject(error);
    }
    this.#step++;
  }
}
