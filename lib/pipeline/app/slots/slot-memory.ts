// Allocates a pipeline's shared memory, page-locks it and lets it go. For the application's thread.
import { addon } from '../../../device/addon/load.ts';
import type { Device } from '../../../device/devices.ts';
import { allocateShared, checkHostRoom } from '../../../device/pinned.ts';
import { PinringError } from '../../../errors.ts';
import { createRingMemory } from '../../../ring/layout.ts';
import { type DirectionPlan, PAGE_BYTES, type Plan } from '../../shared/field-layout.ts';
import { LEG_TOTALS, type SharedMemory, type SlotBuffer } from '../../shared/slot-views.ts';

/** Buffers are touched and locked side by side, and no runtime refuses a buffer of this size. */
const BUFFER_BYTES = 64 << 20;
const REMEDY = 'Use fewer slots, or a smaller layout.';

function allocateDirection({ slotBytes }: DirectionPlan, slots: number): SlotBuffer[] {
  const buffers: SlotBuffer[] = [];
  for (let left = slotBytes > 0 ? slots : 0; left > 0; ) {
    const count = Math.max(1, Math.min(left, Math.floor(Math.max(BUFFER_BYTES, (slots * slotBytes) / 16) / slotBytes)));
    const inBuffer = Math.min(count, Math.floor(2 ** 31 / slotBytes) || 1);
    const buffer = allocateShared(inBuffer * slotBytes + PAGE_BYTES);
    const byteOffset = (PAGE_BYTES - addon().misalignment(new Uint8Array(buffer), PAGE_BYTES)) % PAGE_BYTES;
    buffers.push({ buffer, byteOffset, slots: inBuffer });
    left -= inBuffer;
  }
  return buffers;
}

export class SlotMemory {
  readonly memory: SharedMemory;
  readonly #pins: { handle: number; device: Device }[] = [];
  #locking: Promise<unknown> = Promise.resolve();

  constructor(plan: Plan, slots: number, devices: readonly Device[]) {
    const bytes = slots * (plan.input.slotBytes + plan.output.slotBytes);
    for (const device of devices) {
      if (bytes * devices.filter((other) => other === device).length <= device.memoryBytes) continue;
      throw new PinringError(
        'OUT_OF_MEMORY',
        `${slots} slots take ${bytes} bytes, more than ${device.id} has. ${REMEDY}`,
      );
    }
    // A CPU device's memory is the host's too.
    checkHostRoom(bytes * (devices.length + devices.filter(({ kind }) => kind === 'cpu').length), REMEDY);

    const fields = plan.input.lengths + plan.output.lengths;
    const [input, output] = [plan.input, plan.output].map((direction) =>
      devices.map(() => allocateDirection(direction, slots)),
    );
    this.memory = {
      ring: createRingMemory({ consumers: devices.length, slots, fields }),
      plan,
      input: input.flat(),
      output: output.flat(),
      legs: new SharedArrayBuffer(devices.length * LEG_TOTALS * 8),
    };
    try {
      for (const [i, device] of devices.entries()) {
        for (const { buffer } of [...input[i], ...output[i]]) {
          this.#pins.push({ handle: addon().hold(new Uint8Array(buffer)), device });
        }
      }
    } catch (error) {
      this.release(false);
      throw error;
    }
  }

  async lock(): Promise<void> {
    const all = this.#pins.map(async ({ handle, device }) =>
      addon().lockPagesLater(handle, device.kind === 'cuda', device.ordinal),
    );
    this.#locking = Promise.allSettled(all);
    await Promise.all(all);
  }

  /** Resolves when the pages are unlocked, which waits for the device. With `discard`, their contents go too. */
  async release(discard: boolean): Promise<void> {
    await this.#locking;
    await Promise.all(
      this.#pins.splice(0).map(({ handle }) => new Promise<void>((done) => addon().unpin(handle, discard, done))),
    );
  }
}
