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
    // Producers notice a new buffer by its length, so the length must only grow. If this throws, the old buffer stays.
    const larger = new Uint8Array(allocateShared(Math.min(2 * bytes, this.maxBytes)));
    this.discard();
    this.#view = larger;
    return larger;
  }

  /** Gives the pages back now. The garbage collector does not count shared memory, and may wait for long. */
  discard(): void {
    if (this.#view) addon().unpin(addon().hold(this.#view), true);
    this.#view = undefined;
  }
}
