import { setImmediate } from 'node:timers';
import { shared } from '../../thread-state.ts';

/** How long services may keep the event loop before timers and I/O get a turn. */
const TURN_MS = 0.4;

const thread = shared('pacer', (): { busySince?: number } => ({}));

function turned(): void {
  thread.busySince = undefined;
}

/**
 * For work that goes on in microtasks, as callers' code does when they are answered. Once this is true, the work should
 * go on from `setImmediate`.
 */
export function isTurnDue(): boolean {
  if (thread.busySince !== undefined) return performance.now() - thread.busySince > TURN_MS;
  thread.busySince = performance.now();
  setImmediate(turned);
  return false;
}
