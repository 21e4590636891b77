import type { DeviceId } from '../device/devices.ts';
import { remote } from './calls.ts';
import { Engine } from './engine.ts';
import type { Job } from './job.ts';
import type { Member } from './member.ts';
import { checkSettings } from './settings.ts';
import type { Stats } from './stats.ts';
import type { Pipeline, PipelineOptions, RunOptions, SubmitOptions } from './types.ts';

// Its workers keep an engine alive, so one that the application has dropped is closed through this.
const collected = new FinalizationRegistry<Engine>((engine) => void engine.close().catch(() => {}));

/** What the application holds. While there is work, the engine holds it too. */
class Handle {
  readonly closed: Promise<void>;
  readonly producers: readonly object[];
  readonly consumers: readonly object[];
  readonly devices: readonly DeviceId[];
  readonly slots: number;
  readonly #engine: Engine;

  constructor(engine: Engine) {
    // Looked up at each call, since a new worker may have taken a dead one's place.
    const remotes = (members: Member[]): object[] =>
      members.map((_, i) => remote((path, args) => this.#engine.call(members[i], path, args)));
    this.#engine = engine;
    this.closed = engine.closed.promise;
    this.producers = Object.freeze(remotes(engine.crew.producers));
    this.consumers = Object.freeze(remotes(engine.crew.consumers));
    this.devices = Object.freeze(engine.devices.map(({ id }) => id));
    this.slots = engine.desk.board.ring.slots;
    collected.register(this, engine);
  }

  run(tasks?: unknown, options?: RunOptions): unknown {
    return this.#engine.run(tasks, options, this);
  }

  submit(task: unknown, options?: SubmitOptions): Promise<unknown> {
    try {
      return this.#engine.submit(task, options, this);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  claim(options?: SubmitOptions): Promise<unknown> {
    try {
      this.#engine.accept('claim()', false, this);
      return this.#engine.requests.add('claim()', undefined, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  tryClaim(options?: SubmitOptions): unknown {
    this.#engine.accept('tryClaim()', false, this);
    return this.#engine.requests.tryClaim(options);
  }

  stats(): Stats {
    return this.#engine.stats();
  }

  close(): Promise<unknown[]> {
    return this.#engine.close();
  }

  abort(reason?: unknown): Promise<void> {
    return this.#engine.abort(reason);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}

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
  const engine = new Engine(checkSettings(job, options));
  await engine.open();
  return new Handle(engine);
}
