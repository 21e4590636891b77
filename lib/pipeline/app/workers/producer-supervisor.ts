// What a producer's failure or return does to the work. For the application's thread.
import { hasCode, messageOf, type PinringError } from '../../../errors.ts';
import type { Lifecycle } from '../lifecycle.ts';
import type { Work } from '../work/work.ts';
import type { WorkerHandle } from './worker-handle.ts';
import type { Supervisor, WorkerPool } from './worker-pool.ts';

export class ProducerSupervisor implements Supervisor {
  readonly #work: Work;
  readonly #pool: WorkerPool;
  readonly #lifecycle: Lifecycle;

  constructor(work: Work, pool: WorkerPool, lifecycle: Lifecycle) {
    this.#work = work;
    this.#pool = pool;
    this.#lifecycle = lifecycle;
  }

  failed(worker: WorkerHandle, cause: unknown): boolean {
    const { table } = this.#work;
    this.#revokeAll(worker, cause);
    const lost = table.records.filter(({ staleWriter }) => staleWriter === worker);
    // An unclaimed task's timeout has failed that task already.
    const isTold =
      lost.some((it) => it.recipient && it.error) || (hasCode(cause, 'TIMEOUT') && cause.index !== undefined);
    const isClosing = this.#lifecycle.state !== 'open' && hasCode(cause, 'CLOSED');
    if (!isTold && !isClosing) this.#work.report(worker.failure as PinringError);
    return lost.length > 0;
  }

  // Until its exit, a thread that is being ended may claim more.
  exited(worker: WorkerHandle): void {
    this.#revokeAll(worker, (worker.failure as Error).cause);
    this.#work.table.endQuarantine(worker);
  }

  mayReplace(): boolean {
    return !this.#work.readsSource;
  }

  changed(cause: unknown): void {
    const isGone = !this.#pool.workers.producer.some(({ isActive }) => isActive);
    if (isGone && this.#lifecycle.state !== 'finishing') this.#work.loseProducers(cause);
    this.#work.table.advance();
  }

  #revokeAll(worker: WorkerHandle, cause: unknown): void {
    const { table } = this.#work;
    for (const [record, owner] of table.withProducers()) {
      if (owner !== worker.init.owner) continue;
      const what = `was lost when ${worker.name} failed: ${messageOf(cause)}`;
      table.revoke(record, owner, record.failure('PRODUCER_FAILED', what, cause), worker);
    }
  }
}
