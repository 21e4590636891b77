// A chunk in the hands of a consumer's job. For that consumer's thread.
import { describe } from '../../check.ts';
import { addon } from '../../device/addon/load.ts';
import { checkAlive, DeviceArray } from '../../device/array.ts';
import { type ElementType, kindOf } from '../../device/elements.ts';
import type { Storage } from '../../device/storage.ts';
import { PinringError } from '../../errors.ts';
import { Outcome } from '../../ring/headers.ts';
import { SlotNumber, SlotWord } from '../../ring/layout.ts';
import { storeError } from '../shared/errors.ts';
import { checkLength, checkLengths, type Field } from '../shared/field-layout.ts';
import type { HostItems } from '../shared/ragged.ts';
import { readValue } from '../shared/slot-values.ts';
import type { Direction } from '../shared/slot-views.ts';
import type { DeviceQueue } from './device-queue.ts';

/** A length on the device. The chunk has its own handle, so the job may dispose of the array or drop it. */
interface Count {
  readonly handle: number;
  readonly byteOffset: number;
  readonly type: ElementType;
}

/** A ragged field on the device. */
class DeviceItems {
  readonly length: number;
  readonly values: DeviceArray;
  readonly offsets: DeviceArray;
  readonly #host: () => HostItems;

  constructor(values: DeviceArray, offsets: DeviceArray, host: () => HostItems) {
    this.length = offsets.length - 1;
    this.values = values;
    this.offsets = offsets;
    this.#host = host;
  }

  get host(): HostItems {
    return this.#host();
  }
}

export class DeviceChunk {
  readonly index: number;
  readonly meta: unknown;
  readonly input: Record<string, DeviceArray | DeviceItems>;
  readonly output: Record<string, unknown>;
  readonly #queue: DeviceQueue;
  readonly #slot: number;
  readonly #storage: Storage = { alive: true, ofChunk: true };
  #counts: Map<Field, Count> | undefined;
  #hasShownItems = false;

  constructor(queue: DeviceQueue, slot: number) {
    const { headers, input, output } = queue.views;
    this.#queue = queue;
    this.#slot = slot;
    this.index = headers.number(slot, SlotNumber.index);
    this.meta = readValue(headers, slot, queue.host);
    this.input = this.#arrays(input);
    this.output = this.#arrays(output);
  }

  // Bound on demand, so that `for await (const { trim } of chunks)` works and other chunks pay nothing.
  get trim(): (lengths: unknown) => void {
    return (lengths) => this.#trim(lengths);
  }

  get fail(): (error: unknown) => void {
    return (error) => {
      const { headers } = this.#check().views;
      storeError(headers, this.#slot, error);
      headers.setWord(this.#slot, SlotWord.outcome, Outcome.failed);
    };
  }

  static slotOf(chunk: DeviceChunk): number {
    return chunk.#slot;
  }

  /** Whether the job has looked at a ragged field on the host. */
  static hasShownItems(chunk: DeviceChunk): boolean {
    return chunk.#hasShownItems;
  }

  /** Ends the iteration. */
  static end(chunk: DeviceChunk): void {
    // The counts are read at the end, since a job may call trim() before the launch that writes them.
    if (chunk.#counts) for (const [field, count] of chunk.#counts) chunk.#fetch(field, count);
    chunk.#release();
    chunk.#queue.enqueued(chunk.#slot);
  }

  /** Its device buffers are going, in the middle of the iteration. */
  static abandon(chunk: DeviceChunk): void {
    chunk.#release();
  }

  #release(): void {
    this.#storage.alive = false;
    if (this.#counts) for (const field of this.#counts.keys()) this.#releaseCount(field);
  }

  #releaseCount(field: Field): void {
    const count = this.#counts?.get(field);
    if (count) addon().release(count.handle);
    this.#counts?.delete(field);
  }

  #arrays(direction: Direction): Record<string, DeviceArray | DeviceItems> {
    const arrays: Record<string, DeviceArray | DeviceItems> = {};
    for (const field of direction.fields) {
      const values = this.#array(direction, field);
      arrays[field.name] = field.offsets
        ? new DeviceItems(values, this.#array(direction, field.offsets), this.#hostItems.bind(this, field))
        : values;
    }
    return arrays;
  }

  #array(direction: Direction, field: Field): DeviceArray {
    const { deviceSlots, first, views } = this.#queue;
    const length = direction.length(this.#slot, field);
    const isInput = direction === views.input;
    return deviceSlots.array(isInput, this.#slot - first, field.offset, field.type, length, this.#storage);
  }

  #hostItems(field: Field): HostItems {
    this.#hasShownItems = true;
    return this.#check().views.input.items(this.#slot, field);
  }

  #check(): DeviceQueue {
    if (this.#storage.alive) return this.#queue;
    throw new PinringError('DISPOSED', `The iteration for chunk ${this.index} is over.`);
  }

  #trim(lengths: unknown): void {
    const { headers, output } = this.#check().views;
    const given = checkLengths('trim()', lengths, output.fields);
    for (const field of output.fields) {
      const length = Object.hasOwn(given, field.name) ? given[field.name] : undefined;
      if (length instanceof DeviceArray) {
        if (
          checkAlive(length).length !== 1 ||
          kindOf(length.type) === 'float' ||
          length.home !== this.#queue.deviceSlots.device
        ) {
          throw new TypeError(
            `trim() takes for ${field.name} one integer on the consumer's device, not ${describe(length)}.`,
          );
        }
        const { handle, byteOffset, type } = length;
        this.#releaseCount(field);
        this.#counts ??= new Map();
        this.#counts.set(field, { handle: addon().retain(handle, this.#storage), byteOffset, type });
      } else if (length !== undefined) {
        headers.setLength(this.#slot, field.id, checkLength('trim()', field, length));
        this.#releaseCount(field);
      }
    }
  }

  #fetch(field: Field, count: Count): void {
    const to = this.#queue.countFor(this.#slot, field, count.type);
    addon().copy(this.#queue.stream.handle, to, 0, count.handle, count.byteOffset, to.length, false);
  }
}
