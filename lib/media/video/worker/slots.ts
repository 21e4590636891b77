// Device memory for the resized frames that wait for their turn, and the steps that they are gathered into.
import { addon } from '../../../device/addon/load.ts';
import { array, createArray } from '../../../device/array.ts';
import { currentStream } from '../../../device/scope.ts';
import { type FromVideoWorker, GEOMETRY_BYTES, type VideoWorkerData } from '../messages.ts';
import type { Slot } from './segment.ts';

// As in FrameResizer, in native/media/video_frame.h.
const PIXELS_AT = 256;
const BLOCK_BYTES = 16 << 20;

const synchronize = () => addon().synchronizeStream(currentStream().handle);

/** It grows as far as it is asked to, and shrinks when the thread ends. */
export class Slots {
  readonly slotBytes: number;
  readonly #free: Slot[] = [];
  #growing: Promise<void> | undefined;

  constructor(frameBytes: number) {
    this.slotBytes = PIXELS_AT + Math.ceil(frameBytes / PIXELS_AT) * PIXELS_AT;
  }

  async take(): Promise<Slot> {
    while (this.#free.length === 0) {
      this.#growing ??= this.#grow().finally(() => (this.#growing = undefined));
      await this.#growing;
    }
    return this.#free.pop() as Slot;
  }

  /** No work may still use them. */
  giveBack(slots: Slot[]): void {
    this.#free.push(...slots);
  }

  async #grow(): Promise<void> {
    const count = Math.min(Math.ceil(BLOCK_BYTES / this.slotBytes), 256);
    const block = createArray(Uint8Array, count * this.slotBytes, false);
    // Decoders write from streams that do not wait for this one, on which the memory's last user may still be at work.
    await synchronize();
    for (let i = 0; i < count; i++) this.#free.push(block.subarray(i * this.slotBytes, (i + 1) * this.slotBytes));
  }
}

/** Copies frames into the caller's buffers. */
export class Steps {
  readonly #data: VideoWorkerData;
  readonly #buffers: Record<'pixels' | 'geometry', Slot>[];
  readonly #slots: Slots;
  readonly #post: (message: FromVideoWorker) => void;
  #times: number[] = [];
  #files: number[] = [];
  #spent: Slot[] = [];
  #posted = 0;
  /** How many steps the caller has given back. */
  freed = 0;

  constructor(data: VideoWorkerData, slots: Slots, post: (message: FromVideoWorker) => void) {
    this.#data = data;
    this.#buffers = data.buffers.map(({ pixels, geometry }) => ({ pixels: array(pixels), geometry: array(geometry) }));
    this.#slots = slots;
    this.#post = post;
  }

  get hasRoom(): boolean {
    return this.#posted - this.freed < this.#buffers.length;
  }

  /** Needs room. With `isLastUse`, the slot is given back once it has been copied. */
  async add(slot: Slot, time: number, file: number, isLastUse: boolean): Promise<void> {
    const { frameBytes, batch } = this.#data;
    const { pixels, geometry } = this.#buffers[this.#posted % this.#buffers.length];
    const copy = (to: Slot, from: number, bytes: number) =>
      addon().copy(currentStream().handle, to.handle, this.#times.length * bytes, slot.handle, from, bytes, false);
    copy(geometry, slot.byteOffset, GEOMETRY_BYTES);
    copy(pixels, slot.byteOffset + PIXELS_AT, frameBytes);
    this.#times.push(time);
    this.#files.push(file);
    if (isLastUse) this.#spent.push(slot);
    if (this.#times.length === batch) await this.flush();
  }

  /** Posts the frames so far, if any, as a step. */
  async flush(): Promise<void> {
    if (this.#times.length === 0) return;
    await synchronize();
    this.#slots.giveBack(this.#spent);
    this.#post({ type: 'step', buffer: this.#posted++ % this.#buffers.length, times: this.#times, files: this.#files });
    [this.#times, this.#files, this.#spent] = [[], [], []];
  }
}
