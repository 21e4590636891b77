// Opens a pipeline, closes it and stops it: the steps of its lifecycle. For the application's thread.
import { onAbort } from '../../abort.ts';
import { deferred, now, setClock, within } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { type Device, findDeviceLater, openDevice } from '../../device/devices.ts';
import { PinringError } from '../../errors.ts';
import { hostRoomBytes } from '../../platform/free-memory.ts';
import { Status } from '../../ring/ring.ts';
import { SlotViews } from '../shared/slot-views.ts';
import { KeepAlive } from './keep-alive.ts';
import { Lifecycle } from './lifecycle.ts';
import { chooseProducers, chooseSlots, type ResolvedOptions } from './options.ts';
import { SlotMemory } from './slots/slot-memory.ts';
import { SlotTable } from './slots/slot-table.ts';
import type { Stats } from './stats.ts';
import { Timeouts, tickMsFor } from './timeouts.ts';
import { Trace } from './trace.ts';
import { Work } from './work/work.ts';
import { FinisherPool } from './workers/finisher-pool.ts';
import { ProducerSupervisor } from './workers/producer-supervisor.ts';
import type { WorkerHandle } from './workers/worker-handle.ts';
import { WorkerPool } from './workers/worker-pool.ts';

/** How long close() waits for slots whose results nobody is owed, and then for producers to return. */
const CLOSE_GRACE_MS = 1000;
/** Unlocking the slots waits for the device, and may be put off for long. */
const UNLOCK_GRACE_MS = 200;

export class Controller {
  readonly lifecycle: Lifecycle;
  readonly pool: WorkerPool;
  devices: Device[] = [];
  readonly #options: ResolvedOptions;
  readonly #keepAlive: KeepAlive;
  #trace: Trace | undefined;
  /** What exists once the job's layout is known. */
  #parts: { memory: SlotMemory; work: Work; finishers: FinisherPool; timeouts: Timeouts } | undefined;
  /** The application's handle, held while a caller waits so that it is not collected. */
  handle: object | undefined;
  readonly #faultListeners: number[] = [];
  #stopListening: (() => void) | undefined;
  #closeResult: Promise<unknown[]> | undefined;

  constructor(options: ResolvedOptions) {
    setClock(addon().monotonicMs);
    this.#options = options;
    this.#keepAlive = new KeepAlive(tickMsFor(options), () => this.#tick());
    this.lifecycle = new Lifecycle({
      stop: (reason, failed) => this.#stop(reason, failed),
      isWatched: () => this.#keepAlive.waiters > 0 || (this.#parts?.work.mappings.size ?? 0) > 0,
    });
    this.pool = new WorkerPool(options, this.lifecycle);
  }

  /** Only after open(). */
  get work(): Work {
    return this.#parts?.work as Work;
  }

  async open(): Promise<void> {
    const { signal } = this.#options;
    signal?.throwIfAborted();
    this.#stopListening = signal && onAbort(signal, () => void this.abort(signal.reason));
    try {
      await this.#keepAlive.during(this.#start());
    } catch (error) {
      this.lifecycle.fail(error);
      await this.lifecycle.closed;
    }
  }

  /** Throws unless the pipeline can take more work. */
  accept(handle: object): Work {
    this.lifecycle.checkOpen();
    this.handle = handle;
    this.#keepAlive.waiting(0);
    return this.work;
  }

  async call(worker: WorkerHandle, path: string[], args: unknown[] | undefined): Promise<unknown> {
    if (this.lifecycle.isStopping) this.lifecycle.checkOpen();
    return this.#keepAlive.during(worker.call(path, args));
  }

  stats(): Stats {
    const { views, counters } = this.work.table;
    const { consumers, slots } = views.ring;
    const { copyStreams, graphs } = this.#options.workers;
    const { producer, finisher } = this.pool.workers;
    return counters.report(
      views.legs,
      { producers: producer.length, finishers: finisher.length, consumers, slots, copyStreams, graphs },
      now(),
    );
  }

  close(): Promise<unknown[]> {
    // Set before any of the application's own code can run, which may call close() too.
    if (this.#closeResult) return this.#closeResult;
    const result = deferred<unknown[]>();
    this.#closeResult = result.promise;
    this.#keepAlive.during(this.#close()).then(result.resolve, result.reject);
    return result.promise;
  }

  /** Closes a pipeline that the application has dropped. */
  drop(): Promise<unknown> {
    return this.close().catch(() => {});
  }

  /** Lets the handle be collected, unless a caller waits for a result. */
  releaseHandle(): void {
    if (this.#keepAlive.waiters === 0) this.handle = undefined;
  }

  abort(reason: unknown): Promise<void> {
    this.lifecycle.fail(reason === undefined ? new PinringError('ABORTED', 'The pipeline was aborted.') : reason, true);
    return this.lifecycle.ended;
  }

  // Creating the device's context takes longest, so the workers load and the slots are allocated meanwhile.
  async #start(): Promise<void> {
    const { lifecycle, pool } = this;
    const options = this.#options;
    if (options.trace !== undefined) this.#trace = new Trace(options.trace);
    const found = Promise.all(options.devices.map(findDeviceLater));
    const opened = found.then((devices) => Promise.all([...new Set(devices)].map(openDevice)));
    opened.catch(lifecycle.fail);
    pool.spawn('consumer', options.devices.length);
    pool.spawn('finisher', options.finishers);
    // Without a count, only the job can tell whether it has a producer.
    if (options.producers) pool.spawn('producer', options.producers);
    const { plan, hasProducer } = await lifecycle.unlessFailed(pool.loaded.promise);
    const producers = chooseProducers(options, hasProducer);
    if (!options.producers) pool.spawn('producer', producers);

    this.devices = await lifecycle.unlessFailed(found);
    const roomBytes = Math.min(hostRoomBytes() / 2, ...this.devices.map(({ memoryBytes }) => memoryBytes));
    const memory = new SlotMemory(plan, chooseSlots(options, plan, producers, roomBytes), this.devices);
    const table = new SlotTable(
      new SlotViews(memory.memory),
      options.workers.ordered,
      lifecycle,
      this.#keepAlive,
      this.#trace,
    );
    const work = new Work(table, pool, this.#keepAlive, options);
    const finishers = new FinisherPool(table, pool, this.#trace);
    if (options.finishers > 0) table.lastStage = finishers;
    this.#parts = { memory, work, finishers, timeouts: new Timeouts(work, pool, finishers, options) };

    await lifecycle.unlessFailed(Promise.all([memory.lock(), opened]));
    for (const { number } of new Set(this.devices))
      this.#faultListeners.push(addon().onFault(number, () => this.#checkFault(number)));
    pool.start(
      { type: 'start', memory: memory.memory, settings: options.workers },
      {
        values: table,
        supervisors: { producer: new ProducerSupervisor(work, pool, lifecycle), finisher: finishers },
        spans: (consumer, spans) => {
          for (const span of spans) this.#trace?.burst(consumer, span, plan.output.slotBytes > 0);
        },
      },
    );
    await lifecycle.unlessFailed(pool.ready.promise);
  }

  async #close(): Promise<unknown[]> {
    const { lifecycle, pool, work } = this;
    if (lifecycle.isStopping) {
      await lifecycle.ended;
      lifecycle.reportFailure();
      return [];
    }
    try {
      lifecycle.moveTo('draining');
      await this.#drain();
      lifecycle.moveTo('finishing');
      work.table.views.ring.end(Status.closing);
      await lifecycle.unlessFailed(pool.finish(CLOSE_GRACE_MS));
      lifecycle.moveTo('stopping');
      return pool.workers.consumer.map(({ value }) => value);
    } catch (error) {
      lifecycle.fail(error);
      throw error;
    } finally {
      await lifecycle.ended;
    }
  }

  async #drain(): Promise<void> {
    const { work, pool } = this;
    const { table, requests } = work;
    const refusal = (): PinringError =>
      new PinringError('CLOSED', 'The pipeline was closed before this could be finished.');
    work.stopFeeding(refusal);
    for (const request of requests.live.toArray()) request.hurry();
    if (work.readsSource) {
      work.leaveSource();
      table.withdraw();
      pool.signalClose('producer');
    }
    const drained = deferred<void>();
    table.waiters.add({
      advance() {
        if (table.out + requests.queued === 0) drained.resolve();
      },
    });
    queueMicrotask(table.advance);
    while (!(await within(this.lifecycle.unlessFailed(drained.promise), CLOSE_GRACE_MS))) {
      // What is still being filled, and is owed to nobody, may never end: an unpublished claim, or a silent source.
      requests.refuse(({ isOwed, needsProducer }) => !isOwed && !needsProducer && { reason: refusal() });
      for (const [record, owner] of table.withProducers())
        if (!record.recipient?.isOwed) table.revoke(record, owner, undefined, pool.living.get(owner));
      this.#parts?.finishers.dropUnwanted();
      // Producers that are stuck in such a slot would never claim the later offers, so those are taken back.
      if (!table.hasUnclaimedTask) table.withdraw();
    }
  }

  async #stop(reason: unknown, failed: boolean): Promise<void> {
    this.#stopListening?.();
    for (const id of this.#faultListeners) addon().offFault(id);
    const { memory, work } = this.#parts ?? {};
    // If the application still has a lease or a claim, the slots' pages must keep their contents.
    const inUse = work?.table.isInApplicationsHands;
    if (failed) for (const mapping of work?.mappings ?? []) mapping.fail(reason);
    work?.requests.refuse(() => ({ reason }));
    work?.table.views.ring.end(failed ? Status.aborted : Status.closing);
    await this.#keepAlive.during(this.pool.stopAll(reason, failed));
    this.#trace?.close();
    work?.table.discardTaskMemory();
    if (memory) await within(memory.release(!inUse), UNLOCK_GRACE_MS);
    this.handle = undefined;
  }

  #checkFault(device: number): void {
    try {
      addon().checkFault(device);
    } catch (error) {
      this.lifecycle.fail(error);
    }
  }

  /** Returns whether there is still something to watch. */
  #tick(): boolean {
    if (this.lifecycle.isStopping || this.lifecycle.state === 'opening' || !this.#parts) return false;
    const { work, timeouts } = this.#parts;
    const { waiters } = this.#keepAlive;
    try {
      work.table.collect();
      timeouts.check(waiters > 0);
      // A batch that is held back goes once those before it have been slow for long enough.
      work.table.advance();
    } catch (error) {
      this.lifecycle.fail(error);
    }
    this.releaseHandle();
    return work.table.out + work.requests.live.size + waiters > 0;
  }
}
