import { createArray, DeviceArray } from '../device/array.ts';
import type { ElementType } from '../device/elements.ts';
import { newStorage, type Storage } from '../device/storage.ts';

/** Memory for the results of one call at a time. It grows by doubling, so that a graph meets few addresses. */
export class GrowingArray<T extends ElementType> {
  readonly #type: T;
  readonly #itemLength: number;
  #array: DeviceArray<T> | undefined;
  #lent = newStorage();

  constructor(type: T, itemLength: number) {
    this.#type = type;
    this.#itemLength = itemLength;
  }

  /** An array for this many items. The one before is disposed of, since it would show the new contents. */
  lend(items: number): DeviceArray<T> {
    const length = items * this.#itemLength;
    // Those who have opened a shared array cannot be told, so they keep its memory.
    if (!this.#array || this.#array.length < length || this.#lent.isShared) {
      this.dispose();
      this.#array = createArray(this.#type, 2 ** Math.ceil(Math.log2(items)) * this.#itemLength, false);
    }
    this.#lent.alive = false;
    const storage: Storage & { keeps: DeviceArray } = { ...newStorage(), keeps: this.#array };
    this.#lent = storage;
    return new DeviceArray(this.#type, length, this.#array.home, this.#array.handle, 0, storage, true);
  }

  dispose(): void {
    this.#lent.alive = false;
    this.#array?.dispose();
    this.#array = undefined;
  }
}
