// The items of a batcher's callers that share one chunk. For the application's thread.
import { onAbort } from '../../../abort.ts';
import { describe } from '../../../check.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import { type AnyResult, copyParts, type LeasedResult } from '../slots/results.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import { Request, type Requests } from './requests.ts';

/** One caller, who waits. */
export class Item {
  readonly value: unknown;
  /** None once the caller has given up. */
  batch: Batch | undefined;
  readonly #resolve: (answer: unknown) => void;
  readonly #reject: (reason: unknown) => void;
  #stopListening: (() => void) | undefined;

  constructor(value: unknown, resolve: (answer: unknown) => void, reject: (reason: unknown) => void) {
    this.value = value;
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

export interface BatchOwner {
  readonly requests: Requests;
  readonly maxItems: number;
  /** Why no new chunk can be begun, if none can. */
  refusalFor(task: unknown): PinringError | undefined;
  /** The batch takes no more items. */
  sealed(batch: Batch): void;
  /** Changes the number of batches that are queued or have a slot. */
  underWay(change: number): void;
}

/** It takes items until it has a slot, also while it waits in the queue. */
export class Batch extends Request {
  /** How many of its callers still wait. */
  length = 0;
  readonly #owner: BatchOwner;
  #items: Item[] = [];
  #isSent = false;

  constructor(owner: BatchOwner) {
    // Leased, so that each caller's part is copied straight from the slot.
    super(owner.requests, undefined, true);
    this.#owner = owner;
    this.accept();
    this.requests.waiting(1);
  }

  add(item: Item): void {
    item.batch = this;
    this.#items.push(item);
    this.length++;
    this.requests.waitingCalls++;
  }

  remove(item: Item): void {
    item.batch = undefined;
    if (!this.isLive) return;
    this.length--;
    if (!this.record) this.requests.waitingCalls--;
    if (this.length === 0) this.requests.table.together(() => this.cancel());
    else if (!this.record && this.#items.length > 2 * this.length) this.#items = this.#waitingItems();
  }

  /** Joins the queue, if it has not yet. Follow it with the table's advance(). */
  send(): void {
    if (this.#isSent) return;
    this.#isSent = true;
    this.#owner.underWay(1);
    this.requests.enqueue(this);
  }

  override hurry(): void {
    this.#owner.sealed(this);
    this.send();
  }

  override takeSlot(): void {
    this.#owner.sealed(this);
    this.requests.waitingCalls -= this.length;
    if (this.length < this.#items.length) this.#items = this.#waitingItems();
    this.task = this.#items.map(({ value }) => value);
    super.takeSlot();
  }

  protected async resolve(result: AnyResult): Promise<void> {
    const lease = result as LeasedResult;
    const { table, waiting } = this.requests;
    const items = this.#items;
    waiting(1);
    try {
      if (table.lastStage) {
        this.#giveValues(lease);
      } else {
        const copying = copyParts(table.views.output, lease.output, this.#owner.maxItems, items.length);
        const parts = Array.isArray(copying) ? copying : await copying;
        for (let i = 0; i < items.length; i++) items[i].resolve({ output: parts[i] });
        table.counters.countBatch(items.length);
      }
    } catch (cause) {
      const message = `Chunk ${lease.index} gave answers that could not be copied: ${messageOf(cause)}`;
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
    const refusal = mayRetry ? this.#owner.refusalFor(this.task) : reason;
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
    if (!this.record) this.requests.waitingCalls -= this.length;
    this.#owner.sealed(this);
    if (this.#isSent) this.#owner.underWay(-1);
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
