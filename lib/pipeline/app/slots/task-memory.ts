// Shared memory for the binary data of one slot's task, such as a batch of requests. For the application's thread.
// A message would copy that data again for the producer, and once more for the finisher. Both copy it out of here while
// they hold the slot, so the slot's next task may overwrite it.
import { addon } from '../../../device/addon/load.ts';
import { allocateShared } from '../../../device/pinned.ts';
import type { Scratch } from '../../shared/serialize.ts';

export class TaskMemory implements Scratch {
  readonly maxBytes: number;
  #view: Uint8Array | undefined;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  get buffer(): ArrayBufferLike | undefined {
    return this.#view?.buffer;
  }

  take(bytes: number): Uint8Array {
    if (this.#view && this.#view.length >= bytes) return this.#view;
    // First, so that a failure leaves the old buffer: producers tell buffers apart by their length.
    const larger = new Uint8Array(allocateShared(Math.min(2 * bytes, this.maxBytes)));
    this.discard();
    this.#view = larger;
    return larger;
  }

  /** Gives the pages back now. Shared memory does not hurry a garbage collector. */
  discard(): void {
    if (this.#view) addon().unpin(addon().hold(this.#view), true);
    this.#view = undefined;
  }
}
