// Single chunks that wait their turn for a slot, in one queue: calls, batches, and the tasks of maps.
// For the application's thread.
import { now } from '../../../clock.ts';
import { PinringError } from '../../../errors.ts';
import { type Link, LinkedList } from '../../../linked-list.ts';
import { Queue } from '../../../queue.ts';
import { Outcome } from '../../../ring/headers.ts';
import type { AnyResult } from '../slots/results.ts';
import type { Recipient, SlotRecord } from '../slots/slot-record.ts';
import type { SlotTable, Waiter } from '../slots/slot-table.ts';

export interface RequestsContext {
  readonly table: SlotTable;
  readonly maxQueued: number;
  readonly poll: boolean;
  /** Changes the number of callers who wait, which keep the process alive. */
  waiting(change: number): void;
}

/** One chunk, from its acceptance to its end. It gets exactly one call of resolve() or reject(), unless cancelled. */
export abstract class Request implements Recipient {
  readonly lease: boolean;
  task: unknown;
  record: SlotRecord | undefined;
  /** Whether it waits in the queue. */
  isQueued = false;
  protected readonly requests: Requests;
  #link: Link<Request> | undefined;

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

  /** Needs room. */
  takeSlot(): void {
    this.record = this.requests.context.table.offer(this.task, this);
  }

  finished(record: SlotRecord): void {
    const { table } = this.requests.context;
    this.end();
    if (record.outcome === Outcome.ok) {
      const start = now();
      this.resolve(table.takeResult(record, this.lease));
      table.counters.readerMs += now() - start;
    } else {
      this.reject(record.error ?? record.failure('SKIPPED', 'was skipped by its producer.'), record);
      table.cancel(record);
    }
  }

  refuse(reason: unknown): void {
    if (!this.isLive) return;
    this.requests.context.table.together(() => {
      this.cancel();
      this.reject(reason);
    });
  }

  /** Gives up its place in the queue, or its slot. */
  cancel(): void {
    if (!this.isLive) return;
    this.end();
    if (this.record) this.requests.context.table.cancel(this.record);
    else if (this.isQueued) this.requests.leaveQueue(this);
  }

  protected end(): void {
    if (this.#link) this.requests.live.remove(this.#link);
    this.#link = undefined;
  }
}

export class Requests implements Waiter {
  readonly context: RequestsContext;
  /** Those that have been accepted and have not ended. */
  readonly live = new LinkedList<Request>();
  /** How many wait in the queue. */
  queued = 0;
  /** What maxQueued bounds: the calls that have no slot yet. A batch is many, and a map bounds itself. */
  waitingCalls = 0;
  /** Holds those that have left too, until they come to the front or are many. */
  readonly #queue = new Queue<Request>();

  constructor(context: RequestsContext) {
    this.context = context;
    context.table.waiters.add(this);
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
    if (this.queued === 0) this.context.table.advance();
  }

  /** Gives free slots to those that wait. */
  advance(): boolean {
    const { table, poll } = this.context;
    while (this.queued > 0 && table.hasRoom) {
      const request = this.#queue.shift() as Request;
      if (!request.isQueued) continue;
      request.isQueued = false;
      this.queued--;
      request.takeSlot();
      if (poll) table.pollBriefly();
    }
    return this.live.size > 0;
  }

  /** Refuses the requests that `reasonFor` gives a reason for. */
  refuse(reasonFor: (request: Request) => { reason: unknown } | false): void {
    this.context.table.together(() => {
      for (const request of this.live.toArray()) {
        const refusal = reasonFor(request);
        if (refusal) request.refuse(refusal.reason);
      }
    });
  }

  /** Whether a new request would get a slot at once. */
  hasRoom(): boolean {
    // Looks at the ring first: a caller in a loop of tryClaim() may never let the event loop turn.
    if (!this.context.table.hasRoom) this.context.table.collect();
    return this.queued === 0 && this.context.table.hasRoom;
  }

  /** Throws if one more call may not wait, and would have to. */
  checkQueue(): void {
    const { maxQueued } = this.context;
    if (this.waitingCalls < maxQueued || this.hasRoom() || this.waitingCalls < maxQueued) return;
    const remedy = 'Try again later, or raise maxQueued.';
    throw new PinringError('QUEUE_FULL', `${this.waitingCalls} calls already wait for a slot. ${remedy}`);
  }
}
