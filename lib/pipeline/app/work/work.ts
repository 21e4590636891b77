// The work that a pipeline has accepted: any number of requests, maps and runs, or one run without tasks.
// For the application's thread.
import { checkBoolean, checkFunction, checkInteger, checkOptions, checkSignal } from '../../../check.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import { Outcome } from '../../../ring/headers.ts';
import type { MapOptions, RunOptions, SubmitOptions } from '../../pipeline-types.ts';
import type { KeepAlive } from '../keep-alive.ts';
import type { ResolvedOptions } from '../options.ts';
import type { SlotTable } from '../slots/slot-table.ts';
import type { WorkerPool } from '../workers/worker-pool.ts';
import { Call } from './call.ts';
import { Mapping, type MapSettings } from './mapping.ts';
import { Requests } from './requests.ts';
import { NEXT_RUN, SourceRun } from './source-run.ts';

export class Work {
  readonly table: SlotTable;
  readonly requests: Requests;
  readonly workers: WorkerPool['workers'];
  readonly mappings = new Set<Mapping>();
  /** Whether the producers were last left to a source of their own, which a new worker would replay. */
  readsSource = false;
  /** Set when no producer is left. `cause` is why the last one failed, if one did. */
  #noProducers: { cause: unknown } | undefined;
  /** Sources that failed between two runs. */
  readonly #sourceErrors: PinringError[] = [];

  constructor(table: SlotTable, pool: WorkerPool, keepAlive: KeepAlive, options: ResolvedOptions) {
    this.table = table;
    this.requests = new Requests(table, keepAlive.waiting, options);
    this.workers = pool.workers;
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

  claim(method: 'claim()' | 'tryClaim()', options: SubmitOptions | undefined, pipeline: object): Call {
    this.#check(method, false);
    this.leaveSource();
    return new Call(this.requests, method, undefined, options, pipeline);
  }

  map(tasks: unknown, options: MapOptions | undefined): Mapping {
    const given = checkOptions('map()', options, ['ahead', 'lease', 'onError', 'signal']);
    const settings = this.#settings(given, false);
    this.acceptTask('map()', undefined);
    const mapping = new Mapping(this.requests, tasks ?? null, settings);
    mapping.feed();
    return mapping;
  }

  run(tasks: unknown, options: RunOptions | undefined): Mapping {
    const settings = this.#settings(checkOptions('run()', options, ['lease', 'onError']), true);
    this.#check('run()', true);
    if (tasks === undefined) return this.#runSource(settings);
    const run = new Mapping(this.requests, tasks, settings);
    this.leaveSource();
    this.readsSource = false;
    if (this.#noProducers) run.stopFeeding(() => this.#noProducer());
    run.feed();
    return run;
  }

  /** Takes no more tasks. A run or a map that had some left throws `error` after its last result. */
  stopFeeding(error: () => unknown): void {
    for (const mapping of this.mappings) mapping.stopFeeding(error);
  }

  /** A producer's failure that no chunk carries. It concerns a reader only if it cut a source short. */
  report(error: PinringError): void {
    if (this.#sourceRun) {
      this.#sourceRun.report(error);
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

  get #sourceRun(): SourceRun | undefined {
    return this.readsSource ? ([...this.mappings][0] as SourceRun | undefined) : undefined;
  }

  #runSource(settings: MapSettings): SourceRun {
    if (this.requests.live.size + this.mappings.size > 0)
      throw new PinringError('BUSY', 'A run() without tasks must wait until all other work has ended.');
    const carried = this.table.owedTo(NEXT_RUN);
    const run = new SourceRun(this.requests, undefined, settings);
    this.readsSource = true;
    this.table.together(() => {
      const hasResults = carried.some(({ outcome }) => outcome === Outcome.ok);
      for (const record of carried) run.adopt(record);
      const errors = this.#sourceErrors.splice(0);
      const gone = this.#noProducers;
      if (gone) run.giveUp(gone.cause !== undefined || hasResults ? undefined : this.#noProducer());
      if (!gone) for (const error of errors) run.report(error);
      else if (gone.cause !== undefined) run.report(this.#noProducer());
    });
    return run;
  }

  #settings({ ahead, lease = false, onError, signal }: MapOptions, isRun: boolean): MapSettings {
    if (onError !== undefined) checkFunction('onError', onError);
    const { producer, finisher } = this.workers;
    const { consumers, slots } = this.table.views.ring;
    // Enough to keep every worker and leg busy. Unread leases hold slots, so a map leaves most of them to the others.
    const forMap = Math.min(producer.length + finisher.length + 4 * consumers, (consumers * slots) >> (lease ? 2 : 0));
    return {
      isRun,
      ahead: isRun ? consumers * slots : checkInteger('ahead', ahead === undefined ? forMap || 1 : ahead, 1),
      lease: checkBoolean('lease', lease),
      onError,
      signal: checkSignal(signal),
      all: this.mappings,
    };
  }

  #check(method: string, needsProducer: boolean): void {
    if (this.#sourceRun) {
      const remedy = 'Read it to its end, or leave its loop.';
      throw new PinringError('BUSY', `${method} must wait until the run without tasks has ended. ${remedy}`);
    }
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
