// The work that a pipeline has accepted: one run, or any number of requests and maps. For the application's thread.
import { checkBoolean, checkFunction, checkInteger, checkOptions, checkSignal } from '../../../check.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import { Outcome } from '../../../ring/headers.ts';
import type { MapOptions, RunOptions, SubmitOptions } from '../../pipeline-types.ts';
import { Doubt } from '../../shared/worker-status.ts';
import type { KeepAlive } from '../keep-alive.ts';
import type { ResolvedOptions } from '../options.ts';
import type { AnyResult } from '../slots/results.ts';
import type { SlotTable } from '../slots/slot-table.ts';
import type { WorkerHandle } from '../workers/worker-handle.ts';
import type { WorkerPool } from '../workers/worker-pool.ts';
import { Call } from './call.ts';
import { Mapping } from './mapping.ts';
import { Requests } from './requests.ts';
import { NEXT_RUN, Run } from './run.ts';
import { TaskFeed } from './task-feed.ts';

function checkReading({ lease = false, onError }: RunOptions): { lease: boolean; onError: RunOptions['onError'] } {
  if (onError !== undefined) checkFunction('onError', onError);
  return { lease: checkBoolean('lease', lease), onError };
}

export class Work {
  readonly table: SlotTable;
  readonly requests: Requests;
  readonly workers: WorkerPool['workers'];
  readonly mappings = new Set<Mapping>();
  currentRun: Run | undefined;
  /** Whether the producers were last left to a source of their own, which a new worker would replay. */
  readsSource = false;
  readonly #keepAlive: KeepAlive;
  /** Set when no producer is left. `cause` is why the last one failed, if one did. */
  #noProducers: { cause: unknown } | undefined;
  /** Sources that failed between two runs. */
  readonly #sourceErrors: PinringError[] = [];

  constructor(table: SlotTable, pool: WorkerPool, keepAlive: KeepAlive, { maxQueued, workers }: ResolvedOptions) {
    this.table = table;
    this.requests = new Requests({ table, maxQueued, poll: workers.poll, waiting: keepAlive.waiting });
    this.workers = pool.workers;
    this.#keepAlive = keepAlive;
  }

  /** Whether there is a run or a map, which would throw the pipeline's failure. */
  get hasReader(): boolean {
    return this.currentRun !== undefined || this.mappings.size > 0;
  }

  get isDrained(): boolean {
    return this.table.out + this.requests.queued === 0 && !(this.hasReader && this.producersInDoubt().length > 0);
  }

  /** The producers that a run or a map would wait for before it ends. */
  producersInDoubt(): WorkerHandle[] {
    return this.workers.producer.filter((it) => it.isActive && it.status.doubt === Doubt.awaited);
  }

  /** The error for a new task, if no producer is left. */
  refusalFor(task: unknown): PinringError | undefined {
    return this.#noProducers && this.#noProducer(task);
  }

  /** Throws unless a request may have this task. */
  acceptTask(method: string, task: unknown): void {
    this.#check(method, true);
    if (this.#noProducers) throw this.#noProducer(task);
    this.leaveSource();
    this.readsSource = false;
  }

  submit(task: unknown, options: SubmitOptions | undefined): Promise<unknown> {
    this.acceptTask('submit()', task);
    return new Call(this.requests, 'submit()', task, options).wait();
  }

  claim(options: SubmitOptions | undefined): Promise<unknown> {
    this.#check('claim()', false);
    this.leaveSource();
    return new Call(this.requests, 'claim()', undefined, options).wait();
  }

  tryClaim(options: SubmitOptions | undefined): unknown {
    this.#check('tryClaim()', false);
    this.leaveSource();
    return new Call(this.requests, 'tryClaim()', undefined, options).tryClaim();
  }

  map(tasks: unknown, options: MapOptions | undefined): AsyncIterableIterator<AnyResult> {
    const given = checkOptions('map()', options, ['ahead', 'lease', 'onError', 'signal']);
    const { lease, onError } = checkReading(given);
    const ahead = given.ahead === undefined ? this.#defaultAhead(lease) : checkInteger('ahead', given.ahead, 1);
    const signal = checkSignal(given.signal);
    this.acceptTask('map()', undefined);
    const mapping = new Mapping(tasks, {
      requests: this.requests,
      ahead,
      lease,
      onError,
      signal,
      producersInDoubt: () => this.producersInDoubt(),
      ended: (it) => this.mappings.delete(it),
    });
    this.mappings.add(mapping);
    if (signal?.aborted) mapping.fail(signal.reason);
    else mapping.feed();
    return mapping.iterator;
  }

  run(tasks: unknown, options: RunOptions | undefined): AsyncIterableIterator<AnyResult> {
    const { table } = this;
    const { lease, onError } = checkReading(checkOptions('run()', options, ['lease', 'onError']));
    this.#check('run()', true);
    if (this.requests.live.size + this.mappings.size > 0)
      throw new PinringError('BUSY', 'run() must wait until every other call and every map() has ended.');
    const feed = new TaskFeed('run()', tasks, table.advance);
    if (feed.hasTasks) this.leaveSource();
    const carried = this.readsSource ? table.owedTo(NEXT_RUN) : [];
    this.readsSource = !feed.hasTasks;
    const run: Run = new Run(feed, {
      table,
      lease,
      onError,
      waiting: this.#keepAlive.waiting,
      isSkipInDoubt: () => this.producersInDoubt().length > 0,
      ended: () => {
        if (this.currentRun === run) this.currentRun = undefined;
      },
    });
    this.currentRun = run;
    table.together(() => {
      for (const record of carried) run.adopt(record);
      const errors = this.#sourceErrors.splice(0);
      if (!this.#noProducers) {
        if (this.readsSource) for (const error of errors) run.report(error);
        return;
      }
      const hasFailed = this.#noProducers.cause !== undefined;
      if (this.readsSource && hasFailed) run.report(this.#noProducer());
      const isEmpty = this.readsSource && !hasFailed && !carried.some(({ outcome }) => outcome === Outcome.ok);
      run.stopFeeding(() => this.#noProducer(), isEmpty);
    });
    return run.iterator;
  }

  /** Takes no more tasks. A run or a map that had some left throws `error` after its last result. */
  stopFeeding(error: () => unknown): void {
    this.currentRun?.stopFeeding(error);
    for (const mapping of this.mappings) mapping.stopFeeding(error);
  }

  /** A producer's failure that no chunk carries. It concerns a reader if it cut a source short, or came after a skip. */
  report(worker: WorkerHandle): void {
    const error = worker.failure as PinringError;
    const afterSkip = worker.status.doubt !== Doubt.none;
    const mapping = afterSkip && [...this.mappings].find((it) => it.hasLastSkipOf(worker));
    const reader = mapping || ((this.readsSource || afterSkip) && this.currentRun);
    if (reader) {
      reader.report(error);
      return;
    }
    process.emitWarning(`pinring: ${error.message}`);
    if (this.readsSource) this.#sourceErrors.push(error);
  }

  /** Gives up on what a source was filling for its next run. */
  leaveSource(): void {
    if (this.readsSource) for (const record of this.table.owedTo(NEXT_RUN)) this.table.cancel(record);
  }

  /** Fails the tasks that no producer has begun. */
  loseProducers(cause: unknown): void {
    if (this.#noProducers) return;
    this.#noProducers = { cause };
    const { message } = this.#noProducer();
    this.stopFeeding(() => this.#noProducer());
    this.requests.refuse(
      ({ needsProducer, record, task }) => needsProducer && !record && { reason: this.#noProducer(task) },
    );
    this.table.withdraw((record) =>
      record.recipient?.isOwed ? record.failure('PRODUCER_FAILED', `was not begun. ${message}`, cause) : undefined,
    );
  }

  // Enough to keep every worker and leg busy. Unread leases hold slots, so those leave most of them to the others.
  #defaultAhead(lease: boolean): number {
    const { producer, finisher } = this.workers;
    const { consumers, slots } = this.table.views.ring;
    const wanted = producer.length + finisher.length + 4 * consumers;
    return Math.max(1, Math.min(wanted, (consumers * slots) >> (lease ? 2 : 0)));
  }

  #check(method: string, needsProducer: boolean): void {
    if (this.currentRun)
      throw new PinringError(
        'BUSY',
        `${method} must wait until the run has ended. Read it to its end, or leave its loop.`,
      );
    if (needsProducer && this.workers.producer.length === 0)
      throw new TypeError(`${method} needs a producer, and this pipeline has none. Fill slots with claim().`);
  }

  #noProducer(task?: unknown): PinringError {
    const cause = this.#noProducers?.cause;
    const why =
      cause === undefined ? 'all have returned. Open a new pipeline.' : `the last failure was: ${messageOf(cause)}`;
    return new PinringError('PRODUCER_FAILED', `No producer is left to take a task: ${why}`, { task, cause });
  }
}
