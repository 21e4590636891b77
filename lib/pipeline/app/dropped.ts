// Ends the pipelines, runs and maps that the application has dropped. For the application's thread.
// A pipeline's workers keep its controller alive, so the collector sees only the handle and the iterators go.
import { within } from '../../clock.ts';
import type { Device } from '../../device/devices.ts';
import { reclaim } from '../../device/storage.ts';
import type { Controller } from './controller.ts';

/** A dropped pipeline's job may never return, and the one that is opening must not wait for ever with it. */
const CLOSE_MS = 3000;

/** The pipelines that have not ended, each with its handle. */
const open = new Map<Controller, WeakRef<object>>();

// The registry holds its values strongly, and an error that one of them keeps may lead back to the watched object.
const dropped = new FinalizationRegistry<WeakRef<{ drop(): unknown }>>((owner) => owner.deref()?.drop());

/** Calls `owner.drop()` when `handle` has been collected, unless the owner has been too. */
export function endWhenDropped(handle: object, owner: { drop(): unknown }): void {
  dropped.register(handle, new WeakRef(owner));
}

export function closeWhenDropped(handle: object, controller: Controller): void {
  endWhenDropped(handle, controller);
  open.set(controller, new WeakRef(handle));
  controller.lifecycle.ended.then(() => open.delete(controller));
}

/** Frees the arrays and closes the pipelines that this thread has dropped, without waiting for the collector's time. */
export async function freeDropped(devices: readonly Device[]): Promise<void> {
  for (const controller of open.keys()) controller.releaseHandle();
  for (const device of new Set(devices)) reclaim(device);
  const unreachable = [...open].filter(([, handle]) => !handle.deref());
  await within(Promise.all(unreachable.map(([controller]) => controller.drop())), CLOSE_MS);
}
