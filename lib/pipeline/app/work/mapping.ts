// One map() or run(): keeps some of its tasks under way, and gives out their results. For the application's thread.
import { onAbort } from '../../../abort.ts';
import { type Deferred, deferred, now, turn } from '../../../clock.ts';
import { dropFrames, hasCode, type PinringError } from '../../../errors.ts';
import { Queue } from '../../../queue.ts';
import { type AnyResult, LeasedResult } from '../slots/results.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import type { Waiter } from '../slots/slot-table.ts';
import { Request, type Requests } from './requests.ts';
import { NOT_YET, TaskFeed } from './task-feed.ts';

/** Timers and I/O get a turn this often. A reader that always finds a result would starve them. */
const TURN_MS = 0.5;

const REFILLS_A_LAP = 16;

type Step = IteratorResult<AnyResult>;
const DONE: Step = Object.freeze({ value: undefined, done: true });

export interface MapSettings {
  /** A run takes a task only when a slot is free for it, and follows the pipeline's `ordered` option. */
  readonly isRun: boolean;
  /** The most tasks that are under way or unread. */
  readonly ahead: number;
  readonly lease: boolean;
  readonly onError: ((error: PinringError) => unknown) | undefined;
  readonly signal?: AbortSignal;
  /** The pipeline's unfinished maps and runs. Each adds and removes itself. */
  readonly all: Set<Mapping>;
}

/** Once it is no longer live, it has a result or a failure, or neither if it was skipped. */
export class MappedTask extends Request {
  readonly mapping: Mapping;
  result: AnyResult | undefined;
  failure: { error: unknown } | undefined;
  isInLine = false;
  /** Whether close() waits for it, as a reader would. */
  #isHurried = false;

  constructor(mapping: Mapping, task: unknown) {
    super(mapping.requests, task, mapping.settings.lease);
    this.mapping = mapping;
  }

  override get isOwed(): boolean {
    return this.mapping.tasks.hasTasks;
  }

  override get isAwaited(): boolean {
    return this.#isHurried || this.mapping.waitsFor(this);
  }

  override hurry(): void {
    this.#isHurried = true;
  }

  protected resolve(result: AnyResult): void {
    this.result = result;
    this.mapping.taskEnded(this);
  }

  protected reject(error: unknown, record?: SlotRecord): void {
    // This ends the whole map, since every later task would wait in vain too.
    if (!record && hasCode(error, 'WOULD_DEADLOCK')) this.mapping.giveUp(error);
    else this.failure = { error: dropFrames(error) };
    this.mapping.taskEnded(this);
  }

  protected override skipped(): void {
    this.mapping.taskEnded(this);
  }
}

export class Mapping implements Waiter {
  readonly requests: Requests;
  readonly settings: MapSettings;
  readonly tasks: TaskFeed;
  /** Its tasks in the order in which they are read. In an unordered run, each joins only when it has ended. */
  protected readonly line = new Queue<MappedTask>();
  /** How many tasks are under way or unread. */
  protected taken = 0;
  readonly #isOrdered: boolean;
  readonly #stopListening: (() => void) | undefined;
  /** What it throws when all else has been read. */
  #last: { error: unknown } | undefined;
  #isOver = false;
  /** The newest call of next() that has to wait. It holds the application's iterator, which must not be collected. */
  #lastRead: { step: Promise<Step>; iterator: object } | undefined;
  /** Wakes the oldest such call. */
  #reader: Deferred<void> | undefined;
  #turnedAt = now();
  #gaveAt = 0;

  /** Throws if `tasks` is neither a count nor iterable. It takes none before feed(). */
  constructor(requests: Requests, tasks: unknown, settings: MapSettings) {
    const { isRun, signal, all } = settings;
    this.requests = requests;
    this.settings = settings;
    this.tasks = new TaskFeed(isRun ? 'run()' : 'map()', tasks, () => this.feed());
    this.#isOrdered = !isRun || requests.table.ordered;
    all.add(this);
    if (isRun) requests.table.waiters.add(this);
    if (signal?.aborted) this.fail(signal.reason);
    else if (signal) this.#stopListening = onAbort(signal, () => this.fail(signal.reason));
  }

  /** Takes as many tasks as it may now. */
  feed(): void {
    if (this.settings.isRun) this.requests.table.advance();
    else this.requests.table.together(this.advance);
  }

  readonly advance = (): void => {
    const { requests, settings } = this;
    // A run whose reader waits with nothing under way joins the queue, so that other calls cannot starve it.
    while (this.taken < settings.ahead && (!settings.isRun || requests.hasRoom || (this.#reader && !this.taken))) {
      const task = this.tasks.next();
      if (task === NOT_YET) break;
      const request = new MappedTask(this, task);
      this.add(request);
      requests.admit(request);
    }
    if (this.taken === 0 && !this.tasks.isOpen) this.#wake();
  };

  next(iterator: object): Promise<Step> {
    const time = now();
    if (this.#gaveAt) this.requests.table.counters.readerMs += time - this.#gaveAt;
    this.#gaveAt = 0;
    try {
      const step = !this.#lastRead && time - this.#turnedAt < TURN_MS && this.#step(time);
      if (step) return Promise.resolve(step);
    } catch (error) {
      return Promise.reject(error);
    }
    const wait = (): Promise<Step> => this.#waitForStep();
    const step = (this.#lastRead?.step.then(wait, wait) ?? wait()).finally(() => {
      if (this.#lastRead?.step === step) this.#lastRead = undefined;
    });
    this.#lastRead = { step, iterator };
    return step;
  }

  /** Drops what is unread. Chunks that are under way finish by themselves, and free their slots then. */
  end(keepsTasks = false): Step {
    this.#last = undefined;
    if (this.#isOver) return DONE;
    this.#isOver = true;
    const { table, live } = this.requests;
    table.waiters.delete(this);
    this.settings.all.delete(this);
    this.#stopListening?.();
    table.together(() => {
      this.tasks.close();
      if (!keepsTasks) this.cancelTasks();
      for (const { result } of this.line.drain()) if (result instanceof LeasedResult) result.release();
      // With no other work, all offers are cancelled ones, whose slots need not wait for a producer to pass them by.
      if (live.size === 0) table.withdraw();
    });
    this.#wake();
    return DONE;
  }

  /** The application has dropped its iterator. What was taken still runs, whenever the collector happens to notice. */
  drop(): void {
    this.end(true);
  }

  /** Ends it at once. Its next step throws `error`. */
  fail(error: unknown): void {
    if (this.#isOver) return;
    this.end();
    this.#last = { error };
  }

  /** Takes no more tasks. If some were left, it throws `error` after its last result. */
  stopFeeding(error: () => unknown): void {
    // Tasks that have no slot may be behind its own unread leases, which would keep them waiting for ever.
    if (this.settings.lease && this.underWay().some(({ isQueued }) => isQueued)) this.giveUp(error());
    else if (this.tasks.hasTasksLeft()) this.#last ??= { error: error() };
    this.tasks.close();
    this.#wake();
  }

  /** Drops the tasks that have no slot, and takes no more. It throws `error`, if any, after its last result. */
  giveUp(error?: unknown): void {
    if (error) this.#last ??= { error };
    this.tasks.close();
    for (const request of this.underWay().filter(({ isQueued }) => isQueued)) {
      request.cancel();
      this.taskEnded(request);
    }
    this.#wake();
  }

  waitsFor(request: MappedTask): boolean {
    return this.#reader !== undefined && (this.line.peek() ?? request) === request;
  }

  taskEnded(request: MappedTask): void {
    if (!this.#isOver) this.joinLine(request);
    else if (request.result instanceof LeasedResult) request.result.release();
    if (this.line.peek() === request) this.#wake();
  }

  protected add(request: MappedTask): void {
    this.taken++;
    if (this.#isOrdered) this.joinLine(request);
  }

  protected joinLine(request: MappedTask): void {
    if (!request.isInLine) this.line.push(request);
    request.isInLine = true;
  }

  /** Its tasks that have not ended, oldest first. */
  protected underWay(): MappedTask[] {
    const candidates = this.#isOrdered ? [...this.line] : this.requests.live.toArray();
    return candidates.filter((it): it is MappedTask => it instanceof MappedTask && it.mapping === this && it.isLive);
  }

  protected cancelTasks(): void {
    for (const request of this.underWay()) request.cancel();
  }

  /** The next result or the end, if either is known. Throws what the map throws. */
  #step(time: number): Step | undefined {
    const { line, settings } = this;
    try {
      // A run is the pipeline's main reader: it looks for results itself, and its reader's time counts in stats().
      if (settings.isRun && line.peek()?.isLive !== false && this.requests.table.collect()) time = now();
      while (line.peek()?.isLive === false) {
        const { result, failure } = line.shift() as MappedTask;
        this.taken--;
        if (!settings.isRun || this.#isRefillDue()) this.feed();
        if (result && settings.isRun) this.#gaveAt = time;
        if (result) return { value: result, done: false };
        if (failure && !settings.onError) throw failure.error;
        if (failure) settings.onError?.(failure.error as PinringError);
      }
      if (!this.#isOver && (this.taken > 0 || this.tasks.isOpen)) return undefined;
      const last = this.#isOver ? this.#last : (this.tasks.failure ?? this.#last);
      if (last) throw last.error;
    } catch (error) {
      this.end();
      throw error;
    }
    return this.end();
  }

  // Offers are cheaper several at a time, since each round takes the ring's counters out of the workers' caches. So while
  // a run has more results to read, it lets a small share of its slots stand free.
  #isRefillDue(): boolean {
    const { ahead } = this.settings;
    const mayWait = ahead - this.taken < ahead / REFILLS_A_LAP && this.line.peek()?.isLive === false;
    return !mayWait && this.requests.hasRoom;
  }

  async #waitForStep(): Promise<Step> {
    const { requests } = this;
    requests.waiting(1);
    try {
      if (now() - this.#turnedAt >= TURN_MS) {
        requests.table.advance();
        await turn();
        this.#turnedAt = now();
      }
      for (;;) {
        const step = this.#step(now());
        if (step) return step;
        const reader = deferred<void>();
        this.#reader = reader;
        this.feed();
        if (!this.settings.isRun) requests.callerWaits();
        await reader.promise;
      }
    } finally {
      requests.waiting(-1);
    }
  }

  #wake(): void {
    this.#reader?.resolve();
    this.#reader = undefined;
  }
}
