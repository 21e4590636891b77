// A consumer's streams and device buffers: the JavaScript side of native/core/device_slots.h. For that consumer's thread.

import { RANGE_BYTES, RANGE_FIELDS, RANGE_OFFSET, RANGE_SLOT } from './addon/abi.ts';
import type { DeviceSlotsOptions } from './addon/interface.ts';
import { addon, scratch } from './addon/load.ts';
import { DeviceArray } from './array.ts';
import type { Device } from './devices.ts';
import type { ElementType } from './elements.ts';
import type { StreamState } from './scope.ts';
import { type Storage, withDeviceMemory } from './storage.ts';

/** Copying a gap of this size costs less than a second copy. */
const BRIDGE_BYTES = 32 << 10;

/** Collects the byte ranges of a burst, joining those that lie close together. */
export class Ranges {
  readonly slotBytes: number;
  readonly #slots: readonly Uint8Array[];
  readonly #numbers: number[] = [];
  #length = 0;
  #end = 0;

  constructor(slots: readonly Uint8Array[]) {
    this.#slots = slots;
    this.slotBytes = slots[0]?.length ?? 0;
  }

  /** A gap is bridged only within a slot or into its neighbour, so never across a slot that someone else has. */
  add(slot: number, offset: number, bytes: number): void {
    if (bytes === 0) return;
    const numbers = this.#numbers;
    const start = slot * this.slotBytes + offset;
    const last = this.#length - RANGE_FIELDS;
    const gap = start - this.#end;
    const lastSlot = Math.ceil(this.#end / this.slotBytes) - 1;
    const near = last >= 0 && gap >= 0 && gap <= BRIDGE_BYTES && slot - lastSlot <= 1;
    if (near && this.#slots[slot].buffer === this.#slots[numbers[last + RANGE_SLOT]].buffer) {
      numbers[last + RANGE_BYTES] += gap + bytes;
    } else {
      numbers[this.#length + RANGE_SLOT] = slot;
      numbers[this.#length + RANGE_OFFSET] = offset;
      numbers[this.#length + RANGE_BYTES] = bytes;
      this.#length += RANGE_FIELDS;
    }
    this.#end = start + bytes;
  }

  /** Moves them into the scratch, after `first` other ranges. Returns how many there were. */
  flush(first: number): number {
    const length = this.#length;
    for (let i = 0; i < length; i++) scratch[first * RANGE_FIELDS + i] = this.#numbers[i];
    this.#length = 0;
    return length / RANGE_FIELDS;
  }
}

export class DeviceSlots {
  readonly device: Device;
  readonly copiesIn: Ranges;
  readonly zeros: Ranges;
  readonly copiesOut: Ranges;
  readonly copiesLate: Ranges;
  readonly #native = addon();
  readonly #handles: { deviceSlots: number; input: number; output: number };

  constructor(stream: StreamState, options: DeviceSlotsOptions) {
    this.device = stream.device;
    this.copiesIn = new Ranges(options.input);
    this.zeros = new Ranges(options.output);
    this.copiesOut = new Ranges(options.output);
    this.copiesLate = new Ranges(options.output);
    const bytes = options.input.length * (this.copiesIn.slotBytes + this.copiesOut.slotBytes);
    this.#handles = withDeviceMemory(this.device, bytes, () => this.#native.createDeviceSlots(stream.handle, options));
  }

  array(
    isInput: boolean,
    slot: number,
    offset: number,
    type: ElementType,
    length: number,
    storage: Storage,
  ): DeviceArray {
    const at = slot * (isInput ? this.copiesIn : this.copiesOut).slotBytes + offset;
    return new DeviceArray(
      type,
      length,
      this.device,
      isInput ? this.#handles.input : this.#handles.output,
      at,
      storage,
      true,
    );
  }

  /** `burst` holds the BURST_ bits. From here the job's commands may be gathered for a graph. */
  copyIn(burst: number, firstSlot: number): void {
    const copies = this.copiesIn.flush(0);
    this.#native.copyIn(this.#handles.deviceSlots, copies, this.zeros.flush(copies), burst, firstSlot);
  }

  /** Ends the gathering. Returns the share of the commands since its last call that graphs replayed. */
  copyOut(): number {
    return this.#native.copyOut(this.#handles.deviceSlots, this.copiesOut.flush(0));
  }

  /** Off, it gives the device what has been gathered. */
  setRecording(on: boolean): void {
    this.#native.setRecording(this.#handles.deviceSlots, on);
  }

  /** Records the launches and fills that this thread queues for the slot's chunk, until endBody(). */
  beginBody(slot: number): void {
    this.#native.beginBody(this.#handles.deviceSlots, slot);
  }

  /** Whether it did nothing else with a device, and queued the same as in the recording before, if there is one. */
  endBody(): boolean {
    return this.#native.endBody();
  }

  /** Queues the last recording for each of these slots. */
  repeatBody(slots: readonly number[]): void {
    scratch.set(slots);
    this.#native.repeatBody(this.#handles.deviceSlots, slots.length);
  }

  /** Lets go of the recordings, and of the arrays and kernels that they use. */
  forgetBody(): void {
    this.#native.forgetBody();
  }

  copyLate(): void {
    this.#native.copyLate(this.#handles.deviceSlots, this.copiesLate.flush(0));
  }

  /** Notes which model runs a chunk depends on, once the job has queued its work. */
  keepVerdicts(slot: number, runsBefore: number): void {
    this.#native.keepVerdicts(this.#handles.deviceSlots, slot, runsBefore);
  }

  /** After its release: throws if one of those runs failed, and otherwise gives what they wrote to its output. */
  judge(slot: number): [offset: number, bytes: number, rows: number][] {
    return this.#native.judgeChunk(this.#handles.deviceSlots, slot);
  }

  /** How many calls of copyOut (track 0) or copyLate (track 1) are done, as an Int32 that wraps. */
  released(track: 0 | 1): number {
    return this.#native.released(this.#handles.deviceSlots, track);
  }

  arm(): void {
    this.#native.arm(this.#handles.deviceSlots);
  }

  /** For the oldest timed burst, if done: how many ms ago each leg began and ended. Valid until the next call. */
  takeTiming(): Float64Array | undefined {
    return this.#native.takeTiming(this.#handles.deviceSlots) ? scratch : undefined;
  }

  dispose(): void {
    this.#native.releaseDeviceSlots(this.#handles.deviceSlots);
    this.#native.release(this.#handles.input);
    this.#native.release(this.#handles.output);
  }
}
