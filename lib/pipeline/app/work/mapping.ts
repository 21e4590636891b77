// One map(): keeps a few of its tasks among the requests, and gives their results in order.
// For the application's thread.
import { onAbort } from '../../../abort.ts';
import { type Deferred, deferred } from '../../../clock.ts';
import { hasCode, type PinringError } from '../../../errors.ts';
import { Queue } from '../../../queue.ts';
import { Outcome } from '../../../ring/headers.ts';
import { SlotWord } from '../../../ring/layout.ts';
import { onReturn } from '../../../source-iterator.ts';
import { type AnyResult, LeasedResult } from '../slots/results.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import type { Waiter } from '../slots/slot-table.ts';
import type { WorkerHandle } from '../workers/worker-handle.ts';
import { Request, type Requests } from './requests.ts';
import { NOT_YET, TaskFeed } from './task-feed.ts';

export interface MapContext {
  readonly requests: Requests;
  readonly ahead: number;
  readonly lease: boolean;
  readonly onError: ((error: PinringError) => unknown) | undefined;
  readonly signal: AbortSignal | undefined;
  /** The producers that have skipped a slot by disposing of it, and may be about to throw. */
  producersInDoubt(): WorkerHandle[];
  /** The map no longer needs the pipeline. */
  ended(mapping: Mapping): void;
}

const SKIPPED = Symbol('skipped');

class MappedTask extends Request {
  ending: { result: AnyResult } | { error: unknown } | typeof SKIPPED | undefined;
  readonly #mapping: Mapping;
  /** Whether close() waits for it, as a reader would. */
  #isHurried = false;

  constructor(mapping: Mapping, { requests, lease }: MapContext, task: unknown) {
    super(requests, task, lease);
    this.#mapping = mapping;
  }

  override get isAwaited(): boolean {
    return this.#isHurried || this.#mapping.waitsFor(this);
  }

  override hurry(): void {
    this.#isHurried = true;
  }

  protected resolve(result: AnyResult): void {
    this.ending = { result };
    this.#mapping.taskEnded(this);
  }

  protected reject(error: unknown, record?: SlotRecord): void {
    const isSkipped = record?.outcome === Outcome.skipped;
    this.ending = isSkipped ? SKIPPED : { error };
    // This ends the map, as it does a run, since every later task would wait in vain too.
    if (!record && hasCode(error, 'WOULD_DEADLOCK')) {
      this.ending = SKIPPED;
      this.#mapping.giveUp(error);
    }
    this.#mapping.taskEnded(this, isSkipped ? record : undefined);
  }
}

export class Mapping implements Waiter {
  /** What the application gets. */
  readonly iterator: AsyncGenerator<AnyResult, void>;
  readonly #context: MapContext;
  readonly #tasks: TaskFeed;
  /** The tasks that are under way or unread, in order. */
  readonly #line = new Queue<MappedTask>();
  /** The index of the last chunk that each producer has skipped. */
  readonly #skips = new Map<number, number>();
  /** What the map throws when all else has been read. */
  #last: { error: unknown } | undefined;
  #reader: Deferred<void> | undefined;
  #isOver = false;
  #stopListening: (() => void) | undefined;

  /** Throws if `tasks` is neither a count nor iterable. Follow it with feed(). */
  constructor(tasks: unknown, context: MapContext) {
    const { signal } = context;
    this.#context = context;
    this.#tasks = new TaskFeed('map()', tasks ?? null, () => {
      this.feed();
      if (this.#line.length === 0) this.#wake();
    });
    this.iterator = onReturn(this.#results(), () => this.#end());
    if (signal) this.#stopListening = onAbort(signal, () => this.fail(signal.reason));
  }

  /** Takes tasks until `ahead` are under way or unread. */
  feed(): void {
    const { requests, ahead } = this.#context;
    while (this.#line.length < ahead) {
      const task = this.#tasks.next();
      // The source's own code may have closed the pipeline, or aborted the signal.
      if (task === NOT_YET || this.#isOver) break;
      const request = new MappedTask(this, this.#context, task);
      this.#line.push(request);
      requests.enqueue(request);
    }
    requests.context.table.advance();
  }

  waitsFor(request: MappedTask): boolean {
    return this.#reader !== undefined && this.#line.peek() === request;
  }

  taskEnded(request: MappedTask, skipped?: SlotRecord): void {
    const { headers } = this.#context.requests.context.table.views;
    if (skipped) {
      const producer = headers.word(skipped.slot, SlotWord.producer);
      this.#skips.set(producer, Math.max(skipped.index, this.#skips.get(producer) ?? 0));
    }
    if (this.#line.peek() === request) this.#wake();
  }

  /** Whether the chunk that this producer last skipped is one of this map's. */
  hasLastSkipOf({ init, status }: WorkerHandle): boolean {
    const isLast = (index: number | undefined): boolean => index !== undefined && (index | 0) === status.lastSkip;
    return isLast(this.#skips.get(init.index)) || [...this.#line].some((it) => !it.ending && isLast(it.record?.index));
  }

  /** An error that belongs to no chunk. It comes after the tasks that have been taken so far. */
  report(error: PinringError): void {
    const entry = new MappedTask(this, this.#context, undefined);
    entry.ending = { error };
    this.#line.push(entry);
    this.taskEnded(entry);
  }

  /** Takes no more tasks. If some were left, the map throws `error` after its last result. */
  stopFeeding(error: () => unknown): void {
    // Tasks that have no slot may be behind its own unread leases, which would keep them waiting for ever.
    if (this.#context.lease && [...this.#line].some(({ isQueued }) => isQueued)) this.giveUp(error());
    else if (this.#tasks.hasTasksLeft()) this.#last ??= { error: error() };
    this.#tasks.close();
    this.#wake();
  }

  /** Drops the tasks that have no slot, and takes no more. The map throws `error` after its last result. */
  giveUp(error: unknown): void {
    this.#last ??= { error };
    this.#tasks.close();
    for (const request of [...this.#line].filter(({ isQueued }) => isQueued)) {
      request.cancel();
      request.ending = SKIPPED;
    }
    this.#wake();
  }

  /** Ends the map at once. Its next step throws `error`. */
  fail(error: unknown): void {
    if (this.#isOver) return;
    this.#end();
    this.#last = { error };
  }

  /** A waiter only while its end waits for a producer in doubt. */
  advance(): boolean {
    if (!this.#isSkipInDoubt()) this.#wake();
    return false;
  }

  async *#results(): AsyncGenerator<AnyResult, void> {
    try {
      while (!this.#isOver) {
        const first = this.#line.peek();
        if (first?.ending) {
          const { ending } = this.#line.shift() as MappedTask & { ending: NonNullable<MappedTask['ending']> };
          this.feed();
          if (ending === SKIPPED) continue;
          if ('result' in ending) yield ending.result;
          else this.#failed(ending.error);
        } else if (first || this.#tasks.isOpen) {
          await this.#wait();
        } else if (this.#isSkipInDoubt()) {
          this.#context.requests.context.table.waiters.add(this);
          await this.#wait();
        } else {
          this.#last = this.#tasks.failure ?? this.#last;
          break;
        }
      }
      if (this.#last) throw this.#last.error;
    } finally {
      this.#end();
    }
  }

  #failed(error: unknown): void {
    const { onError } = this.#context;
    if (!onError) throw error;
    onError(error as PinringError);
  }

  #isSkipInDoubt(): boolean {
    return this.#skips.size > 0 && this.#context.producersInDoubt().some((worker) => this.hasLastSkipOf(worker));
  }

  #wait(): Promise<void> {
    this.#reader = deferred();
    this.#context.requests.context.waiting(1);
    return this.#reader.promise;
  }

  #wake(): void {
    if (!this.#reader) return;
    this.#reader.resolve();
    this.#reader = undefined;
    this.#context.requests.context.waiting(-1);
  }

  // Drops what is unread. Chunks that are under way finish by themselves, and free their slots then.
  #end(): void {
    this.#last = undefined;
    if (this.#isOver) return;
    this.#isOver = true;
    const { table } = this.#context.requests.context;
    table.waiters.delete(this);
    this.#stopListening?.();
    table.together(() => {
      this.#tasks.close();
      for (const request of this.#line.drain()) {
        request.cancel();
        const { result } = Object(request.ending);
        if (result instanceof LeasedResult) result.release();
      }
      this.#context.ended(this);
    });
    this.#wake();
  }
}
