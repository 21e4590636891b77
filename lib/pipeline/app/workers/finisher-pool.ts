// Hands the chunks that the device is done with to the finishers, one each at a time. For the application's thread.
// To the ring such a slot is done, and so the application's: it lends the slot, as it does for a lease.
import { hasCode, messageOf, type PinringError } from '../../../errors.ts';
import { Queue } from '../../../queue.ts';
import { unpackError } from '../../shared/errors.ts';
import type { Finished } from '../../shared/messages.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import type { LastStage, SlotTable } from '../slots/slot-table.ts';
import type { Trace } from '../trace.ts';
import type { WorkerHandle } from './worker-handle.ts';
import type { Supervisor, WorkerPool } from './worker-pool.ts';

export class FinisherPool implements LastStage, Supervisor {
  /** The chunk that each busy finisher has. */
  readonly busy = new Map<WorkerHandle, SlotRecord>();
  readonly #table: SlotTable;
  readonly #pool: WorkerPool;
  readonly #trace: Trace | undefined;
  readonly #waiting = new Queue<SlotRecord>();
  /** Why the last finisher failed. */
  #cause: unknown;

  constructor(table: SlotTable, pool: WorkerPool, trace: Trace | undefined) {
    this.#table = table;
    this.#pool = pool;
    this.#trace = trace;
  }

  /** The oldest chunk that waits for a finisher. */
  get next(): SlotRecord | undefined {
    return this.#waiting.peek();
  }

  get backlog(): number {
    return this.#waiting.length;
  }

  add(record: SlotRecord): void {
    this.#waiting.push(record);
    this.#assign();
  }

  answered(worker: WorkerHandle, { value, error, start, end }: Finished): void {
    const record = this.busy.get(worker);
    if (!record) return;
    this.busy.delete(worker);
    worker.tookTask = true;
    this.#table.counters.countFinish(end - start);
    this.#trace?.finish(worker.init.index, record.index, start, end);
    this.#table.together(() => {
      this.#assign();
      if (value) return this.#table.finish(record, { value });
      const cause = error && unpackError(error);
      const what = `failed in ${worker.name}: ${messageOf(cause)}`;
      this.#table.finish(record, record.failure('FINISHER_FAILED', what, cause));
    });
  }

  failed(worker: WorkerHandle, cause: unknown): boolean {
    const what = `was lost when ${worker.name} failed: ${messageOf(cause)}`;
    const wasBegun = this.takeBack(worker, this.busy.get(worker)?.failure('FINISHER_FAILED', what, cause));
    if (!wasBegun && !hasCode(cause, 'TIMEOUT')) process.emitWarning(`pinring: ${messageOf(worker.failure)}`);
    return wasBegun;
  }

  /**
   * Takes the finisher's chunk away. If it had begun, the chunk ends with `error`, and the slot stays out of use until
   * the thread has exited. If not, another finisher gets the chunk. Returns which.
   */
  takeBack(worker: WorkerHandle, error: PinringError | undefined): boolean {
    const record = this.busy.get(worker);
    if (!record) return false;
    this.busy.delete(worker);
    const wasBegun = !worker.status.takeHanded();
    worker.tookTask ||= wasBegun;
    if (wasBegun) this.#table.finish(record, error, worker);
    else this.#waiting.unshift(record);
    return wasBegun;
  }

  /** Ends the oldest chunk that waits. */
  failNext(error: PinringError | undefined): void {
    this.#table.finish(this.#waiting.shift() as SlotRecord, error);
  }

  /** For close(): stops the finishers whose results nobody wants, since they may never end. */
  dropUnwanted(): void {
    for (const [worker, record] of [...this.busy]) {
      if (record.recipient) continue;
      this.takeBack(worker, undefined);
      this.#pool.onFailure(worker, new Error(`close() stopped it, since nobody waits for chunk ${record.index}.`));
    }
    this.#assign();
  }

  exited(worker: WorkerHandle): void {
    this.#table.endQuarantine(worker);
  }

  mayReplace(): boolean {
    return true;
  }

  changed(cause: unknown): void {
    this.#cause = cause;
    this.#assign();
  }

  #assign(): void {
    const workers = this.#pool.workers.finisher;
    for (let record = this.next; record; record = this.next) {
      // The first that is idle, so that a light load stays with few threads, whose code is compiled.
      const worker = workers.find((it) => it.state === 'running' && !this.busy.has(it));
      if (!record.recipient) {
        this.failNext(undefined);
      } else if (worker) {
        this.#waiting.shift();
        this.busy.set(worker, record);
        worker.status.hand();
        worker.post({
          type: 'finish',
          slot: record.slot,
          task: record.sentTask ?? (record.task as number | undefined),
        });
      } else if (workers.some(({ isActive }) => isActive)) {
        return;
      } else {
        const what = `has no finisher left. The last failure was: ${messageOf(this.#cause)}`;
        this.failNext(record.failure('FINISHER_FAILED', what, this.#cause));
      }
    }
  }
}
