// The items of a batcher's callers that share one chunk. For the application's thread.
import { onAbort } from '../../../abort.ts';
import { describe } from '../../../check.ts';
import { now } from '../../../clock.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import type { Link } from '../../../linked-list.ts';
import { type AnyResult, copyParts, type LeasedResult } from '../slots/results.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import { partLength } from './part-length.ts';
import type { RequestBatcher } from './request-batcher.ts';
import { Request } from './requests.ts';
import { joinCopies } from './task-copy.ts';

/** An item this large is let go as soon as its caller gives up, since maxQueuedBytes no longer counts it. */
const LARGE_ITEM_BYTES = 16 << 10;

/** One caller, who waits. */
export class Item {
  readonly value: unknown;
  /** The value as it was when the call was made. */
  readonly copy: unknown;
  readonly bytes: number;
  /** None once the caller has given up. */
  batch: Batch | undefined;
  readonly #resolve: (answer: unknown) => void;
  readonly #reject: (reason: unknown) => void;
  #stopListening: (() => void) | undefined;

  constructor(
    value: unknown,
    copy: unknown,
    bytes: number,
    resolve: (answer: unknown) => void,
    reject: (reason: unknown) => void,
  ) {
    this.value = value;
    this.copy = copy;
    this.bytes = bytes;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  listen(signal: AbortSignal): void {
    this.#stopListening = onAbort(signal, () => {
      this.reject(signal.reason);
      this.batch?.remove(this);
    });
  }

  resolve(answer: unknown): void {
    this.#stopListening?.();
    this.#resolve(answer);
  }

  reject(reason: unknown): void {
    this.#stopListening?.();
    this.#reject(reason);
  }
}

/** It takes items until it has a slot, also while it waits in the queue. */
export class Batch extends Request {
  /** How many of its callers still wait. */
  length = 0;
  readonly #owner: RequestBatcher;
  #items: Item[] = [];
  /** The size of those callers' items. */
  #bytes = 0;
  #heldAt: Link<Batch> | undefined;
  #sentAt: number | undefined;

  constructor(owner: RequestBatcher) {
    // Leased, so that each caller's part is copied straight from the slot.
    super(owner.requests, undefined, true);
    this.#owner = owner;
    this.accept();
    this.requests.waiting(1);
  }

  override get isAwaited(): boolean {
    return this.isQueued || this.#heldAt !== undefined;
  }

  override get needsZeros(): boolean {
    return true;
  }

  add(item: Item): void {
    item.batch = this;
    this.#items.push(item);
    this.length++;
    this.#bytes += item.bytes;
    this.requests.countWaiting(1, item.bytes);
  }

  remove(item: Item): void {
    item.batch = undefined;
    if (!this.isLive) return;
    this.length--;
    this.#bytes -= item.bytes;
    if (!this.record) this.requests.countWaiting(-1, -item.bytes);
    if (this.length === 0) this.requests.table.together(() => this.cancel());
    else if (!this.record && (item.bytes >= LARGE_ITEM_BYTES || this.#items.length > 2 * this.length))
      this.#items = this.#waitingItems();
  }

  /** Waits among the owner's full batches, unless it has gone already. */
  hold(): void {
    if (this.#sentAt === undefined) this.#heldAt = this.#owner.held.add(this);
  }

  /** Joins the queue, if it has not yet. Follow it with the table's advance(). */
  send(): void {
    if (this.#sentAt !== undefined) return;
    this.#leaveHeld();
    this.#sentAt = now();
    this.#owner.window.sent();
    this.requests.enqueue(this);
  }

  override hurry(): void {
    this.#owner.sealed(this);
    this.send();
  }

  override takeSlot(): void {
    this.#owner.sealed(this);
    this.requests.countWaiting(-this.length, -this.#bytes);
    if (this.length < this.#items.length) this.#items = this.#waitingItems();
    this.task = this.#items.map(({ value }) => value);
    super.takeSlot(joinCopies(this.#items.map(({ copy }) => copy)));
  }

  protected async resolve(result: AnyResult): Promise<void> {
    const lease = result as LeasedResult;
    const { table, waiting } = this.requests;
    const items = this.#items;
    waiting(1);
    try {
      const { slot } = this.record as SlotRecord;
      const doubt = table.lastStage ? undefined : this.#owner.rowCheck.doubt(slot, items.length);
      if (table.lastStage) {
        this.#giveValues(lease);
      } else if (doubt) {
        // Each half is tried again, down to single items, which can get nobody else's answer.
        if (items.length === 1) throw doubt;
        this.reject(doubt, this.record);
      } else {
        const { output } = table.views;
        const lengths = output.fields.map((field) =>
          partLength(output, slot, field, this.#owner.maxItems, items.length),
        );
        const copying = copyParts(output, lease.output, lengths, items.length);
        const parts = Array.isArray(copying) ? copying : await copying;
        for (let i = 0; i < items.length; i++) items[i].resolve({ output: parts[i] });
        table.counters.countBatch(items.length);
      }
    } catch (cause) {
      const message = `Chunk ${lease.index} gave answers that could not be handed out: ${messageOf(cause)}`;
      for (const item of items)
        item.reject(new PinringError('CHUNK_FAILED', message, { task: [item.value], index: lease.index, cause }));
    }
    lease.release();
    waiting(-1);
  }

  protected reject(reason: unknown, record?: SlotRecord): void {
    const items = this.#waitingItems();
    // Any item may be the cause, also one whose caller has given up.
    const mayRetry = record && this.#items.length > 1;
    const refusal = mayRetry ? this.#owner.work.refusalFor(this.task) : reason;
    if (!mayRetry || refusal) {
      for (const item of items) item.reject(refusal);
      return;
    }
    for (const half of [items.splice(0, Math.ceil(items.length / 2)), items]) {
      if (half.length === 0) continue;
      const batch = new Batch(this.#owner);
      for (const item of half) batch.add(item);
      batch.send();
    }
  }

  protected override end(): void {
    super.end();
    this.requests.waiting(-1);
    const { record } = this;
    const { window, held } = this.#owner;
    if (!record) this.requests.countWaiting(-this.length, -this.#bytes);
    this.#owner.sealed(this);
    this.#leaveHeld();
    if (this.#sentAt === undefined) return;
    // A batch whose callers have all given up still takes the device's time, if a producer has begun it.
    const returned = (wasBegun: boolean): void => window.returned(wasBegun ? this.#sentAt : undefined, held.size > 0);
    if (record) this.requests.table.whenIdle(record, returned);
    else returned(false);
  }

  #leaveHeld(): void {
    if (this.#heldAt) this.#owner.held.remove(this.#heldAt);
    this.#heldAt = undefined;
  }

  #giveValues({ task, index, value: values }: LeasedResult): void {
    const items = this.#items;
    if (!Array.isArray(values) || values.length !== items.length) {
      const message = `A batcher's finisher must return an array with a value for each of its ${items.length} items`;
      this.reject(
        new PinringError('FINISHER_FAILED', `${message}, not ${describe(values)}.`, { task, index }),
        this.record,
      );
      return;
    }
    for (const [i, value] of values.entries()) {
      if (value instanceof Error) {
        const message = `The finisher failed item ${i} of chunk ${index}: ${messageOf(value)}`;
        items[i].reject(new PinringError('FINISHER_FAILED', message, { task: [items[i].value], index, cause: value }));
      } else {
        items[i].resolve({ value });
      }
    }
    this.requests.table.counters.countBatch(items.length);
  }

  #waitingItems(): Item[] {
    return this.#items.filter(({ batch }) => batch === this);
  }
}
