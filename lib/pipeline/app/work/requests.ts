// Single chunks that wait their turn for a slot, in one queue: calls, batches, and the tasks of maps.
// For the application's thread.
import { PinringError } from '../../../errors.ts';
import { type Link, LinkedList } from '../../../linked-list.ts';
import { Queue } from '../../../queue.ts';
import type { ResolvedOptions } from '../options.ts';
import type { AnyResult } from '../slots/results.ts';
import type { Recipient, SlotRecord } from '../slots/slot-record.ts';
import type { SlotTable, Waiter } from '../slots/slot-table.ts';
import { copyTask } from './task-copy.ts';

/** One chunk, from its acceptance to its end. Unless it is cancelled, it is resolved, rejected or skipped once. */
export abstract class Request implements Recipient {
  readonly lease: boolean;
  task: unknown;
  record: SlotRecord | undefined;
  /** Whether it waits in the queue. */
  isQueued = false;
  protected readonly requests: Requests;
  #link: Link<Request> | undefined;
  /** What its producer gets in place of `task`. */
  #copy: unknown;

  constructor(requests: Requests, task: unknown, lease: boolean) {
    this.requests = requests;
    this.task = task;
    this.lease = lease;
  }

  /** Whether it has been accepted and has not ended. */
  get isLive(): boolean {
    return this.#link !== undefined;
  }

  get needsProducer(): boolean {
    return true;
  }

  get isOwed(): boolean {
    return true;
  }

  get needsZeros(): boolean {
    return false;
  }

  /** Whether a caller can do nothing until it has a slot. */
  get isAwaited(): boolean {
    return true;
  }

  protected abstract resolve(result: AnyResult): void;
  /** `record` is there if the chunk itself failed or was skipped. */
  protected abstract reject(reason: unknown, record?: SlotRecord): void;

  accept(): void {
    this.#link ??= this.requests.live.add(this);
  }

  /** From now on it must wait for nothing but a slot. */
  hurry(): void {}

  /** Copies the task as it is now, for a request that has to wait. Refuses the request if that cannot be done. */
  copyTask(): void {
    try {
      this.#copy = copyTask(this.task, this.task);
    } catch (error) {
      this.refuse(error);
    }
  }

  /** Needs room. */
  takeSlot(copy = this.#copy): void {
    this.record = this.requests.table.offer(this.task, this, copy);
    this.#copy = undefined;
  }

  finished(record: SlotRecord): void {
    const { table } = this.requests;
    // Taken before the request ends: if this throws, the pipeline fails, and that must find the request still live.
    const result = table.takeResult(record, this.lease);
    this.end();
    if (result) {
      this.resolve(result);
      return;
    }
    if (record.error) this.reject(record.error, record);
    else this.skipped(record);
    table.cancel(record);
  }

  refuse(reason: unknown): void {
    if (!this.isLive) return;
    this.requests.table.together(() => {
      this.cancel();
      this.reject(reason);
    });
  }

  /** Gives up its place in the queue, or its slot. */
  cancel(): void {
    if (!this.isLive) return;
    this.end();
    if (this.record) this.requests.table.cancel(this.record);
    else if (this.isQueued) this.requests.leaveQueue(this);
  }

  protected skipped(record: SlotRecord): void {
    this.reject(record.failure('SKIPPED', 'was skipped by its producer.'), record);
  }

  protected end(): void {
    if (this.#link) this.requests.live.remove(this.#link);
    // A cancelled request may stay in the queue, where maxQueuedBytes no longer counts it.
    this.#link = this.#copy = undefined;
  }
}

export class Requests implements Waiter {
  readonly table: SlotTable;
  /** Changes the number of callers who wait, which keep the process alive. */
  readonly waiting: (change: number) => void;
  /** Those that have been accepted and have not ended. */
  readonly live = new LinkedList<Request>();
  /** How many wait in the queue. */
  queued = 0;
  /** The calls that have no slot yet, and their tasks' size. A batch is many calls, and a map bounds itself. */
  #waitingCalls = 0;
  #waitingBytes = 0;
  readonly #options: ResolvedOptions;
  /** A cancelled request stays in it until it reaches the front, or until such requests are the majority. */
  readonly #queue = new Queue<Request>();

  constructor(table: SlotTable, waiting: (change: number) => void, options: ResolvedOptions) {
    this.table = table;
    this.#options = options;
    this.waiting = waiting;
    table.waiters.add(this);
  }

  /** Whether a new request would get a slot at once. */
  get hasRoom(): boolean {
    return this.queued === 0 && this.table.hasRoom;
  }

  /** For a waiter's advance(). The task is copied before this returns: into a slot, or aside if it has to queue. */
  admit(request: Request): void {
    if (this.hasRoom) {
      request.accept();
      request.takeSlot();
    } else {
      this.enqueue(request);
      request.copyTask();
    }
  }

  /** Follow it with the table's advance(). */
  enqueue(request: Request): void {
    request.accept();
    request.isQueued = true;
    this.#queue.push(request);
    this.queued++;
  }

  leaveQueue(request: Request): void {
    request.isQueued = false;
    if (this.#queue.length > --this.queued * 2)
      for (const each of this.#queue.drain()) if (each.isQueued) this.#queue.push(each);
    if (this.queued === 0) this.table.advance();
  }

  /** Gives free slots to those that wait. */
  advance(): void {
    const { table } = this;
    while (this.queued > 0 && table.hasRoom) {
      const request = this.#queue.shift() as Request;
      if (!request.isQueued) continue;
      request.isQueued = false;
      this.queued--;
      request.takeSlot();
      this.callerWaits();
    }
  }

  /** Somebody can do nothing until a result has come. */
  callerWaits(): void {
    const { release } = this.#options.workers;
    if (release !== 'callback') this.table.wakeups.callerWaits(release);
  }

  /** Refuses the requests that `reasonFor` gives a reason for. */
  refuse(reasonFor: (request: Request) => { reason: unknown } | false): void {
    this.table.together(() => {
      for (const request of this.live.toArray()) {
        const refusal = reasonFor(request);
        if (refusal) request.refuse(refusal.reason);
      }
    });
  }

  /** Like hasRoom, but first collects results: a caller in a loop may never let the event loop turn. */
  findRoom(): boolean {
    if (!this.table.hasRoom) this.table.collect();
    return this.hasRoom;
  }

  countWaiting(calls: number, bytes: number): void {
    this.#waitingCalls += calls;
    this.#waitingBytes += bytes;
  }

  /** Whether this many more calls and bytes may wait. */
  mayWait(calls: number, bytes: number): boolean {
    const { maxQueued, maxQueuedBytes } = this.#options;
    return this.#waitingCalls + calls <= maxQueued && this.#waitingBytes + bytes <= maxQueuedBytes;
  }

  /** Throws unless one more call of this size may wait. */
  checkQueue(bytes: number): void {
    if (this.mayWait(1, bytes)) return;
    const why =
      this.#waitingCalls < this.#options.maxQueued
        ? `${this.#waitingBytes} bytes already wait for a slot, and this call has ${bytes}. Try again later, or raise maxQueuedBytes.`
        : `${this.#waitingCalls} calls already wait for a slot. Try again later, or raise maxQueued.`;
    throw new PinringError('QUEUE_FULL', why);
  }
}
