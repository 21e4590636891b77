// One run(): feeds its tasks to the slot table, and gives out their results. For the application's thread.
import { type Deferred, deferred, now } from '../../../clock.ts';
import type { PinringError } from '../../../errors.ts';
import { Queue } from '../../../queue.ts';
import { Outcome } from '../../../ring/headers.ts';
import { APPLICATION, Phase } from '../../../ring/ring.ts';
import { type AnyResult, LeasedResult } from '../slots/results.ts';
import type { Recipient, SlotRecord } from '../slots/slot-record.ts';
import type { SlotTable, Waiter } from '../slots/slot-table.ts';
import { NOT_YET, type TaskFeed } from './task-feed.ts';

/** A reader that always finds a result would never let the event loop turn. */
const TURN_MS = 0.5;

type Step = IteratorResult<AnyResult>;
const DONE: Step = Object.freeze({ value: undefined, done: true });

/** Has the slots that a source was still filling when its run ended. What it delivers later is the next run's. */
export const NEXT_RUN: Recipient = { lease: true, isOwed: false, finished() {} };

export interface RunContext {
  readonly table: SlotTable;
  readonly lease: boolean;
  readonly onError: ((error: PinringError) => unknown) | undefined;
  /** Changes the number of callers who wait, which keep the process alive. */
  waiting(change: number): void;
  /** Whether a producer has skipped a slot by disposing of it, and may be about to throw. */
  isSkipInDoubt(): boolean;
  /** The run no longer needs the pipeline. */
  ended(): void;
}

export class Run implements Recipient, Waiter {
  readonly lease: boolean;
  readonly isOwed: boolean;
  readonly #context: RunContext;
  readonly #table: SlotTable;
  readonly #tasks: TaskFeed;
  /** `detached`: the pipeline has closed, and the run gives out what it had left. */
  #state: 'running' | 'detached' | 'over' = 'running';
  /** Records in the order in which they are given out. Unordered, they join when they are done. */
  readonly #line = new Queue<SlotRecord>();
  #unfinished = 0;
  /** Results that have left their slots. They come before the line. */
  readonly #early = new Queue<AnyResult | PinringError>();
  /** Errors of no chunk. Each comes after the chunks that had been published before it. */
  readonly #reports = new Queue<{ error: PinringError; after: (readonly [SlotRecord, index: number])[] }>();
  readonly #readers = new Queue<Deferred<Step>>();
  /** What the run throws when all else has been read. */
  #last: { error: unknown } | undefined;
  #sawSkip = false;
  #paused = false;
  #turnedAt = now();
  #gaveAt = 0;

  constructor(tasks: TaskFeed, context: RunContext) {
    this.lease = context.lease;
    this.isOwed = tasks.hasTasks;
    this.#tasks = tasks;
    this.#context = context;
    this.#table = context.table;
    this.#table.waiters.add(this);
  }

  /** The call of next() that waits for a slot that the run cannot get, if there is one. */
  get starvedReader(): object | undefined {
    const needsSlot = this.#tasks.isOpen && !this.#tasks.isPulling && this.#line.length + this.#unfinished === 0;
    return needsSlot ? this.#readers.peek() : undefined;
  }

  /** What the application gets. */
  readonly iterator: AsyncIterableIterator<AnyResult> = {
    [Symbol.asyncIterator]() {
      return this;
    },
    next: () => this.#next(),
    return: async () => {
      this.#end();
      return DONE;
    },
  };

  /** Offers tasks while there is room, and serves the readers that wait. */
  advance(): boolean {
    const table = this.#table;
    while (table.hasRoom) {
      const task = this.#tasks.next();
      if (task === NOT_YET) break;
      this.#expect(table.offer(task, this));
    }
    if (this.#readers.length > 0) this.#serve();
    return this.#readers.length > 0;
  }

  /** Takes over a slot of an earlier run. */
  adopt(record: SlotRecord): void {
    this.#table.reassign(record, this);
    this.#expect(record);
    if (record.state === 'done') this.finished(record);
  }

  finished(record: SlotRecord): void {
    this.#unfinished--;
    if (!this.#table.ordered) this.#line.push(record);
  }

  /** An error that belongs to no chunk. */
  report(error: PinringError): void {
    const { ring } = this.#table.views;
    const published = this.#table.owedTo(this).filter(({ slot }) => ring.phase(slot) >= Phase.ready);
    this.#reports.push({ error, after: published.map((record) => [record, record.index]) });
    this.#table.advance();
  }

  /** Takes no more tasks. If some were left, or with `always`, the run throws `error` after its last result. */
  stopFeeding(error: () => unknown, always = false): void {
    if (always || this.#tasks.hasTasksLeft()) this.#last ??= { error: error() };
    this.#tasks.close();
    queueMicrotask(this.#table.advance);
  }

  /** The pipeline is closing and all slots are back: takes the unread results out of them. */
  detach(): void {
    this.#table.together(() => {
      for (let item = this.#fromLine(); item; item = this.#fromLine()) this.#early.push(item);
      this.#state = 'detached';
    });
  }

  /** Ends the run at once. Its next step throws `error`. */
  fail(error: unknown): void {
    if (this.#state !== 'running') return;
    const reader = this.#readers.shift();
    if (reader) this.#context.waiting(-1);
    reader?.reject(error);
    this.#end();
    if (!reader) this.#last = { error };
  }

  #expect(record: SlotRecord): void {
    this.#unfinished++;
    if (this.#table.ordered) this.#line.push(record);
  }

  #next(): Promise<Step> {
    const time = now();
    if (this.#gaveAt) this.#table.counters.readerMs += time - this.#gaveAt;
    this.#gaveAt = 0;
    // Once the pipeline has no part in it, nothing else would come back to a reader that waits.
    const isLive = this.#state === 'running';
    if (isLive && time - this.#turnedAt > TURN_MS && !this.#paused) {
      this.#paused = true;
      setImmediate(this.#resume);
    }
    if (this.#readers.length === 0 && !(isLive && this.#paused)) {
      try {
        if (this.#line.peek()?.state !== 'done') this.#table.collect();
        const step = this.#step(time);
        if (step) return Promise.resolve(step);
      } catch (error) {
        return Promise.reject(error);
      }
    }
    const reader = deferred<Step>();
    this.#readers.push(reader);
    this.#context.waiting(1);
    this.#table.advance();
    return reader.promise;
  }

  readonly #resume = (): void => {
    this.#paused = false;
    this.#turnedAt = now();
    this.#table.advance();
  };

  #serve(): void {
    while (this.#readers.length > 0 && !(this.#paused && this.#state === 'running')) {
      // Out of the queue meanwhile, since the step may end the run, which answers all that are in it.
      const reader = this.#readers.shift() as Deferred<Step>;
      try {
        const step = this.#step(now());
        if (!step) {
          this.#readers.unshift(reader);
          return;
        }
        reader.resolve(step);
      } catch (error) {
        reader.reject(error);
      }
      this.#context.waiting(-1);
    }
  }

  /** The next result or the end, if either is known. Throws what the run throws. */
  #step(time: number): Step | undefined {
    try {
      while (this.#state !== 'over') {
        // A report may also fall due as the line sheds its tombstones.
        const item = this.#early.shift() ?? this.#dueReport() ?? this.#fromLine() ?? this.#dueReport();
        if (!item) break;
        if (!(item instanceof Error)) {
          this.#gaveAt = time;
          return { value: item, done: false };
        }
        if (!this.#context.onError) throw item;
        this.#context.onError(item);
      }
    } catch (error) {
      this.#end();
      throw error;
    }
    if (this.#state === 'running') {
      if (this.#line.length + this.#unfinished > 0) return undefined;
      // Leases may hold every slot, and then no room would ever come to show that the tasks have run out.
      this.#tasks.lookAhead();
      if (this.#tasks.isOpen || (this.#sawSkip && this.#context.isSkipInDoubt())) return undefined;
    }
    const last = this.#state === 'over' ? this.#last : (this.#tasks.failure ?? this.#last);
    this.#end();
    if (last) throw last.error;
    return DONE;
  }

  #dueReport(): PinringError | undefined {
    if (this.#reports.length === 0) return undefined;
    const waits = this.#reports
      .peek()
      ?.after.some(([record, index]) => record.recipient === this && record.index === index);
    return waits ? undefined : this.#reports.shift()?.error;
  }

  #fromLine(): AnyResult | PinringError | undefined {
    while (this.#line.peek()?.state === 'done') {
      const record = this.#line.shift() as SlotRecord;
      const { error, outcome } = record;
      if (outcome === Outcome.ok) return this.#table.takeResult(record, this.lease);
      this.#sawSkip ||= outcome === Outcome.skipped;
      this.#table.cancel(record);
      if (error) return error;
    }
    return undefined;
  }

  // Drops what is unread. Chunks that are under way finish by themselves, and free their slots then.
  #end(): void {
    this.#last = undefined;
    if (this.#state === 'over') return;
    this.#state = 'over';
    const table = this.#table;
    table.waiters.delete(this);
    table.together(() => {
      this.#tasks.close();
      if (this.#line.length + this.#unfinished > 0) {
        table.withdraw();
        for (const record of table.owedTo(this)) {
          if (!record.hasTask && table.ownerOf(record) > APPLICATION) table.reassign(record, NEXT_RUN);
          else table.cancel(record);
        }
      }
      this.#line.drain();
      for (const item of this.#early.drain()) if (item instanceof LeasedResult) item.release();
      for (const reader of this.#readers.drain()) {
        this.#context.waiting(-1);
        reader.resolve(DONE);
      }
      this.#context.ended();
    });
  }
}
