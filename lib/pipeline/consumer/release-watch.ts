// How a consumer learns of releases: by polling their counter, or from a host function. For that consumer's thread.
// The job's loop looks for releases only between chunks. This makes the event loop look too, while the job awaits.
import { MAY_SPIN, now } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { isKeptAwake } from '../../ring/staying-awake.ts';
import type { LoopContext } from '../shared/messages.ts';
import type { DeviceQueue } from './device-queue.ts';

const FAULT_CHECK_MS = 25;
/** With `release: 'auto'`, a burst is polled for if it should be done this soon. */
const QUICK_MS = 0.8;
/** If it takes longer than this after all, a timer looks for it, and the thread sleeps in between. */
const POLL_MS = 2;

export class ReleaseWatch {
  readonly #queue: DeviceQueue;
  readonly #context: LoopContext;
  /** Whether the newest burst is polled for. */
  #isPolled = false;
  /** How many polled releases have yet to be seen, and when the last was queued. */
  #polled = 0;
  #polledAt = -Infinity;
  #isArmed = false;
  #isLooking = false;
  #lateLook: NodeJS.Timeout | undefined;
  #faultCheck: NodeJS.Timeout | undefined;
  #disposed = false;

  constructor(queue: DeviceQueue, context: LoopContext) {
    this.#queue = queue;
    this.#context = context;
  }

  /** Returns whether to poll for a new burst, which should be done in `expectedMs`. */
  choose(time: number, expectedMs: number): boolean {
    const { release } = this.#context.settings;
    const { isBusy, views } = this.#queue;
    const isAwake = isKeptAwake(views.ring, time);
    // Behind other bursts it pays only if a caller waits. And a written count must not overtake a host function.
    const mayPay = !isBusy || (this.#isPolled && isAwake);
    // A thread that spins anyway can poll for longer. The estimate may also be high only because of host functions.
    const mostMs = isAwake && !isBusy ? POLL_MS : QUICK_MS;
    this.#isPolled = release === 'poll' || (release === 'auto' && MAY_SPIN && expectedMs < mostMs && mayPay);
    return this.#isPolled;
  }

  /** A release has been queued, in the way of the newest burst. Returns whether it is polled. Follow it with watch(). */
  queued(): boolean {
    if (!this.#isPolled) return false;
    this.#polled++;
    this.#polledAt = now();
    return true;
  }

  seen(wasPolled: boolean): void {
    if (wasPolled) this.#polled--;
  }

  /** Whether a polled release is worth spinning for. */
  isDueSoon(time: number): boolean {
    return this.#polled > 0 && time - this.#polledAt < POLL_MS;
  }

  /** A host function has run. */
  readonly wake = (): void => {
    this.#isArmed = false;
    this.#reap();
  };

  dispose(): void {
    this.#disposed = true;
    clearTimeout(this.#lateLook);
    clearInterval(this.#faultCheck);
  }

  watch(): void {
    if (this.#queue.pendingReleases > this.#polled && !this.#isArmed) {
      this.#queue.deviceSlots.arm();
      this.#isArmed = true;
      this.#queue.reap(); // a release that came before arm() calls nobody back
    }
    if (this.#polled > 0) this.#lookAgain();
    // After a device fault no release ever comes, so a timer asks the device for its state.
    this.#faultCheck ??= setInterval(() => {
      this.#reap(true);
      if (this.#queue.isBusy) return;
      clearInterval(this.#faultCheck);
      this.#faultCheck = undefined;
    }, FAULT_CHECK_MS);
  }

  #lookAgain(): void {
    if (this.#isLooking) return;
    const waitedMs = now() - this.#polledAt;
    if (waitedMs < POLL_MS || this.#context.settings.release === 'poll') {
      this.#isLooking = true;
      setImmediate(this.#look);
    } else if (waitedMs / 8 < FAULT_CHECK_MS) {
      // Ever less often, adding at most about an eighth to the wait, until the check for faults is as frequent.
      this.#lateLook ??= setTimeout(this.#lookLate, Math.ceil(waitedMs / 8));
    }
  }

  readonly #look = (): void => {
    this.#isLooking = false;
    if (!this.#disposed && this.#polled > 0) addon().yieldCore();
    this.#reap();
  };

  readonly #lookLate = (): void => {
    this.#lateLook = undefined;
    this.#reap();
  };

  #reap(checkFault = false): void {
    if (this.#disposed) return;
    const queue = this.#queue;
    try {
      queue.reap();
      if (checkFault) addon().checkFault(queue.deviceSlots.device.number);
      if (queue.isBusy) this.watch();
    } catch (error) {
      this.#context.fail(error);
    }
  }
}
