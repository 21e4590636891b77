// A consumer's chunks from their copy in to their release. For that consumer's thread.
// The chunks that it takes together are a burst: they share their copies, one graph and one release, which is the
// device's signal that it is done with them.
import { now } from '../../clock.ts';
import { BURST_ALONE, BURST_IDLE, BURST_POLLED, BURST_TIMED, BURST_WHOLE_GROUP } from '../../device/addon/abi.ts';
import { addon } from '../../device/addon/load.ts';
import { DeviceSlots, type Ranges } from '../../device/device-slots.ts';
import { bytesOf, type ElementType, type View, viewOn } from '../../device/elements.ts';
import { modelRuns } from '../../device/model-runs.ts';
import { pinned } from '../../device/pinned.ts';
import { currentStream, type StreamState } from '../../device/scope.ts';
import { Queue } from '../../queue.ts';
import { Outcome } from '../../ring/headers.ts';
import { SlotNumber, SlotWord } from '../../ring/layout.ts';
import { storeError } from '../shared/errors.ts';
import type { Field } from '../shared/field-layout.ts';
import type { HostPort, LoopContext } from '../shared/messages.ts';
import { type Direction, SlotViews } from '../shared/slot-views.ts';
import { ReadyChunks } from './ready-chunks.ts';
import { ReleaseWatch } from './release-watch.ts';
import { StageTimer } from './stage-timer.ts';

/** A lone burst below this size stays on one stream, since switching streams would cost more than overlap gains. */
const SMALL_BYTES = 64 << 10;

/** Slots that wait for their releases, which come in order. `sizes` tells how many slots each release frees. */
class Track {
  readonly slots = new Queue<number>();
  readonly sizes = new Queue<number>();
  readonly arePolled = new Queue<boolean>();
  released = 0;
}

export class DeviceQueue {
  readonly views: SlotViews;
  readonly host: HostPort;
  readonly stream: StreamState = currentStream();
  readonly deviceSlots: DeviceSlots;
  /** The ring's number for this consumer's first slot. */
  readonly first: number;
  /** For each slot, the output lengths that the device is counting. */
  readonly counted: (Map<Field, View> | undefined)[] = [];
  /** Slots that have been copied in, and that the job has yet to see. */
  readonly waiting = new Queue<number>();
  /** A moving average of the time for one chunk, counted only while the device had work. */
  chunkMs = Infinity;
  readonly #context: LoopContext;
  readonly ready: ReadyChunks;
  readonly releases: ReleaseWatch;
  readonly #legs: StageTimer;
  readonly #main = new Track();
  /** Chunks whose output length a kernel counted. They need a second copy out, once that length is known. */
  readonly #late = new Track();
  /** Chunks that the job has enqueued since the last copy out. */
  #unreleased = 0;
  #recording = false;
  /** How many model runs this thread had queued when the job got its present chunk. */
  #runsBefore = 0;
  #busySince = 0;
  #counts: Uint8Array | undefined;
  #disposed = false;

  constructor(context: LoopContext) {
    const { memory, settings, host } = context;
    const consumer = host.init.index;
    this.#context = context;
    this.host = host;
    this.views = new SlotViews(memory);
    const { ring, input, output } = this.views;
    this.first = consumer * ring.slots;
    this.ready = new ReadyChunks(this.views, consumer, settings.ordered, host.mayBlock);
    const own = (direction: Direction): Uint8Array[] => direction.slots.slice(this.first, this.first + ring.slots);
    this.releases = new ReleaseWatch(this, context);
    this.deviceSlots = new DeviceSlots(this.stream, {
      ...settings,
      input: own(input),
      output: own(output),
      callbacks: settings.release !== 'poll',
      wake: this.releases.wake,
    });
    this.#legs = new StageTimer(this.deviceSlots, this.views.legs, context);
  }

  /** Whether the device has chunks. */
  get isBusy(): boolean {
    return this.pendingReleases > 0;
  }

  get pendingReleases(): number {
    return this.#main.sizes.length + this.#late.sizes.length;
  }

  /** Starts copying in the chunks that are ready. False if there are none. */
  begin(): boolean {
    const { headers, input, output } = this.views;
    const { deviceSlots, waiting, ready } = this;
    const count = ready.nextBurst(this.chunkMs, this.#main.slots.length);
    if (count === 0) return false;
    const firstSlot = ready.slots.peek() as number;
    let bytes = this.#context.settings.zeroOutput ? count * output.slotBytes : 0;
    for (let i = 0; i < count; i++) {
      const slot = ready.slots.shift() as number;
      waiting.push(slot);
      for (const field of input.parts) {
        const used = input.length(slot, field) * field.elementBytes;
        deviceSlots.copiesIn.add(slot - this.first, field.offset, used);
        bytes += used;
      }
      if (this.#context.settings.zeroOutput) deviceSlots.zeros.add(slot - this.first, 0, output.slotBytes);
    }

    const time = now();
    let flags = count === ready.groupSize ? BURST_WHOLE_GROUP : 0;
    if (!this.isBusy) {
      this.#busySince = time;
      flags = BURST_IDLE | (bytes <= SMALL_BYTES ? BURST_ALONE : flags);
    }
    if (this.releases.choose(time, (this.#main.slots.length + count) * this.chunkMs)) flags |= BURST_POLLED;
    if (this.#legs.begin(headers.number(firstSlot, SlotNumber.index), count, time, (flags & BURST_ALONE) !== 0))
      flags |= BURST_TIMED;
    deviceSlots.copyIn(flags, firstSlot - this.first);
    this.#recording = true;
    return true;
  }

  /** The next chunk of the burst, for the job. Follow it with flush() before the thread waits for anything. */
  next(): number {
    if (!this.#recording) this.deviceSlots.setRecording(true);
    this.#recording = true;
    this.#runsBefore = modelRuns.count;
    const slot = this.waiting.shift() as number;
    for (const field of this.views.output.fields) this.views.headers.setLength(slot, field.id, field.length);
    return slot;
  }

  /** How many of the next chunks in a row have the same lengths as this one. */
  countAlike(slot: number): number {
    const { input } = this.views;
    for (let count = 0; count < this.waiting.length; count++) {
      const other = this.waiting.at(count);
      for (const field of input.parts) if (input.length(other, field) !== input.length(slot, field)) return count;
    }
    return this.waiting.length;
  }

  /** Queues the recorded body for the next `count` chunks, which the job then never sees. */
  repeatBody(count: number): void {
    const slots: number[] = [];
    while (slots.length < count) slots.push(this.next() - this.first);
    this.deviceSlots.repeatBody(slots);
    for (const slot of slots) this.enqueued(this.first + slot);
  }

  /** The job has queued all its work for this chunk. */
  enqueued(slot: number): void {
    const counted = this.counted[slot - this.first];
    if (this.views.headers.word(slot, SlotWord.outcome) === Outcome.ok) {
      for (const field of this.views.output.fields)
        if (!counted?.has(field)) this.#copyBack(this.deviceSlots.copiesOut, slot, field);
    } else {
      counted?.clear();
    }
    if (modelRuns.mayMatter) this.deviceSlots.keepVerdicts(slot - this.first, this.#runsBefore);
    this.#main.slots.push(slot);
    this.#unreleased++;
  }

  /** Gives the device all that the job has queued, and the copy out and the release of the chunks that are complete. */
  flush(): void {
    if (this.#disposed) return;
    if (this.#unreleased === 0 && this.#recording) this.deviceSlots.setRecording(false);
    this.#recording = false;
    if (this.#unreleased === 0) return;
    this.#legs.end();
    this.#legs.countEnqueued(this.#unreleased, this.deviceSlots.copyOut());
    this.#main.sizes.push(this.#unreleased);
    this.#unreleased = 0;
    this.#main.arePolled.push(this.releases.queued());
    this.releases.watch();
  }

  /** Where the device's count for an output field is to be copied. */
  countFor(slot: number, field: Field, type: ElementType): Uint8Array {
    const { ring, output } = this.views;
    const fields = output.fields.length;
    this.#counts ??= pinned(Uint8Array, ring.slots * fields * 8);
    const count = viewOn(
      type,
      this.#counts.buffer,
      ((slot - this.first) * fields + output.fields.indexOf(field)) * 8,
      1,
    );
    this.counted[slot - this.first] = (this.counted[slot - this.first] ?? new Map()).set(field, count);
    return bytesOf(count);
  }

  /** Hands finished chunks to the application. Returns whether there were any. */
  reap(): boolean {
    const chunks = this.#reapTrack(this.#main, 0);
    if (chunks + this.#reapTrack(this.#late, 1) === 0) return false;
    if (chunks > 0) {
      const time = now();
      const each = (time - this.#busySince) / chunks;
      this.chunkMs = this.chunkMs === Infinity ? each : this.chunkMs * 0.75 + each * 0.25;
      this.#busySince = time;
      this.#legs.collect();
    }
    this.views.ring.wakeApplication();
    // The second release of a counted output may be of the other kind than the first.
    if (chunks > 0 && this.#late.sizes.length > 0) this.releases.watch();
    return true;
  }

  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    this.releases.dispose();
    this.#legs.send();
    this.deviceSlots.dispose();
  }

  #copyBack(ranges: Ranges, slot: number, field: Field): void {
    ranges.add(slot - this.first, field.offset, this.views.output.length(slot, field) * field.elementBytes);
  }

  #reapTrack(track: Track, which: 0 | 1): number {
    if (track.sizes.length === 0) return 0;
    let chunks = 0;
    for (const released = this.deviceSlots.released(which); track.released !== released; ) {
      track.released = (track.released + 1) | 0;
      this.releases.seen(track.arePolled.shift() as boolean);
      for (let left = track.sizes.shift() as number; left > 0; left--, chunks++) {
        const slot = track.slots.shift() as number;
        if (modelRuns.mayMatter && track === this.#main) this.#judge(slot);
        const counted = this.counted[slot - this.first];
        if (counted?.size) this.#copyCounted(slot, counted);
        else this.views.ring.finish(slot);
      }
    }
    return chunks;
  }

  // Only now that the device is done is it known whether the chunk's model runs were refused, and what they wrote.
  #judge(slot: number): void {
    const { headers, output } = this.views;
    try {
      const writes = this.deviceSlots.judge(slot - this.first);
      for (const field of output.fields) {
        const inField = writes.filter(
          ([at]) => at >= field.offset && at < field.offset + field.length * field.elementBytes,
        );
        const [, bytes, rows] = inField.length === 1 && inField[0][0] === field.offset ? inField[0] : [0, 0, 0];
        output.setWritten(slot, field, Math.floor(bytes / field.elementBytes), rows);
      }
    } catch (error) {
      // A device's fault fails the runs too, and that ends the pipeline.
      addon().checkFault(this.deviceSlots.device.number);
      if (headers.word(slot, SlotWord.outcome) !== Outcome.ok) return;
      storeError(headers, slot, error);
      headers.setWord(slot, SlotWord.outcome, Outcome.refused);
      this.counted[slot - this.first]?.clear();
    }
  }

  // The kernel's counts have come with the first release, so the outputs can now be copied at those lengths.
  #copyCounted(slot: number, counted: Map<Field, View>): void {
    for (const [field, count] of counted) {
      this.views.headers.setLength(slot, field.id, Math.max(0, Math.min(field.length, Number(count[0]))));
      this.#copyBack(this.deviceSlots.copiesLate, slot, field);
    }
    counted.clear();
    this.deviceSlots.copyLate();
    this.#late.slots.push(slot);
    this.#late.sizes.push(1);
    this.#late.arePolled.push(this.releases.queued());
  }
}
