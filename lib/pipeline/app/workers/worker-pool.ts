// A pipeline's workers: starts them, replaces those that may be replaced, and stops them. For the application's thread.
import { type Deferred, deferred, now, within } from '../../../clock.ts';
import { addon } from '../../../device/addon/load.ts';
import { hasCode, messageOf, PinringError } from '../../../errors.ts';
import { isInlined } from '../../../inlined.ts';
import { MAX_OWNER } from '../../../ring/ring.ts';
import { unpackError } from '../../shared/errors.ts';
import type { Finished, FromWorker, Role, Span, Stage, ToWorker } from '../../shared/messages.ts';
import type { ValueStore } from '../../shared/slot-values.ts';
import { WorkerStatus } from '../../shared/worker-status.ts';
import type { Lifecycle } from '../lifecycle.ts';
import type { ResolvedOptions } from '../options.ts';
import { jobDidNotLoad } from './job-file.ts';
import { WorkerHandle } from './worker-handle.ts';

/** A worker is not replaced after this many deaths in a row that took no task. */
const MAX_IDLE_DEATHS = 3;
/** How long workers get to act on their signal after an abort. */
const ABORT_GRACE_MS = 100;
/** A thread inside a system call ends only when that returns, and nothing should wait for it. */
const EXIT_GRACE_MS = 500;

/** Handles the failures of one role's workers. In a role that has no supervisor, a failure ends the pipeline. */
export interface Supervisor {
  /** The worker has failed and is being ended. Returns whether it held a slot. */
  failed(worker: WorkerHandle, cause: unknown): boolean;
  exited(worker: WorkerHandle): void;
  /** Whether a new worker may take a failed one's place. */
  mayReplace(): boolean;
  answered?(worker: WorkerHandle, message: Finished): void;
  /** A worker has become ready, returned, or been replaced or not. `cause` is the role's last failure. */
  changed(cause: unknown): void;
}

/** What the workers share with the application, from their start on. */
export interface PoolServices {
  readonly values: ValueStore;
  readonly supervisors: Partial<Record<Role, Supervisor>>;
  spans(consumer: number, spans: Span[]): void;
}

type Loaded = Extract<FromWorker, { type: 'loaded' }>;
type Start = Extract<ToWorker, { type: 'start' }>;

const capitalised = (text: string): string => text[0].toUpperCase() + text.slice(1);
const finished = (workers: WorkerHandle[]): Promise<unknown> => Promise.all(workers.map((it) => it.finished.promise));

export class WorkerPool {
  /** Each role's present workers, by index. */
  readonly workers: Record<Role, WorkerHandle[]> = { producer: [], consumer: [], finisher: [] };
  /** Every worker that has not exited, replaced ones too, by its owner number in the ring. */
  readonly living = new Map<number, WorkerHandle>();
  readonly loaded: Deferred<Loaded> = deferred();
  readonly ready: Deferred<void> = deferred();
  /** How long the first workers took until all were ready. */
  loadMs = 0;
  readonly #options: ResolvedOptions;
  readonly #lifecycle: Lifecycle;
  readonly #createdAt = now();
  /** By a worker's name, which its replacement has too. */
  readonly #idleDeaths = new Map<string, number>();
  readonly #lastCauses = new Map<Role, unknown>();
  #start: Start | undefined;
  #services: PoolServices | undefined;
  #lastOwner = 0;

  constructor(options: ResolvedOptions, lifecycle: Lifecycle) {
    this.#options = options;
    this.#lifecycle = lifecycle;
  }

  /** The pipeline's very first worker also reports the job's layout. */
  spawn(role: Role, count: number): void {
    for (let index = 0; index < count; index++) this.#spawnOne(role, index, count);
  }

  start(message: Start, services: PoolServices): void {
    this.#start = message;
    this.#services = services;
    for (const worker of this.living.values()) worker.post(message);
  }

  /** Aborts the signals of the role's workers. */
  signalClose(role: Role): void {
    for (const worker of this.living.values())
      if (worker.init.role === role) worker.post({ type: 'stop', aborted: false });
  }

  /** After the ring has closed. Consumers may take as long as they need. Calls and other workers get `graceMs`. */
  async finish(graceMs: number): Promise<void> {
    const { producer, consumer, finisher } = this.workers;
    this.signalClose('producer');
    this.signalClose('finisher');
    const others = [...producer, ...finisher];
    const calls = Promise.all([...consumer, ...others].map((worker) => worker.whenAnswered()));
    await Promise.all([within(Promise.all([finished(others), calls]), graceMs), finished(consumer)]);
    const late = others.find(({ state }) => state === 'running');
    if (late && !this.#lifecycle.isStopping)
      process.emitWarning(
        `pinring: a ${late.init.role} was stopped ${graceMs} ms after close(). It should heed its signal.`,
      );
  }

  /** Ends every worker. `reason` rejects the calls to them. */
  async stopAll(reason: unknown, aborted: boolean): Promise<void> {
    const workers = [...this.living.values()];
    if (aborted) {
      for (const worker of workers) worker.rejectCalls(reason);
      const running = workers.filter(({ state }) => state === 'running');
      for (const worker of running) worker.post({ type: 'stop', aborted });
      await within(finished(running), ABORT_GRACE_MS);
    }
    for (const worker of workers) worker.terminate(reason);
    await within(Promise.all(workers.map(({ exited }) => exited.promise)), EXIT_GRACE_MS);
  }

  /** Replaces a worker that may still finish the slots that it holds. Follow it with onFailure() when it has. */
  retire(worker: WorkerHandle, cause: unknown, heldSlot: boolean): void {
    if (!worker.isActive) return;
    worker.status.retire();
    worker.state = 'retired';
    worker.failure = cause;
    worker.finished.resolve();
    this.#replace(worker, cause, heldSlot);
  }

  /** Ends a worker that has failed, and replaces it if that can help. */
  onFailure(worker: WorkerHandle, cause: unknown, stage: Stage = 'job'): void {
    const { state, isActive } = worker;
    if (state === 'failed') return;
    worker.state = 'failed';
    worker.finished.resolve();
    worker.failure = this.#explain(worker, cause, stage);
    worker.terminate(worker.failure);
    const isOpening = this.#lifecycle.state === 'opening';
    if (this.#lifecycle.isStopping || (state === 'returned' && !isOpening)) return;
    const supervisor = this.#supervisorOf(worker);
    if (!supervisor || hasCode(cause, 'RING_CORRUPT')) {
      this.#lifecycle.fail(worker.failure);
      return;
    }
    const heldSlot = supervisor.failed(worker, cause);
    if (isActive) this.#replace(worker, cause, heldSlot);
  }

  #supervisorOf({ init }: WorkerHandle): Supervisor | undefined {
    const { state, isStopping } = this.#lifecycle;
    return state === 'opening' || isStopping ? undefined : this.#services?.supervisors[init.role];
  }

  #replace(worker: WorkerHandle, cause: unknown, heldSlot: boolean): void {
    const { role, index, count } = worker.init;
    const idleDeaths = heldSlot || worker.tookTask ? 0 : (this.#idleDeaths.get(worker.name) ?? 0) + 1;
    this.#idleDeaths.set(worker.name, idleDeaths);
    this.#lastCauses.set(role, cause);
    const isWanted = this.#lifecycle.state !== 'finishing' && this.#supervisorOf(worker)?.mayReplace();
    try {
      if (isWanted && idleDeaths < MAX_IDLE_DEATHS) this.#spawnOne(role, index, count);
    } catch (error) {
      this.#lastCauses.set(role, error);
    }
    this.#changed(worker);
  }

  #changed(worker: WorkerHandle): void {
    this.#supervisorOf(worker)?.changed(this.#lastCauses.get(worker.init.role));
  }

  #explain({ name, init }: WorkerHandle, cause: unknown, stage: Stage): unknown {
    if (hasCode(cause, 'DEVICE_FAULT') || hasCode(cause, 'RING_CORRUPT')) return cause;
    if (this.#lifecycle.state === 'opening' && (stage === 'setup' || hasCode(cause, 'WOULD_DEADLOCK'))) return cause;
    if (stage === 'import') return jobDidNotLoad(init.jobUrl, cause);
    const { cudaError } = cause instanceof PinringError ? cause : { cudaError: undefined };
    return new PinringError(
      `${init.role.toUpperCase() as Uppercase<Role>}_FAILED`,
      `${capitalised(name)} failed: ${messageOf(cause)}`,
      {
        cause,
        ...(cudaError && { cudaError }),
      },
    );
  }

  #spawnOne(role: Role, index: number, count: number): void {
    const { job, params, devices } = this.#options;
    const describesJob = this.#lastOwner === 0;
    // A stuck thread keeps its owner number in the ring, so its replacement gets another.
    if (this.living.size >= MAX_OWNER) throw new Error('Too many workers are stuck in system calls.');
    do this.#lastOwner = (this.#lastOwner % MAX_OWNER) + 1;
    while (this.living.has(this.#lastOwner));

    const owner = this.#lastOwner;
    const jobUrl = typeof job === 'string' ? job : isInlined(job) ? job.inlined : 'module';
    const device = devices[role === 'consumer' ? index : 0];
    const status = WorkerStatus.allocate();
    const init = { role, jobUrl, addonPath: addon().path, params, index, count, owner, device, describesJob, status };
    const values = (): ValueStore => (this.#services as PoolServices).values;
    const worker: WorkerHandle = new WorkerHandle(job, init, {
      message: (message) => this.#hear(worker, message),
      getValue: (slot) => values().getValue(slot),
      // After its exit, the slot may be another's.
      putValue: (slot, value) => void (worker.hasExited || values().putValue(slot, value)),
      exit: (cause) => {
        this.living.delete(owner);
        this.onFailure(worker, cause);
        this.#supervisorOf(worker)?.exited(worker);
      },
    });
    this.living.set(owner, worker);
    this.workers[role][index] = worker;
    if (this.#start) worker.post(this.#start);
  }

  #hear(worker: WorkerHandle, message: FromWorker): void {
    if (message.type === 'loaded') this.loaded.resolve(message);
    else if (message.type === 'finished') this.#supervisorOf(worker)?.answered?.(worker, message);
    else if (message.type === 'spans') this.#services?.spans(worker.init.index, message.spans);
    else if (message.type === 'failed') this.onFailure(worker, unpackError(message.error), message.stage);
    else if (message.type === 'ready') this.#becameReady(worker);
    else if (message.type === 'tookTask') worker.tookTask = true;
    else if (message.type === 'returned') this.#returned(worker, message.value);
  }

  #becameReady(worker: WorkerHandle): void {
    if (worker.state === 'starting') worker.state = 'running';
    this.#changed(worker);
    if (this.#lifecycle.state !== 'opening') return;
    if ([...this.living.values()].some(({ state }) => state === 'starting')) return;
    this.loadMs = now() - this.#createdAt;
    this.#lifecycle.moveTo('open');
    this.ready.resolve();
    for (const each of this.living.values()) if (each.state === 'returned') this.#changed(each);
  }

  #returned(worker: WorkerHandle, value: unknown): void {
    if (worker.state === 'starting' && this.#lifecycle.state !== 'finishing' && !this.#lifecycle.isStopping) {
      this.onFailure(worker, new Error('It returned before it asked for a slot or a chunk.'));
      return;
    }
    if (worker.isActive) worker.state = 'returned';
    worker.value = value;
    worker.finished.resolve();
    this.#changed(worker);
  }
}
