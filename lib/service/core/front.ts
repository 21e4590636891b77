// What callers meet: admission, and the switch from one loaded model to the next. core/types.ts has the overview.
import { checkChoice, checkOptions, checkSignal } from '../../check.ts';
import { PinringError } from '../../errors.ts';
import { bytesIn, Call } from './call.ts';
import { CallMemory } from './call-memory.ts';
import type { Dispatcher } from './dispatcher.ts';
import { Mapping, type MapTarget, type Place } from './mapping.ts';
import { type CallOptions, checkFrontOptions, type FrontOptions, type ServiceMapOptions } from './options.ts';
import { Counters, type ServiceStats } from './stats.ts';
import { type Shared, Supervisor } from './supervisor.ts';
import type { Recipe } from './types.ts';

/** Whether a service answers. While it is `'restarting'`, calls wait. */
export type ServiceState = 'ready' | 'restarting' | 'failed' | 'closed';

type MakeRecipe<Info> = (current: Recipe<Info>, signal: AbortSignal) => Recipe<Info> | Promise<Recipe<Info>>;

const CALL_KEYS = ['signal', 'priority'];
const PRIORITIES = ['normal', 'low'] as const;
const NEVER_MS = 2 ** 30;

const closedError = (): PinringError => new PinringError('CLOSED', 'The service has been closed.');

class Resources<Info> implements Shared {
  readonly options: Required<FrontOptions>;
  readonly counters = new Counters();
  readonly memory = new CallMemory();
  /** The model that new calls go to. */
  current: Supervisor<Info> | undefined;
  readonly #keepAlive = setInterval(() => {}, NEVER_MS).unref();
  #holds = 0;

  constructor(options: Required<FrontOptions>) {
    this.options = options;
  }

  hold(change: number): void {
    this.#holds += change;
    if (this.#holds > 0) this.#keepAlive.ref();
    else this.#keepAlive.unref();
  }

  async during<T>(work: Promise<T>): Promise<T> {
    this.hold(1);
    try {
      return await work;
    } finally {
      this.hold(-1);
    }
  }

  async close(): Promise<void> {
    await this.current?.close();
    clearInterval(this.#keepAlive);
    this.memory.close();
  }
}

const dropped = new FinalizationRegistry<Resources<unknown>>((resources) => void resources.close());

export class Front<Info = unknown> implements MapTarget {
  readonly pulling = new Set<(reason: unknown) => void>();
  readonly #resources: Resources<Info>;
  /** Reloads take turns, and closing waits for them. */
  #reloaded: Promise<unknown> = Promise.resolve();
  readonly #closing = new AbortController();
  #closed: Promise<void> | undefined;

  constructor(resources: Resources<Info>) {
    this.#resources = resources;
    dropped.register(this, resources, this);
  }

  get #current(): Supervisor<Info> {
    return this.#resources.current as Supervisor<Info>;
  }

  /** That of the engine that new calls go to. */
  get info(): Info {
    return this.#current.info;
  }

  get state(): ServiceState {
    return this.#closed ? 'closed' : this.#current.state;
  }

  stats(): ServiceStats {
    return this.#resources.counters.report(this.#current.engine?.pid);
  }

  run<Answer>(input: unknown, options?: CallOptions): Promise<Answer> {
    return new Promise((resolve, reject) => {
      let isLow = false;
      let signal: AbortSignal | undefined;
      if (options !== undefined) {
        const { priority = 'normal' } = checkOptions('a call', options, CALL_KEYS);
        isLow = checkChoice('priority', priority, PRIORITIES) === 'low';
        signal = checkSignal(options.signal);
        signal?.throwIfAborted();
      }
      const dispatcher = this.#accepting();
      const admitted = dispatcher.policy.admit(input);
      this.#checkRoom(dispatcher, bytesIn(admitted), isLow);
      new Call(dispatcher, this.#resources.counters, { resolve, reject }).start(admitted, isLow, true, signal);
    });
  }

  map<Answer>(
    inputs: Iterable<unknown> | AsyncIterable<unknown>,
    options?: ServiceMapOptions,
  ): AsyncIterableIterator<Answer> {
    return new Mapping<Answer>(this, inputs, options);
  }

  mapAhead(): number {
    return this.#accepting().policy.mapAhead;
  }

  startMapped(input: unknown, place: Place): void {
    const { dispatcher } = this.#current;
    const admitted = dispatcher.policy.admit(input);
    place.bytes = bytesIn(admitted);
    if ('parts' in admitted) place.items = admitted.parts.length || 1;
    place.call = new Call(dispatcher, this.#resources.counters, place);
    place.call.start(admitted, true, false);
  }

  /**
   * Opens another engine, and gives it the calls that come from then on. The old one answers those that it has.
   * `makeRecipe` is called when this reload's turn comes, with the recipe then in use, and a signal that closing aborts.
   */
  reload(makeRecipe: MakeRecipe<Info>): Promise<void> {
    const { signal } = this.#closing;
    const reloaded = this.#reloaded.then(async () => {
      signal.throwIfAborted();
      const opened = await Supervisor.open(await makeRecipe(this.#current.recipe, signal), this.#resources);
      const old = this.#current;
      this.#resources.current = opened;
      await old.close();
    });
    this.#reloaded = reloaded.catch(() => {});
    return this.#resources.during(reloaded);
  }

  close(): Promise<void> {
    const resources = this.#resources;
    dropped.unregister(this);
    this.#closed ??= resources.during(this.#reloaded.then(() => resources.close()));
    this.#closing.abort(closedError());
    for (const interrupt of this.pulling) interrupt(closedError());
    return this.#closed;
  }

  #accepting(): Dispatcher {
    if (this.#closed) throw closedError();
    if (this.#current.state === 'failed') throw this.#current.failure;
    return this.#current.dispatcher;
  }

  #mayWait(bytes: number): boolean {
    const { counters, options } = this.#resources;
    return counters.limitedCalls < options.maxQueued && counters.limitedBytes + bytes <= options.maxQueuedBytes;
  }

  #checkRoom(dispatcher: Dispatcher, bytes: number, isLow: boolean): void {
    if (this.#mayWait(bytes)) return;
    // Calls that only wait for the end of this tick do not count.
    dispatcher.dispatch();
    if (this.#mayWait(bytes) || dispatcher.hasRoom(isLow)) return;
    const { counters, options } = this.#resources;
    counters.refused++;
    const why =
      counters.limitedCalls < options.maxQueued
        ? `${counters.limitedBytes} bytes already wait, and this call has ${bytes}. Try again later, or raise maxQueuedBytes.`
        : `${counters.limitedCalls} calls already wait. Try again later, or raise maxQueued.`;
    throw new PinringError('QUEUE_FULL', why);
  }
}

/** Resolves when the engine is open. Of `options`, it reads and checks only those that every service has. */
export async function openFront<Info>(recipe: Recipe<Info>, options: FrontOptions): Promise<Front<Info>> {
  const resources = new Resources<Info>(checkFrontOptions(options));
  try {
    resources.current = await resources.during(Supervisor.open(recipe, resources));
    return new Front(resources);
  } catch (error) {
    await resources.close();
    throw error;
  }
}
