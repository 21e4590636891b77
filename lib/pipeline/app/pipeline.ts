import type { DeviceId } from '../../device/devices.ts';
import { hasCode } from '../../errors.ts';
import type { Job } from '../job-types.ts';
import type {
  BatcherOptions,
  FinisherOptions,
  MapOptions,
  Pipeline,
  PipelineOptions,
  RunOptions,
  SubmitOptions,
} from '../pipeline-types.ts';
import { Controller } from './controller.ts';
import { closeWhenDropped, endWhenDropped, freeDropped } from './dropped.ts';
import { checkSettings } from './options.ts';
import type { Stats } from './stats.ts';
import type { Mapping } from './work/mapping.ts';
import { RequestBatcher } from './work/request-batcher.ts';
import type { Work } from './work/work.ts';
import { remote } from './workers/remote.ts';
import type { WorkerHandle } from './workers/worker-handle.ts';

/** What the application holds. While there is work, the controller holds it too. */
class Handle {
  readonly closed: Promise<void>;
  readonly producers: readonly object[];
  readonly consumers: readonly object[];
  readonly finishers: readonly object[];
  readonly devices: readonly DeviceId[];
  readonly slots: number;
  readonly #controller: Controller;

  constructor(controller: Controller) {
    // Looked up at each call, since a new worker may have taken a dead one's place.
    const remotes = (workers: WorkerHandle[]): object[] =>
      workers.map((_, i) => remote((path, args) => this.#controller.call(workers[i], path, args)));
    this.#controller = controller;
    this.closed = controller.lifecycle.closed;
    this.producers = Object.freeze(remotes(controller.pool.workers.producer));
    this.consumers = Object.freeze(remotes(controller.pool.workers.consumer));
    this.finishers = Object.freeze(remotes(controller.pool.workers.finisher));
    this.devices = Object.freeze(controller.devices.map(({ id }) => id));
    this.slots = controller.work.table.views.ring.slots;
    closeWhenDropped(this, controller);
  }

  run(tasks?: unknown, options?: RunOptions): unknown {
    return this.#iterate(this.#controller.accept(this).run(tasks, options));
  }

  map(tasks: unknown, options?: MapOptions): unknown {
    return this.#iterate(this.#controller.accept(this).map(tasks, options));
  }

  batcher(options: BatcherOptions<unknown>): unknown {
    const accept = (): Work => this.#controller.accept(this);
    return new RequestBatcher(accept(), accept, options).call;
  }

  submit(task: unknown, options?: SubmitOptions): Promise<unknown> {
    try {
      return this.#controller.accept(this).submit(task, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  claim(options?: SubmitOptions): Promise<unknown> {
    try {
      return this.#controller.accept(this).claim('claim()', options, this).wait();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  tryClaim(options?: SubmitOptions): unknown {
    return this.#controller.accept(this).claim('tryClaim()', options, this).tryClaim();
  }

  stats(): Stats {
    return this.#controller.stats();
  }

  close(): Promise<unknown[]> {
    return this.#controller.close();
  }

  abort(reason?: unknown): Promise<void> {
    return this.#controller.abort(reason);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  #iterate(mapping: Mapping): object {
    const iterator: object = {
      [Symbol.asyncIterator]: () => iterator,
      next: () => mapping.next(iterator),
      return: async () => mapping.end(),
    };
    endWhenDropped(iterator, mapping);
    // Whoever holds a run or a map holds the pipeline.
    return Object.defineProperty(iterator, Symbol('pipeline'), { value: this });
  }
}

/** With `finishers`, the job's `finisher` runs in that many more workers, and each result has its `value`. */
export function pipeline<J extends Job = Job>(
  job: URL | string | J,
  options: FinisherOptions<J>,
): Promise<Pipeline<J, true>>;
/**
 * Starts a job's workers, and resolves when each has asked for its first slot or chunk.
 * `job` is the module's URL or path. Given the imported module itself, it runs on this thread, for tests and debuggers.
 */
export function pipeline<J extends Job = Job>(
  job: URL | string | J,
  ...options: Record<never, never> extends PipelineOptions<J>
    ? [options?: PipelineOptions<J>]
    : [options: PipelineOptions<J>]
): Promise<Pipeline<J>>;
export async function pipeline(job: unknown, options?: PipelineOptions): Promise<unknown> {
  const settings = checkSettings(job, options);
  let controller = new Controller(settings);
  try {
    await controller.open();
  } catch (error) {
    if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
    await freeDropped(controller.devices);
    controller = new Controller(settings);
    await controller.open();
  }
  return new Handle(controller);
}
