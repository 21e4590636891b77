// The application's side of the ring: gives free slots to waiting work, and collects finished ones. For its thread only.
import { now } from '../../../clock.ts';
import { addon } from '../../../device/addon/load.ts';
import { hasCode, messageOf, type PinringError } from '../../../errors.ts';
import { Outcome, ValueKind } from '../../../ring/headers.ts';
import { SlotNumber, SlotWord } from '../../../ring/layout.ts';
import { APPLICATION, corrupt, NONE, Phase } from '../../../ring/ring.ts';
import { publishSlot } from '../../shared/held-slot.ts';
import type { Serialized } from '../../shared/serialize.ts';
import { readValue, type ValueStore, writeValue } from '../../shared/slot-values.ts';
import type { SlotViews } from '../../shared/slot-views.ts';
import type { KeepAlive } from '../keep-alive.ts';
import type { Lifecycle } from '../lifecycle.ts';
import { Counters } from '../stats.ts';
import type { Trace } from '../trace.ts';
import { countOutcome } from './outcome.ts';
import { type AnyResult, copyOutputLater, copyResult, LARGE_OUTPUT_BYTES, LeasedResult } from './results.ts';
import { type Recipient, type SlotRecord, WritableSlotRecord } from './slot-record.ts';
import { Wakeups } from './wakeups.ts';

/** Work that waits for free slots. */
export interface Waiter {
  /** Goes as far as it can. */
  advance(): void;
}

/** What a chunk goes through after the device. It must end each with finish(). */
export interface LastStage {
  /** How many chunks wait for it to begin them. */
  readonly backlog: number;
  add(record: SlotRecord): void;
}

/** Offers a slot to a producer that reads a source of its own. */
export const NO_TASK = Symbol('no task');

/** A producer zeroes this much in a few microseconds. A larger input is zeroed in the background, after its batch. */
const LARGE_INPUT_BYTES = 256 << 10;

export class SlotTable implements ValueStore {
  readonly views: SlotViews;
  readonly ordered: boolean;
  readonly counters = new Counters();
  readonly wakeups: Wakeups;
  /** Each is advanced after every change. */
  readonly waiters = new Set<Waiter>();
  lastStage: LastStage | undefined;
  readonly #records: readonly WritableSlotRecord[];
  readonly #lifecycle: Pick<Lifecycle, 'fail' | 'isStopping'>;
  readonly #callers: Pick<KeepAlive, 'waiters'>;
  readonly #trace: Trace | undefined;
  // For each consumer.
  readonly #free: number[];
  readonly #cursors: number[];
  readonly #collected: number[];
  #used = 0;
  /** How many of the used slots are only being zeroed. */
  #zeroing = 0;
  /** Never written, so the system gives it no pages. */
  #zeros: Uint8Array | undefined;
  #out = 0;
  #nextIndex = 0;
  /** How many changes are under way. The waiters advance when the last of them ends. */
  #changes = 0;
  #advanceDue = false;
  #offerTime = 0;

  constructor(
    views: SlotViews,
    ordered: boolean,
    lifecycle: Pick<Lifecycle, 'fail' | 'isStopping'>,
    callers: Pick<KeepAlive, 'waiters'>,
    trace?: Trace,
  ) {
    const { consumers, slots } = views.ring;
    this.views = views;
    this.ordered = ordered;
    this.#records = Array.from(
      { length: consumers * slots },
      (_, slot) => new WritableSlotRecord(slot, views.input.slotBytes),
    );
    this.#lifecycle = lifecycle;
    this.#callers = callers;
    this.#trace = trace;
    const isExpecting = (): boolean => this.#out > 0 && !lifecycle.isStopping;
    this.wakeups = new Wakeups(views.ring, { collect: this.collect.bind(this), isExpecting }, this.counters);
    this.#free = new Array(consumers).fill(slots);
    this.#cursors = new Array(consumers).fill(0);
    this.#collected = new Array(consumers).fill(0);
  }

  // Questions.

  /** How many slots are with producers, consumers, the device or finishers. */
  get out(): number {
    return this.#out;
  }

  get records(): readonly SlotRecord[] {
    return this.#records;
  }

  get nextIndex(): number {
    return this.#nextIndex;
  }

  /** Whether the next chunk can have a slot. */
  get hasRoom(): boolean {
    return this.#nextConsumer() !== NONE;
  }

  /** Whether the application still has views of a slot. */
  get isInApplicationsHands(): boolean {
    return this.#records.some((record) => record.state === 'leased' || this.ownerOf(record) === APPLICATION);
  }

  /** Whether a task that somebody is owed waits for a producer. */
  get hasUnclaimedTask(): boolean {
    return this.#records.some(
      ({ slot, recipient }) => recipient?.isOwed && this.views.ring.phase(slot) === Phase.offered,
    );
  }

  /** Who is filling the slot, or NONE. */
  ownerOf(record: SlotRecord): number {
    return this.views.ring.ownerOf(record.slot);
  }

  /** The slots that producers are filling, each with its producer's owner number. */
  withProducers(): [SlotRecord, owner: number][] {
    const all = this.#records.map((record): [SlotRecord, number] => [record, this.ownerOf(record)]);
    return all.filter(([, owner]) => owner > APPLICATION);
  }

  /** The recipient's slots, oldest first. */
  owedTo(recipient: Recipient): SlotRecord[] {
    return this.#records.filter((record) => record.recipient === recipient).sort((a, b) => a.index - b.index);
  }

  putValue(slot: number, value: Serialized): void {
    this.#records[slot].value = value;
  }

  getValue(slot: number): Serialized {
    return this.#records[slot].value as Serialized;
  }

  // Taking a free slot. Each needs room.

  /**
   * Offers a slot to the producers, who get `copy` if the task was copied earlier. Only a waiter's advance() may call
   * this, since the producers are woken after it.
   */
  offer(task: unknown, recipient: Recipient, copy: unknown = task): SlotRecord {
    const { headers, ring } = this.views;
    const hasTask = task !== NO_TASK;
    const record = this.#take(hasTask ? task : undefined, hasTask, recipient);
    const { slot } = record;
    try {
      if (hasTask) record.sentTask = writeValue(headers, slot, 'task', copy, this, record.taskMemory);
      else headers.setWord(slot, SlotWord.valueKind, ValueKind.noTask);
    } catch (cause) {
      record.error = record.failure('CHUNK_FAILED', `cannot go to a producer: ${messageOf(cause)}`, cause);
      ring.keep(slot);
      publishSlot(this.views, slot, APPLICATION, Outcome.withdrawn);
      return record;
    }
    this.#offerTime ||= now();
    record.offeredAt = this.#offerTime;
    ring.offer(slot);
    this.wakeups.offered();
    return record;
  }

  /** Takes a slot for this thread to fill. */
  keep(recipient: Recipient): SlotRecord {
    const record = this.#take(undefined, false, recipient);
    record.offeredAt = now();
    this.views.headers.setNumber(record.slot, SlotNumber.claimedAt, record.offeredAt);
    this.views.headers.setWord(record.slot, SlotWord.producer, NONE);
    this.views.ring.keep(record.slot);
    return record;
  }

  // Changes. Waiting work moves on after each.

  /** Lets the waiters go as far as they can. A waiter calls this when it has been given something new. */
  readonly advance = (): void => {
    this.#advanceDue = true;
    if (this.#changes > 0) return;
    this.#changes++;
    try {
      while (this.#advanceDue && !this.#lifecycle.isStopping) {
        this.#advanceDue = false;
        for (const waiter of this.waiters) waiter.advance();
      }
    } finally {
      this.#changes--;
      this.#offerTime = 0;
    }
    this.wakeups.wakeProducers(this.counters.recentFillMs, this.#callers.waiters > 0);
  };

  /** Makes several changes as one: no waiter advances in between. */
  together(change: () => void): void {
    this.#changes++;
    try {
      change();
    } finally {
      this.#changes--;
      this.advance();
    }
  }

  /**
   * The result of a record that is done, whose slot this frees or leases. If the chunk gave none, or it cannot be
   * copied, the record stays done, with its `error` unless it was skipped.
   */
  takeResult(given: SlotRecord, lease: boolean): AnyResult | undefined {
    const record = this.#records[given.slot];
    if (record.outcome !== Outcome.ok) return undefined;
    let result: AnyResult;
    try {
      const meta = readValue(this.views.headers, record.slot, this);
      if (lease) return this.#lease(record, meta);
      result = copyResult(this.views, record, meta);
    } catch (cause) {
      if (hasCode(cause, 'RING_CORRUPT')) throw cause;
      record.error = record.failure(
        'CHUNK_FAILED',
        `gave a result that could not be copied: ${messageOf(cause)}`,
        cause,
      );
      return undefined;
    }
    this.#release(record);
    return result;
  }

  /** Ends a chunk that the last stage had: with a value, an error or neither. See revoke() for `staleWriter`. */
  finish(given: SlotRecord, ending: { value: Serialized } | PinringError | undefined, staleWriter?: object): void {
    const record = this.#records[given.slot];
    if (ending && 'value' in ending) record.returned = ending.value;
    else [record.outcome, record.error] = [Outcome.withdrawn, ending];
    record.staleWriter = staleWriter;
    countOutcome(this.views, record, now(), this.counters, this.#trace);
    this.together(() => this.#handOver(record));
  }

  /** Gives up on a result. A producer that has not yet begun passes the slot by. */
  cancel(given: SlotRecord): void {
    const record = this.#records[given.slot];
    record.recipient = undefined;
    if (record.state === 'done') this.#release(record);
    else this.views.headers.setWord(record.slot, SlotWord.cancelled, 1);
  }

  /** Calls back once no worker or device will spend more time on the chunk, provided that it is done or is cancelled. */
  whenIdle(record: SlotRecord, callback: (wasBegun: boolean) => void): void {
    if (this.views.ring.phase(record.slot) === Phase.offered) callback(false);
    else if (record.state === 'out') this.#records[record.slot].onReturn = callback;
    else callback(true);
  }

  reassign(record: SlotRecord, recipient: Recipient): void {
    this.#records[record.slot].recipient = recipient;
  }

  /** Takes back the offers that no producer has claimed, until `explain` has given `most` of them an error. */
  withdraw(explain?: (record: SlotRecord) => PinringError | undefined, most = Infinity): void {
    const { ring } = this.views;
    try {
      for (let explained = 0; explained < most; ) {
        const slot = ring.claim(APPLICATION);
        if (slot === NONE) return;
        const record = this.#records[slot];
        record.error = explain?.(record);
        if (record.error) explained++;
        publishSlot(this.views, slot, APPLICATION, Outcome.withdrawn);
      }
    } catch (error) {
      this.#lifecycle.fail(error);
    }
  }

  /**
   * Takes a slot from the owner that is filling it, and fails it with `error` or else skips it. It stays out of use
   * until endQuarantine(staleWriter). False if the owner has ended it first.
   */
  revoke(given: SlotRecord, owner: number, error: PinringError | undefined, staleWriter: object | undefined): boolean {
    const record = this.#records[given.slot];
    if (!this.views.ring.revoke(record.slot, owner)) return false;
    record.outcome = error || !record.hasTask ? Outcome.withdrawn : Outcome.skipped;
    record.error = error;
    record.staleWriter = staleWriter;
    return true;
  }

  endQuarantine(staleWriter: object): void {
    this.together(() => {
      for (const record of this.#records) {
        if (record.staleWriter !== staleWriter) continue;
        record.staleWriter = undefined;
        if (record.state === 'quarantined') this.#release(record);
      }
      this.wakeups.wakeAll();
    });
  }

  /** Takes finished slots from the consumers, and hands them to their recipients. False if there were none. */
  collect(mostCallers = Infinity): boolean {
    if (this.#lifecycle.isStopping) return false;
    const { ring } = this.views;
    let time = 0;
    this.#changes++;
    try {
      for (let consumer = 0; consumer < ring.consumers; consumer++) {
        for (const end = this.counters.batchedItems + mostCallers; this.counters.batchedItems < end; ) {
          const slot = ring.collect(consumer, this.#collected[consumer]);
          if (slot === NONE) break;
          if (time === 0) {
            time = now();
            this.wakeups.resultsCame(time);
          }
          this.#collected[consumer] = (this.#collected[consumer] + 1) | 0;
          this.#receive(this.#records[slot], time);
        }
      }
    } catch (error) {
      this.#lifecycle.fail(error);
    }
    this.#changes--;
    if (time === 0) return false;
    this.counters.readerMs += now() - time;
    this.advance();
    return true;
  }

  /** Only when the workers have been stopped. */
  discardTaskMemory(): void {
    for (const { taskMemory } of this.#records) taskMemory.discard();
  }

  #nextConsumer(): number {
    const { consumers } = this.views.ring;
    let best = this.#nextIndex % consumers;
    // Unordered, the one with the most free slots is the one that keeps up best.
    if (!this.ordered) for (let i = 0; i < consumers; i++) if (this.#free[i] > this.#free[best]) best = i;
    return this.#free[best] > 0 ? best : NONE;
  }

  // Slots are taken round the ring, so that neighbours in the order are neighbours in memory and can share a copy.
  #take(task: unknown, hasTask: boolean, recipient: Recipient): WritableSlotRecord {
    const { ring, headers } = this.views;
    const consumer = this.#nextConsumer();
    // One chunk at a time always gets the same slot, which is warm in the caches and in its graph.
    if (this.#used === this.#zeroing) this.#cursors[consumer] = 0;
    let record: WritableSlotRecord;
    do {
      record = this.#records[consumer * ring.slots + this.#cursors[consumer]];
      this.#cursors[consumer] = (this.#cursors[consumer] + 1) % ring.slots;
    } while (record.state !== 'free');
    this.#free[consumer]--;
    if (this.#used++ === 0) this.counters.setBusy(true, now());
    this.#out++;
    const { needsZeros } = recipient;
    headers.setNumber(record.slot, SlotNumber.needsZeros, needsZeros && record.contents !== 'zeros' ? 1 : 0);
    record.contents = needsZeros ? 'batch' : 'other';
    record.begin(this.#nextIndex++, task, hasTask, recipient);
    headers.setNumber(record.slot, SlotNumber.index, record.index);
    headers.setNumber(record.slot, SlotNumber.claimedAt, 0);
    headers.setWord(record.slot, SlotWord.outcome, Outcome.ok);
    headers.setWord(record.slot, SlotWord.cancelled, 0);
    this.wakeups.listen();
    return record;
  }

  #lease(record: WritableSlotRecord, meta: unknown): LeasedResult {
    const since = now();
    const lease = new LeasedResult(this.views, record, meta, () => {
      this.counters.leasedMs += now() - since;
      this.#release(record);
    });
    record.state = 'leased';
    record.recipient = undefined;
    return lease;
  }

  #release(record: WritableSlotRecord): void {
    record.end();
    if (record.staleWriter) return;
    // The task is kept until here, since the thread that lost the slot may still ask for it.
    record.value = undefined;
    const { input, ring } = this.views;
    // A call must not find every slot being zeroed, so the last one is left to its next producer.
    const canSpare = this.#free[ring.consumerOf(record.slot)] > 0 && !this.#lifecycle.isStopping;
    if (record.contents === 'batch' && input.slotBytes > LARGE_INPUT_BYTES && canSpare)
      this.#zeroThenFree(record).catch(this.#lifecycle.fail);
    else this.#makeFree(record);
  }

  async #zeroThenFree(record: WritableSlotRecord): Promise<void> {
    const input = this.views.input.slots[record.slot];
    record.state = 'zeroing';
    this.#zeroing++;
    this.#zeros ??= new Uint8Array(input.length);
    await addon().copyOnHost([input, this.#zeros]);
    this.#zeroing--;
    record.contents = 'zeros';
    record.state = 'free';
    this.#makeFree(record);
  }

  #makeFree(record: WritableSlotRecord): void {
    this.views.ring.free(record.slot);
    this.#free[this.views.ring.consumerOf(record.slot)]++;
    if (--this.#used === 0) this.counters.setBusy(false, now());
    this.advance();
  }

  #receive(record: WritableSlotRecord, time: number): void {
    const { headers } = this.views;
    if (record.state !== 'out') throw corrupt();
    // A revoked slot keeps the outcome that revoke() gave it, since its old owner may still write to the header.
    if (record.outcome === Outcome.ok) record.outcome = headers.word(record.slot, SlotWord.outcome);
    const isOk = record.outcome === Outcome.ok;
    if (isOk) this.counters.countDevice(time - headers.number(record.slot, SlotNumber.publishedAt));
    const stage = isOk && this.lastStage;
    const outputBytes = stage ? 0 : countOutcome(this.views, record, time, this.counters, this.#trace);
    if (stage) stage.add(record);
    else if (outputBytes >= LARGE_OUTPUT_BYTES && record.recipient?.lease === false) this.#copyThenHandOver(record);
    else this.#handOver(record);
  }

  #copyThenHandOver(record: WritableSlotRecord): void {
    const start = now();
    // If this copy fails, takeResult() tries its own, and fails the chunk if that does too.
    copyOutputLater(this.views, record.slot)
      .catch(() => undefined)
      .then((output) => {
        if (this.#lifecycle.isStopping) return;
        this.counters.leasedMs += now() - start;
        record.output = output;
        this.together(() => this.#handOver(record));
      })
      .catch(this.#lifecycle.fail);
  }

  #handOver(record: WritableSlotRecord): void {
    this.#out--;
    record.state = 'done';
    record.onReturn?.(true);
    if (record.recipient) record.recipient.finished(record);
    else this.#release(record);
  }
}
