// pipe.batcher(): gathers single items into batches, and chooses when each goes. For the application's thread.
import { checkFunction, checkInteger, checkOptions, checkSignal } from '../../../check.ts';
import { LONGEST_TIMER_MS } from '../../../clock.ts';
import { LinkedList } from '../../../linked-list.ts';
import type { BatcherOptions } from '../../pipeline-types.ts';
import type { Waiter } from '../slots/slot-table.ts';
import { Batch, Item } from './batch.ts';
import { BatchWindow } from './batch-window.ts';
import type { Requests } from './requests.ts';
import { RowCheck } from './row-check.ts';
import { taskBytes } from './task-bytes.ts';
import { ItemCopier } from './task-copy.ts';
import type { Work } from './work.ts';

const KEYS = ['maxItems', 'size', 'sizeOf', 'delayMs'];
const CALL_KEYS = ['signal'];

export class RequestBatcher implements Waiter {
  readonly requests: Requests;
  readonly maxItems: number;
  readonly window: BatchWindow;
  readonly rowCheck: RowCheck;
  /** The full batches that wait for room in the window. */
  readonly held = new LinkedList<Batch>();
  readonly work: Work;
  /** Throws unless the pipeline can take more work. */
  readonly #accept: () => unknown;
  readonly #copier = new ItemCopier();
  readonly #size: number;
  readonly #sizeOf: ((item: unknown) => number) | undefined;
  readonly #delayMs: number | undefined;
  /** The batch that new items join, and how much of `size` it has used. */
  #open: Batch | undefined;
  #filled = 0;
  #timer: NodeJS.Timeout | undefined;
  /** Whether the open batch has waited long enough to go before it is full. */
  #isDue = false;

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
    this.window = new BatchWindow(work);
    this.rowCheck = new RowCheck(work.table.views, this.maxItems);
    this.work = work;
    this.#accept = accept;
  }

  readonly call = (item: unknown, options?: { signal?: AbortSignal }): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const signal = options === undefined ? undefined : checkSignal(checkOptions('call()', options, CALL_KEYS).signal);
      signal?.throwIfAborted();
      const sizeOf = this.#sizeOf;
      const size = sizeOf ? checkInteger("sizeOf()'s result", sizeOf(item), 0) : 1;
      const bytes = taskBytes(item);
      if (this.#filled + size > this.#size) this.#sendOpen();
      if (!this.requests.mayWait(1, bytes)) this.#makeRoom(bytes);
      const caller = new Item(item, this.#copier.copy(item, bytes), bytes, resolve, reject);
      const batch = this.#open ?? this.#begin(item);
      batch.add(caller);
      if (signal) caller.listen(signal);
      this.#filled += size;
      const isFull = batch.length >= this.maxItems || this.#filled >= this.#size;
      if (isFull || !this.requests.mayWait(0, 0)) this.#sendOpen();
    });

  /** The batch takes no more items. */
  sealed(batch: Batch): void {
    if (batch !== this.#open) return;
    this.#open = undefined;
    this.#filled = 0;
    this.#isDue = false;
    clearTimeout(this.#timer);
  }

  /** Sends the batches that the window has room for. It is a waiter only while it holds some back. */
  advance(): void {
    const { held, window, requests } = this;
    const { queued } = requests;
    while (held.first && window.hasRoom(true)) held.first.send();
    if (this.#isDue && held.size === 0 && window.hasRoom(false)) {
      this.#isDue = false;
      this.#open?.send();
    }
    if (this.#isDue || held.size > 0) requests.table.waiters.add(this);
    else requests.table.waiters.delete(this);
    if (requests.queued > queued) requests.table.advance();
  }

  #begin(item: unknown): Batch {
    this.#accept();
    this.work.acceptTask('call()', [item]);
    const batch = new Batch(this);
    this.#open = batch;
    const due = (): void => {
      if (this.#open !== batch) return;
      this.#isDue = true;
      this.advance();
    };
    // By the time of this microtask, all callers that one batch's answers woke have made their next call.
    if (this.#delayMs === undefined) queueMicrotask(due);
    else this.#timer = setTimeout(due, this.#delayMs);
    return batch;
  }

  /** Closes the open batch, which then goes as soon as the window has room. */
  #sendOpen(): void {
    const batch = this.#open;
    if (!batch) return;
    this.sealed(batch);
    batch.hold();
    // Callers in a loop may fill many batches in one turn of the event loop, while earlier ones come back.
    if (this.held.size > 1) this.requests.table.collect();
    this.advance();
  }

  // No call is refused that could go to the device at once.
  #makeRoom(bytes: number): void {
    const canGo = (): boolean => this.requests.findRoom() && this.held.size === 0 && this.window.hasRoom(true);
    this.requests.table.collect();
    if (canGo()) this.#sendOpen();
    if (!this.#open) this.#accept();
    if (!canGo()) this.requests.checkQueue(bytes);
  }
}
