// Time and turns of the event loop. Any thread.
import { availableParallelism } from 'node:os';

/** With fewer cores, a thread that spins takes one from the thread that it waits for. Tests set PINRING_SPIN. */
export const MAY_SPIN = process.env.PINRING_SPIN ? process.env.PINRING_SPIN === '1' : availableParallelism() > 2;

/** A timer for longer than this would fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

let origin: number | undefined;

/** Bun starts its clocks afresh in each worker, so each thread of a pipeline sets its own by the system's. */
export function setClock(monotonicMs: () => number): void {
  if (origin !== undefined) return;
  // The reading that was held up least gives the largest difference.
  origin = Math.max(...[0, 1, 2].map(() => monotonicMs() - performance.now()));
}

/** Milliseconds that never go back. All threads that have called setClock() agree on them. */
export function now(): number {
  return (origin ?? 0) + performance.now();
}

/** Lets timers, messages and I/O run. */
export function turn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Waits for `promise`, but no longer than `timeoutMs`. Resolves to whether it settled in time. */
export function within(promise: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, timeoutMs, false);
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

/** A promise and its two ends. */
export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

export function deferred<T>(): Deferred<T> {
  const ends = {} as Deferred<T>;
  ends.promise = new Promise<T>((resolve, reject) => {
    ends.resolve = resolve;
    ends.reject = reject;
  });
  return ends;
}
