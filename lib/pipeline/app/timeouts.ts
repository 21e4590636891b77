// Enforces taskTimeoutMs and leaseTimeoutMs, at each tick of the pipeline's timer. For the application's thread.
import { now } from '../../clock.ts';
import { PinringError } from '../../errors.ts';
import { RingWord, SlotNumber } from '../../ring/layout.ts';
import { APPLICATION, NONE } from '../../ring/ring.ts';
import type { ResolvedOptions } from './options.ts';
import type { SlotRecord } from './slots/slot-record.ts';
import type { SlotTable } from './slots/slot-table.ts';
import type { Work } from './work/work.ts';
import type { FinisherPool } from './workers/finisher-pool.ts';
import type { WorkerHandle } from './workers/worker-handle.ts';
import type { WorkerPool } from './workers/worker-pool.ts';

export function tickMsFor({ workers }: ResolvedOptions): number {
  return Math.max(5, Math.min(50, workers.taskTimeoutMs / 4));
}

/** Measures how long conditions have lasted. A condition is any key, and ends at the first tick that does not ask for it. */
class Stopwatch {
  readonly #tickMs: number;
  #tickedAt = now();
  #stepMs = 0;
  #before = new Map<unknown, number>();
  #current = new Map<unknown, number>();

  constructor(tickMs: number) {
    this.#tickMs = tickMs;
  }

  // A long gap is a paused process or a blocked event loop, in which no task could be expected to go on.
  tick(): void {
    const gapMs = now() - this.#tickedAt;
    this.#tickedAt += gapMs;
    this.#stepMs = gapMs > 2 * this.#tickMs ? this.#tickMs : gapMs;
    this.#before = this.#current;
    this.#current = new Map();
  }

  elapsedMs(condition: unknown): number {
    const before = this.#before.get(condition);
    const ms = before === undefined ? 0 : before + this.#stepMs;
    this.#current.set(condition, ms);
    return ms;
  }
}

/**
 * The slots that the next chunk could have, if none of them can come free by itself: each is leased, quarantined,
 * claimed by an owner that `isWaiting`, or in order behind such a claim.
 */
export function heldUp(table: SlotTable, isWaiting: (owner: number) => boolean): readonly SlotRecord[] | undefined {
  if (table.hasRoom) return undefined;
  const { consumers, slots } = table.views.ring;
  const first = (table.nextIndex % consumers) * slots;
  const records = table.ordered ? table.records.slice(first, first + slots) : table.records;
  const claimed = new Set(records.filter((it) => table.ownerOf(it) !== NONE && isWaiting(table.ownerOf(it))));
  const firstClaimed = Math.min(...Array.from(claimed, ({ index }) => index));
  const isHeld = (record: SlotRecord): boolean =>
    record.state !== 'zeroing' &&
    (record.state !== 'out' || claimed.has(record) || (table.ordered && record.index > firstClaimed));
  return records.every(isHeld) ? records : undefined;
}

export class Timeouts {
  readonly #work: Work;
  readonly #pool: WorkerPool;
  readonly #finishers: FinisherPool;
  readonly #taskMs: number;
  readonly #leaseMs: number;
  readonly #hasOwnLeaseMs: boolean;
  readonly #watch: Stopwatch;

  constructor(work: Work, pool: WorkerPool, finishers: FinisherPool, options: ResolvedOptions) {
    this.#work = work;
    this.#pool = pool;
    this.#finishers = finishers;
    this.#taskMs = options.workers.taskTimeoutMs;
    this.#leaseMs = options.leaseTimeoutMs;
    this.#hasOwnLeaseMs = options.hasOwnLeaseTimeout;
    this.#watch = new Stopwatch(tickMsFor(options));
  }

  check(isAwaited: boolean): void {
    this.#watch.tick();
    if (this.#taskMs < Infinity) {
      if (!this.#checkSlowTasks()) this.#checkUnclaimedTasks();
      this.#endRetired();
      this.#checkFinishers();
    }
    if (this.#leaseMs < Infinity && isAwaited) this.#checkHeldSlots();
  }

  /** Fails the chunks that producers have held for too long. Returns whether any task is being worked on. */
  #checkSlowTasks(): boolean {
    const { table } = this.#work;
    const { headers } = table.views;
    const filling = table.withProducers();
    for (const [record, owner] of filling) {
      const worker = this.#pool.living.get(owner);
      if (!worker || worker.state === 'failed' || headers.number(record.slot, SlotNumber.claimedAt) === 0) continue;
      // A source may be quiet for as long as it likes, provided that its thread is not stuck.
      const heartbeat = record.hasTask ? 0 : worker.status.heartbeat;
      if (this.#watch.elapsedMs(`chunk ${record.index} ${heartbeat}`) <= this.#taskMs) continue;
      const error = record.failure('TIMEOUT', `took ${worker.name} more than ${this.#taskMs} ms (taskTimeoutMs).`);
      if (table.revoke(record, owner, error, worker)) this.#pool.retire(worker, error, true);
    }
    return filling.some(([record]) => record.hasTask);
  }

  /** Fails the oldest task and replaces the producers, if none of them comes for it. */
  #checkUnclaimedTasks(): void {
    const { table } = this.#work;
    if (!table.hasUnclaimedTask) return;
    const producers = this.#pool.workers.producer.filter(({ isActive }) => isActive);
    // A producer that is still loading gets extra time: twice what the first ones took, since the machine is now busy.
    const loadMs = producers.some(({ state }) => state === 'starting') ? 2 * this.#pool.loadMs : 0;
    const condition = `offer ${table.views.ring.read(RingWord.head)} ${producers.map((it) => it.init.owner + it.state)}`;
    if (this.#watch.elapsedMs(condition) <= this.#taskMs + loadMs) return;
    const what = `was not begun: no producer has asked for a slot for ${this.#taskMs} ms (taskTimeoutMs).`;
    let error: PinringError | undefined;
    table.withdraw((record) => {
      if (record.recipient?.isOwed) error = record.failure('TIMEOUT', what);
      return error;
    }, 1);
    if (error) for (const worker of producers) this.#pool.retire(worker, error, false);
  }

  /** Fails the chunk of a finisher that is slow, or the oldest if no finisher has loaded, and replaces those finishers. */
  #checkFinishers(): void {
    const finishers = this.#finishers;
    const limit = `${this.#taskMs} ms (taskTimeoutMs).`;
    for (const [worker, record] of [...finishers.busy]) {
      if (this.#watch.elapsedMs(`finish ${record.index} ${worker.init.owner}`) <= this.#taskMs) continue;
      const error = record.failure('TIMEOUT', `took ${worker.name} more than ${limit}`);
      finishers.takeBack(worker, error);
      this.#pool.onFailure(worker, error);
    }
    const { next } = finishers;
    if (!next || finishers.busy.size > 0) return;
    if (this.#watch.elapsedMs(`finish ${next.index}`) <= this.#taskMs + 2 * this.#pool.loadMs) return;
    const error = next.failure('TIMEOUT', `found no finisher ready for ${limit}`);
    finishers.failNext(error);
    for (const worker of [...this.#pool.workers.finisher]) this.#pool.onFailure(worker, error);
  }

  #endRetired(): void {
    const retired = [...this.#pool.living.values()].filter(
      (it) => it.state === 'retired' && it.status.hasStoppedClaiming,
    );
    if (retired.length === 0) return;
    // The slots are read after the workers' state, since a worker that has not stopped claiming may take one more.
    const busy = new Set(this.#work.table.withProducers().map(([, owner]) => owner));
    for (const worker of retired) if (!busy.has(worker.init.owner)) this.#pool.onFailure(worker, worker.failure);
  }

  /** Refuses the calls that have waited too long for a slot that only a waiting party could free. */
  #checkHeldSlots(): void {
    const { table, requests } = this.#work;
    const stall = `stall ${table.nextIndex}`;
    // A producer that waits in claim() may yet publish its other slots, when some I/O ends. So unless the user has set
    // leaseTimeoutMs, it counts as stuck only if its event loop has nothing left to do.
    const stuckProducer = (owner: number): WorkerHandle | undefined => {
      const worker = this.#pool.living.get(owner);
      const isWaiting = worker?.state === 'running' && worker.status.waitsInClaim;
      return isWaiting && (this.#hasOwnLeaseMs || worker.hasGoneIdle(stall)) ? worker : undefined;
    };
    const held = heldUp(table, (owner) => owner === APPLICATION || stuckProducer(owner) !== undefined);
    if (!held) return;
    const isOverdue = (wait: unknown): boolean => this.#watch.elapsedMs(wait) >= this.#leaseMs;
    const isLongStall = isOverdue(stall);
    const reason = this.#explainStall(held);
    const claims = table.withProducers().flatMap(([record, owner]) => {
      const worker = stuckProducer(owner);
      return worker ? [{ record, worker }] : [];
    });
    if (claims.length === 0) {
      requests.refuse(
        (request) => !request.record && request.isAwaited && isOverdue(request) && isLongStall && { reason },
      );
    } else if (isLongStall) {
      // Ending these producers frees their slots, and the calls behind them go on.
      const revoked = claims.filter(({ record, worker }) => {
        const what = `was held by ${worker.name}, which waits in claim(). ${reason.message}`;
        return table.revoke(record, worker.init.owner, record.failure('WOULD_DEADLOCK', what), worker);
      });
      for (const { worker } of revoked) this.#pool.onFailure(worker, reason);
    }
  }

  #explainStall(held: readonly SlotRecord[]): PinringError {
    return new PinringError(
      'WOULD_DEADLOCK',
      held.every(({ state }) => state === 'quarantined')
        ? `All ${held.length} slots are held by threads that were stopped but have not let go. Open a new pipeline.`
        : `Leases and unpublished claims have held all ${held.length} slots for ${this.#leaseMs} ms. ` +
            'Release one before asking for more, or raise slots or leaseTimeoutMs.',
    );
  }
}
