import { setImmediate } from 'node:timers';
import { now } from '../../clock.ts';

/** How long services may keep the event loop before timers and I/O get a turn. */
const TURN_MS = 0.4;

let busySince: number | undefined;

function turned(): void {
  busySince = undefined;
}

/**
 * For work that goes on in microtasks, as callers' code does when they are answered. Once this is true, the work should
 * go on from `setImmediate`.
 */
export function isTurnDue(): boolean {
  if (busySince !== undefined) return now() - busySince > TURN_MS;
  busySince = now();
  setImmediate(turned);
  return false;
}
