// The life of a job in one worker: load it, run its function, answer calls, and tell the application how that went.
import { show } from '../../check.ts';
import { deferred } from '../../clock.ts';
import { messageOf, PinringError } from '../../errors.ts';
import { packError } from '../shared/errors.ts';
import { planLayout } from '../shared/field-layout.ts';
import type { HostPort, JobModule, Loop, LoopType, Role, Stage, ToWorker } from '../shared/messages.ts';

const RESERVED = ['layout', 'producer', 'consumer'];

function checkExports(job: JobModule, role: Role): void {
  if (role === 'finisher' && typeof job.finisher !== 'function') {
    throw new TypeError(
      `With finishers, a job must export a function finisher(result), and this one's is ${show(job.finisher)}.`,
    );
  }
  if (typeof job.consumer !== 'function') {
    const remedy = job.layout ? '' : " If a bundler dropped its exports, see pinring's docs/toolchains.md.";
    throw new TypeError(
      `A job must export a function consumer(chunks), and this one's is ${show(job.consumer)}.${remedy}`,
    );
  }
  if (job.producer !== undefined && typeof job.producer !== 'function') {
    throw new TypeError(`A job's producer must be a function, not ${show(job.producer)}.`);
  }
}

function useExport(job: JobModule, path: string[], args: unknown[] | undefined): unknown {
  if (!Object.hasOwn(job, path[0]) || RESERVED.includes(path[0]))
    throw new TypeError(`The job has no other export '${path[0]}'.`);
  let parent: unknown;
  let value: unknown = job;
  for (const key of path) [parent, value] = [value, (value as Record<string, unknown>)[key]];
  if (args && typeof value !== 'function') throw new TypeError(`The job's ${path.join('.')} is not a function.`);
  return args ? Reflect.apply(value as () => unknown, parent, args) : value;
}

export class Session {
  readonly #host: HostPort;
  readonly #started = deferred<Extract<ToWorker, { type: 'start' }>>();
  readonly #loaded = deferred<JobModule>();
  readonly #stop = new AbortController();
  #stage: Stage = 'import';
  #loop: Loop | undefined;
  #failed = false;

  constructor(host: HostPort) {
    this.#host = host;
  }

  receive(message: ToWorker): void {
    if (message.type === 'start') this.#started.resolve(message);
    else if (message.type === 'call') void this.#answer(message);
    else if (message.type === 'finish') this.#loop?.receive?.(message);
    else if (message.type === 'stop')
      this.#stop.abort(new PinringError(message.aborted ? 'ABORTED' : 'CLOSED', 'The pipeline has ended.'));
  }

  /** Ends the loop, for a session that no thread's end will stop. */
  halt(): void {
    this.#failed = true;
    this.#loop?.halt();
  }

  readonly fail = (error: unknown): void => {
    if (this.#failed) return;
    this.halt();
    this.#host.post({ type: 'failed', error: packError(error), stage: this.#stage });
  };

  async run(load: () => Promise<JobModule>, Type: LoopType): Promise<void> {
    try {
      const value = await this.#runJob(await load(), Type);
      if (!this.#failed) this.#postValue({ type: 'returned', value });
    } catch (error) {
      this.fail(error);
    }
  }

  async #runJob(job: JobModule, Type: LoopType): Promise<unknown> {
    const host = this.#host;
    const { role, params, index, count, describesJob } = host.init;
    this.#stage = 'setup';
    checkExports(job, role);
    this.#loaded.resolve(job);
    if (describesJob) {
      const plan = planLayout(typeof job.layout === 'function' ? await job.layout(params) : job.layout);
      host.post({ type: 'loaded', plan, hasProducer: job.producer !== undefined });
    }
    const { memory, settings } = await this.#started.promise;
    if (this.#failed) return undefined;
    const loop = new Type({ host, memory, settings, signal: this.#stop.signal, fail: this.fail });
    this.#loop = loop;
    this.#stage = 'job';
    const info = { index, count, signal: this.#stop.signal };
    let value: unknown;
    try {
      value = await loop.run((first) => (job[role] as (...args: unknown[]) => unknown)(first, params, info));
    } catch (error) {
      if (!loop.isNormalEnd?.(error)) throw error;
    }
    return loop.finish(value);
  }

  async #answer({ id, path, args }: Extract<ToWorker, { type: 'call' }>): Promise<void> {
    try {
      this.#postValue({ type: 'answer', id, value: await useExport(await this.#loaded.promise, path, args) });
    } catch (error) {
      this.#host.post({ type: 'answer', id, error: packError(error) });
    }
  }

  #postValue(message: Parameters<HostPort['post']>[0]): void {
    try {
      this.#host.post(message);
    } catch (cause) {
      throw new TypeError(`Its return value cannot be cloned: ${messageOf(cause)}`, { cause });
    }
  }
}
