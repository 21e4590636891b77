// The life of one loaded model: opens its engine, watches it, replaces it when it dies, and closes it.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Deferred, deferred, turn } from '../../clock.ts';
import { dropFrames, hasCode, messageOf, PinringError } from '../../errors.ts';
import { openEngineInChild } from '../process/parent.ts';
import type { CallMemory } from './call-memory.ts';
import { Dispatcher } from './dispatcher.ts';
import { openEngineHere } from './engine.ts';
import type { FrontOptions } from './options.ts';
import type { Counters } from './stats.ts';
import type { Engine, Recipe } from './types.ts';

/** The pauses before each try at a restart. A GPU may need a moment to free what the dead child held. */
const RESTART_PAUSES_MS = [0, 100, 400, 1500];

/** What all of a service's models share. */
export interface Shared {
  readonly options: Required<FrontOptions>;
  readonly counters: Counters;
  readonly memory: CallMemory;
  /** Changes the number of reasons to keep the process alive. */
  hold(change: number): void;
}

async function openEngine(recipe: Recipe, shared: Shared, earlier: unknown, signal: AbortSignal): Promise<Engine> {
  const request = { engine: recipe.engine, params: recipe.params, devices: shared.options.devices, earlier };
  return shared.options.isolate ? openEngineInChild(request, shared.memory, signal) : openEngineHere(request);
}

export class Supervisor<Info> {
  readonly info: Info;
  readonly dispatcher: Dispatcher;
  state: 'ready' | 'restarting' | 'failed' = 'ready';
  failure: unknown;
  engine: Engine | undefined;
  readonly recipe: Recipe<Info>;
  readonly #shared: Shared;
  readonly #stop = new AbortController();
  #idle: Deferred<void> | undefined;
  #watchdog: NodeJS.Timeout | undefined;
  /** Settles when every earlier engine has gone, and no restart is under way. */
  #settled: Promise<unknown> = Promise.resolve();

  static async open<Info>(recipe: Recipe<Info>, shared: Shared): Promise<Supervisor<Info>> {
    const engine = await openEngine(recipe, shared, undefined, new AbortController().signal);
    try {
      return new Supervisor(recipe, shared, engine);
    } catch (error) {
      await engine.close();
      throw error;
    }
  }

  private constructor(recipe: Recipe<Info>, shared: Shared, engine: Engine) {
    this.recipe = recipe;
    this.#shared = shared;
    this.info = engine.info as Info;
    this.dispatcher = new Dispatcher(recipe.policy(this.info, engine.lanes), shared.counters, shared.memory, {
      died: (cause) => this.#died(this.engine, cause),
      oldestChanged: (isRunning) => this.#watch(isRunning),
      busyChanged: (isBusy) => {
        shared.hold(isBusy ? 1 : -1);
        if (!isBusy) this.#idle?.resolve();
      },
    });
    this.#attach(engine);
  }

  /** Answers what it has accepted. Give it no more calls. */
  async close(): Promise<void> {
    this.#idle = deferred();
    if (this.dispatcher.isBusy) await this.#idle.promise;
    this.#stop.abort();
    this.#retire();
    await this.#settled;
  }

  #attach(engine: Engine): void {
    this.engine = engine;
    this.state = 'ready';
    engine.closed.catch((cause: unknown) => this.#died(engine, cause));
    this.dispatcher.attach(engine);
  }

  #retire(): void {
    this.#waitFor(this.engine?.close());
    this.engine = undefined;
  }

  #waitFor(promise: Promise<unknown> | undefined): void {
    this.#settled = Promise.allSettled([this.#settled, promise]).then(() => {});
  }

  // Tasks wait for each other on the device, so only the oldest one's time counts.
  #watch(isRunning: boolean): void {
    const { runTimeoutMs } = this.#shared.options;
    if (runTimeoutMs === Infinity) return;
    clearTimeout(this.#watchdog);
    this.#watchdog = undefined;
    if (!isRunning) return;
    const watchdog = setTimeout(async () => {
      // If this thread was blocked, the result may have come long ago, and not have been read.
      await sleep(1);
      await turn();
      if (watchdog !== this.#watchdog) return;
      this.#died(this.engine, new PinringError('TIMEOUT', `A run took longer than runTimeoutMs (${runTimeoutMs}).`));
    }, runTimeoutMs);
    this.#watchdog = watchdog;
  }

  #died(engine: Engine | undefined, cause: unknown): void {
    if (!engine || engine !== this.engine) return;
    this.#retire();
    if (!this.#shared.options.isolate) {
      this.#fail(cause);
      return;
    }
    this.state = 'restarting';
    this.#shared.counters.restarts++;
    const message = `This call ended the model's process each time that it ran. ${messageOf(cause)}`;
    const code = hasCode(cause, 'TIMEOUT') ? 'TIMEOUT' : 'DEVICE_FAULT';
    this.dispatcher.detach(() => new PinringError(code, message, { cause }));
    this.#waitFor(this.#restart());
  }

  async #restart(): Promise<void> {
    const { signal } = this.#stop;
    let cause: unknown;
    for (const pauseMs of RESTART_PAUSES_MS) {
      try {
        if (pauseMs > 0) await sleep(pauseMs, undefined, { signal, ref: false });
        const engine = await openEngine(this.recipe, this.#shared, this.info, signal);
        if (signal.aborted) await engine.close();
        else this.#attach(engine);
        return;
      } catch (error) {
        if (signal.aborted) return;
        cause = error;
      }
    }
    const code = cause instanceof PinringError ? cause.code : 'DEVICE_UNAVAILABLE';
    this.#fail(
      new PinringError(code, `The model's process died, and could not start again: ${messageOf(cause)}`, { cause }),
    );
  }

  #fail(failure: unknown): void {
    this.state = 'failed';
    this.failure = dropFrames(failure);
    this.dispatcher.failAll(failure);
  }
}
