// pipe.batcher(): gathers single items into batches, and chooses when each goes. For the application's thread.
import { checkFunction, checkInteger, checkOptions, checkSignal } from '../../../check.ts';
import { now } from '../../../clock.ts';
import type { PinringError } from '../../../errors.ts';
import type { BatcherOptions } from '../../pipeline-types.ts';
import type { Waiter } from '../slots/slot-table.ts';
import { Batch, type BatchOwner, Item } from './batch.ts';
import type { Requests } from './requests.ts';
import type { Work } from './work.ts';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const KEYS = ['maxItems', 'size', 'sizeOf', 'delayMs'];
const CALL_KEYS = ['signal'];

export class RequestBatcher implements BatchOwner, Waiter {
  readonly requests: Requests;
  readonly maxItems: number;
  readonly #work: Work;
  /** Throws unless the pipeline can take more work. */
  readonly #accept: () => unknown;
  readonly #size: number;
  readonly #sizeOf: ((item: unknown) => number) | undefined;
  readonly #delayMs: number | undefined;
  /** The batch that new items join, and how much of `size` it has used. */
  #open: Batch | undefined;
  #filled = 0;
  #timer: NodeJS.Timeout | undefined;
  #underWay = 0;
  /** When a batch last went or came back. */
  #movedAt = 0;

  constructor(work: Work, accept: () => unknown, options: BatcherOptions<unknown>) {
    const { maxItems, size, sizeOf, delayMs } = checkOptions('batcher()', options, KEYS);
    this.maxItems = checkInteger('maxItems', maxItems, 1);
    this.#size = size === undefined ? Infinity : checkInteger('size', size, 1);
    if (sizeOf !== undefined) checkFunction('sizeOf', sizeOf);
    if (sizeOf && size === undefined) throw new TypeError('sizeOf needs size, the most that a batch holds.');
    this.#sizeOf = sizeOf;
    this.#delayMs = delayMs === undefined ? undefined : checkInteger('delayMs', delayMs, 0, LONGEST_TIMER_MS);
    const odd = work.table.views.output.fields.find(({ length }) => length % maxItems !== 0);
    if (odd && work.workers.finisher.length === 0) {
      const remedy = 'Each item gets an equal part of every output, so make its length a multiple.';
      throw new RangeError(`maxItems (${maxItems}) does not divide output.${odd.name} (${odd.length}). ${remedy}`);
    }
    this.requests = work.requests;
    this.#work = work;
    this.#accept = accept;
  }

  readonly call = (item: unknown, options?: { signal?: AbortSignal }): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const signal = options === undefined ? undefined : checkSignal(checkOptions('call()', options, CALL_KEYS).signal);
      signal?.throwIfAborted();
      const sizeOf = this.#sizeOf;
      const size = sizeOf ? checkInteger("sizeOf()'s result", sizeOf(item), 0) : 1;
      if (this.#filled + size > this.#size) this.#sendOpen();
      const { requests } = this;
      if (requests.waitingCalls >= requests.maxQueued) this.#makeRoom();
      const batch = this.#open ?? this.#begin(item);
      const caller = new Item(item, resolve, reject);
      batch.add(caller);
      if (signal) caller.listen(signal);
      this.#filled += size;
      const isFull = batch.length >= this.maxItems || this.#filled >= this.#size;
      if (isFull || requests.waitingCalls > requests.maxQueued) this.#sendOpen();
    });

  refusalFor(task: unknown): PinringError | undefined {
    return this.#work.refusalFor(task);
  }

  sealed(batch: Batch): void {
    if (batch !== this.#open) return;
    this.#open = undefined;
    this.#filled = 0;
    clearTimeout(this.#timer);
    this.#work.table.waiters.delete(this);
  }

  underWay(change: number): void {
    this.#underWay += change;
    this.#movedAt = now();
  }

  /** A waiter only while its open batch is due, but held back. */
  advance(): void {
    if (this.#isBusy()) return;
    this.#work.table.waiters.delete(this);
    this.#open?.send();
    this.#work.table.advance();
  }

  #begin(item: unknown): Batch {
    this.#accept();
    this.#work.acceptTask('call()', [item]);
    const batch = new Batch(this);
    this.#open = batch;
    const due = (): void => {
      if (this.#open !== batch) return;
      this.#work.table.waiters.add(this);
      this.advance();
    };
    // The callers that one batch's answers wake all come before a microtask.
    if (this.#delayMs === undefined) queueMicrotask(due);
    else this.#timer = setTimeout(due, this.#delayMs);
    return batch;
  }

  #sendOpen(): void {
    if (!this.#open) return;
    this.#open.hurry();
    this.#work.table.advance();
  }

  // No call is refused while a slot is free.
  #makeRoom(): void {
    if (this.requests.findRoom()) this.#sendOpen();
    if (!this.#open) this.#accept();
    this.requests.checkQueue();
  }

  // Each consumer needs a batch, and one more must be ready behind them. Further batches would only queue at the
  // device, half empty, unless they spend their time with producers or finishers, who work side by side.
  #isBusy(): boolean {
    const { table, workers } = this.#work;
    const forDevices = workers.consumer.length + 1;
    if (this.#underWay < forDevices) return false;
    const { recentFillMs, recentDeviceMs, recentFinishMs } = table.counters;
    // The recent times do not yet show a worker that is slow with its present batch.
    const quietMs = now() - this.#movedAt;
    const heldMs = quietMs > recentDeviceMs && !table.hasChunkWithDevice ? quietMs : 0;
    const share = (count: number, recentMs: number): number =>
      Math.min(count, Math.floor((forDevices * Math.max(recentMs, heldMs)) / recentDeviceMs));
    const forProducers = share(workers.producer.length - 1, recentFillMs);
    const forFinishers = share(workers.finisher.length, recentFinishMs);
    return this.#underWay >= forDevices + forProducers + forFinishers;
  }
}
