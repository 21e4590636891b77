// Time and turns of the event loop. Any thread.

// Bun starts performance.now() afresh in each worker. Counting from a recent date keeps microseconds exact.
const origin = performance.timeOrigin - Date.UTC(2025, 0);

/** Milliseconds on a clock that all threads share. */
export function now(): number {
  return origin + performance.now();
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
