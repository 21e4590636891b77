// Many calls may share one AbortSignal. A listener for each would take quadratic time, and print a warning.
import { shared } from './thread-state.ts';

class Callbacks extends Set<() => void> {
  handleEvent(): void {
    for (const callback of this) callback();
  }
}

const callbacksOf = shared('abort', () => new WeakMap<AbortSignal, Callbacks>());

/** Calls `callback` when the signal aborts. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const callbacks = callbacksOf.get(signal) ?? new Callbacks();
  if (callbacks.size === 0) {
    callbacksOf.set(signal, callbacks);
    signal.addEventListener('abort', callbacks);
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', callbacks);
  };
}
