// A service's map(): takes inputs a bounded way ahead of its reader, and gives their answers in order.
import { setImmediate } from 'node:timers';
import { onAbort } from '../../abort.ts';
import { checkFunction, checkOptions, checkSignal, describe } from '../../check.ts';
import { type Deferred, deferred, turn } from '../../clock.ts';
import { Queue } from '../../queue.ts';
import { openSource, type SourceIterator } from '../../source-iterator.ts';
import type { Call } from './call.ts';
import type { ServiceMapOptions } from './options.ts';
import { isTurnDue } from './pacer.ts';
import type { Sink } from './types.ts';

/** The most input that one map holds, unless a single input is larger. */
const AHEAD_BYTES = 256 << 20;
const DONE: IteratorResult<never> = Object.freeze({ done: true, value: undefined });

export interface MapTarget {
  /** How many items a map may have ahead of its reader. Throws if the service takes no more calls. */
  mapAhead(): number;
  /** Throws if the input is refused. */
  startMapped(input: unknown, place: Place): void;
  /** For each map that is taking inputs, what ends it. Its source may stay silent for ever. */
  readonly pulling: Set<(reason: unknown) => void>;
}

/** One input's place in the order. */
export class Place implements Sink {
  state: 'pending' | 'answered' | 'failed' = 'pending';
  value: unknown = undefined;
  call: Call | undefined = undefined;
  bytes = 0;
  items = 1;
  /** Whether it is the map's own failure, and not an input's. */
  isFatal = false;
  readonly #settled: (place: Place) => void;

  constructor(settled: (place: Place) => void) {
    this.#settled = settled;
  }

  resolve(answer: unknown): void {
    this.#settle('answered', answer);
  }

  reject(reason: unknown): void {
    this.#settle('failed', reason);
  }

  #settle(state: Place['state'], value: unknown): void {
    this.state = state;
    this.value = value;
    this.call = undefined;
    this.#settled(this);
  }
}

export class Mapping<Answer> implements AsyncIterableIterator<Answer> {
  readonly #target: MapTarget;
  readonly #source: SourceIterator<unknown>;
  readonly #onError: ServiceMapOptions['onError'];
  readonly #places = new Queue<Place>();
  readonly #stopListening: (() => void) | undefined;
  #items = 0;
  #bytes = 0;
  #index = 0;
  #hasMore = true;
  #isPulling = false;
  #changed: Deferred<void> | undefined;
  /** The latest next() that had to wait, until it is over. */
  #slowStep: Promise<unknown> | undefined;

  constructor(target: MapTarget, inputs: Iterable<unknown> | AsyncIterable<unknown>, options?: ServiceMapOptions) {
    const { signal, onError } = checkOptions('map()', options, ['signal', 'onError']);
    if (onError !== undefined) checkFunction('onError', onError);
    const isIterable =
      typeof inputs === 'object' && inputs && (Symbol.iterator in inputs || Symbol.asyncIterator in inputs);
    if (!isIterable)
      throw new TypeError(`map() takes an iterable or async iterable of inputs, not ${describe(inputs)}.`);
    checkSignal(signal);
    target.mapAhead();
    this.#target = target;
    this.#onError = onError;
    this.#source = openSource(inputs);
    const abort = (): void => {
      this.#drop().catch(() => {}); // the signal's reason is the error to report
      this.#failAtEnd(signal?.reason);
    };
    if (signal?.aborted) abort();
    else this.#stopListening = signal && onAbort(signal, abort);
    void this.#pull();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Answer>> {
    if (!this.#slowStep && this.#places.peek()?.state === 'answered' && !isTurnDue())
      return Promise.resolve({ done: false, value: this.#shift().value as Answer });
    const step = async (): Promise<IteratorResult<Answer>> => {
      try {
        return await this.#nextSlowly();
      } finally {
        if (this.#slowStep === promise) this.#slowStep = undefined;
      }
    };
    const promise: Promise<IteratorResult<Answer>> = this.#slowStep?.then(step, step) ?? step();
    this.#slowStep = promise;
    return promise;
  }

  async return(): Promise<IteratorResult<Answer>> {
    await this.#drop();
    return DONE;
  }

  async #nextSlowly(): Promise<IteratorResult<Answer>> {
    for (;;) {
      const first = this.#places.peek();
      if (!first && !this.#hasMore) return this.return();
      if (!first || first.state === 'pending') {
        this.#changed = deferred();
        await this.#changed.promise;
      } else if (isTurnDue()) {
        await turn();
      } else {
        const index = this.#index;
        const { state, value, isFatal } = this.#shift();
        if (state === 'answered') return { done: false, value: value as Answer };
        try {
          if (isFatal || !this.#onError) throw value;
          await this.#onError(value, index);
        } catch (error) {
          await this.#drop().catch(() => {}); // the first error is the one to report
          throw error;
        }
      }
    }
  }

  #shift(): Place {
    const place = this.#places.shift() as Place;
    this.#index++;
    this.#items -= place.items;
    this.#bytes -= place.bytes;
    if (!this.#isPulling && this.#hasMore) {
      this.#isPulling = true;
      setImmediate(this.#pull);
    }
    return place;
  }

  readonly #settled = (place?: Place): void => {
    if (!this.#changed || (place && place !== this.#places.peek())) return;
    this.#changed.resolve();
    this.#changed = undefined;
  };

  readonly #pull = async (): Promise<void> => {
    const source = this.#source;
    this.#isPulling = true;
    this.#target.pulling.add(this.#interrupt);
    try {
      while (this.#hasMore && this.#bytes < AHEAD_BYTES && this.#items < this.#target.mapAhead()) {
        const step = (source.isAsync ? await source.next() : source.next()) as IteratorResult<unknown>;
        if (step.done) this.#hasMore = false;
        if (this.#hasMore) this.#start(step.value);
        if (isTurnDue()) await turn();
      }
    } catch (error) {
      this.#interrupt(error);
    }
    this.#target.pulling.delete(this.#interrupt);
    this.#isPulling = false;
    if (!this.#hasMore) this.#settled();
  };

  readonly #interrupt = (reason: unknown): void => {
    if (this.#hasMore) this.#failAtEnd(reason);
  };

  #start(input: unknown): void {
    // The service may have closed while the source was awaited.
    this.#target.mapAhead();
    const place = new Place(this.#settled);
    this.#places.push(place);
    try {
      this.#target.startMapped(input, place);
    } catch (error) {
      place.reject(error);
    }
    this.#items += place.items;
    this.#bytes += place.bytes;
  }

  /** The reader gets this error after the answers that are still to come. */
  #failAtEnd(reason: unknown): void {
    const place = new Place(this.#settled);
    this.#hasMore = false;
    place.isFatal = true;
    this.#places.push(place);
    place.reject(reason);
  }

  #drop(): Promise<void> {
    this.#hasMore = false;
    this.#stopListening?.();
    this.#target.pulling.delete(this.#interrupt);
    for (const { call } of this.#places.drain()) call?.cancel();
    this.#settled();
    return this.#source.close();
  }
}
