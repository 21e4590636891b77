// Gives waiting items to one model's engine, and its results to their callers. A task is formed only when a lane is
// free, so an item that is cancelled while it waits costs nothing, and a normal one overtakes every low one.
import { setImmediate } from 'node:timers';
import { now } from '../../clock.ts';
import { Queue } from '../../queue.ts';
import type { CallMemory } from './call-memory.ts';
import { isFatal } from './fatal.ts';
import { isTurnDue } from './pacer.ts';
import type { Counters } from './stats.ts';
import type { Engine, Item, Policy, Sink } from './types.ts';
import { Entry, Waiting } from './waiting.ts';

/** Low-priority work gets the next lane after this many normal tasks have overtaken it. */
const MAX_OVERTAKES = 8;
/** An item fails once the engine has died this often with it under way, the last time alone. */
const MAX_DEATHS = 3;
/** The clock is read after this many answers, or once their inputs reach this size: a caller may send as much again. */
const SLICE_ANSWERS = 32;
const SLICE_BYTES = 256 << 10;

interface Running {
  readonly entries: Entry[];
  readonly items: Item[];
  readonly waiting: Waiting;
  readonly startedAt: number;
  /** Whether it was under way at a death. It then runs alone, so that another death can be blamed on it. */
  readonly isSuspect: boolean;
}

/** A task whose callers are being answered. */
interface Finished {
  readonly entries: Entry[];
  readonly result: unknown;
  next: number;
}

export interface DispatcherEvents {
  /** A task's error shows that the engine is dead. */
  died(cause: unknown): void;
  /** Another task, or none, is now the oldest under way. */
  oldestChanged(isRunning: boolean): void;
  /** It has got its first entry, or ended its last. */
  busyChanged(isBusy: boolean): void;
}

export class Dispatcher {
  readonly policy: Policy;
  readonly #counters: Counters;
  readonly #memory: CallMemory;
  readonly #events: DispatcherEvents;
  readonly #normal = new Waiting();
  readonly #low = new Waiting();
  readonly #suspects = new Queue<Entry[]>();
  /** Oldest first. */
  #running: Running[] = [];
  readonly #finished = new Queue<Finished>();
  #engine: Engine | undefined;
  #entries = 0;
  #overtakes = 0;
  #isDispatchDue = false;
  #answering: 'no' | 'now' | 'later' = 'no';

  constructor(policy: Policy, counters: Counters, memory: CallMemory, events: DispatcherEvents) {
    this.policy = policy;
    this.#counters = counters;
    this.#memory = memory;
    this.#events = events;
  }

  get isBusy(): boolean {
    return this.#entries > 0;
  }

  attach(engine: Engine): void {
    this.#engine = engine;
    this.dispatch();
  }

  /** Whether an item of this priority would be the next to get a lane, and one is free. */
  hasRoom(isLow: boolean): boolean {
    return (
      this.#normal.isEmpty && (!isLow || this.#low.isEmpty) && this.#freeLanes(isLow ? this.#low : this.#normal) > 0
    );
  }

  add(item: Item, sink: Sink, isLow: boolean, weight: number, isLimited: boolean): Entry {
    this.policy.keep?.(item, this.#memory);
    const entry = new Entry(item, isLow ? this.#low : this.#normal, sink, weight, isLimited, now());
    entry.waiting.add(entry);
    this.#setQueued(entry, true);
    if (this.#entries++ === 0) this.#events.busyChanged(true);
    // Calls that are made together share a task.
    if (!this.#isDispatchDue) queueMicrotask(this.#dispatchLater);
    this.#isDispatchDue = true;
    return entry;
  }

  /** Its sink hears no more. An entry that a task has keeps its place there, so that its inputs stay as they are. */
  cancel(entry: Entry): void {
    if (!entry.sink) return;
    entry.sink = undefined;
    if (!entry.isQueued) return;
    if (entry.place) entry.waiting.remove(entry);
    this.#end(entry);
  }

  /** Fills the free lanes. */
  dispatch(): void {
    while (this.#engine && this.#startNext());
  }

  /** The engine has died. What it had under way is tried again on the next one. */
  detach(blame: () => unknown): void {
    this.#engine = undefined;
    for (const { entries, isSuspect } of this.#takeRunning()) {
      const deaths = Math.max(...entries.map((entry) => ++entry.deaths));
      if (isSuspect && entries.length === 1 && deaths >= MAX_DEATHS) this.#fail(entries[0], blame());
      // A restart takes longer than running each of them singly.
      else
        for (const each of isSuspect ? entries.map((it) => [it]) : [entries]) this.#suspects.push(this.#requeue(each));
    }
  }

  /** No engine will come. */
  failAll(reason: unknown): void {
    this.#engine = undefined;
    const running = this.#takeRunning().flatMap(({ entries }) => entries);
    for (const entry of running) this.#fail(entry, reason);
    for (const entry of [...this.#suspects.drain().flat(), ...this.#normal.drain(), ...this.#low.drain()])
      if (entry.isQueued) this.#fail(entry, reason);
  }

  readonly #dispatchLater = (): void => {
    this.#isDispatchDue = false;
    // Callers who are being answered often call again, and should share the next task.
    if (this.#answering !== 'now') this.dispatch();
  };

  // One lane is kept from low-priority work.
  #freeLanes(waiting: Waiting): number {
    const lanes = this.#engine?.lanes ?? 0;
    const free = lanes - this.#running.length;
    return waiting === this.#low ? Math.min(free, Math.max(1, lanes - 1) - waiting.running) : free;
  }

  #startNext(): boolean {
    if (this.#suspects.length > 0 || this.#running[0]?.isSuspect) {
      if (this.#running.length > 0) return false;
      this.#start(this.#suspects.shift() as Entry[], true);
      return true;
    }
    const [normal, low] = [this.#normal, this.#low];
    const isLowDue = normal.isEmpty || this.#overtakes >= MAX_OVERTAKES;
    if (isLowDue && this.#startFrom(low)) {
      this.#overtakes = 0;
      return true;
    }
    if (!this.#startFrom(normal)) return false;
    this.#overtakes = low.isEmpty || low.running > 0 ? 0 : this.#overtakes + 1;
    return true;
  }

  #startFrom(waiting: Waiting): boolean {
    const freeLanes = this.#freeLanes(waiting);
    if (waiting.isEmpty || freeLanes <= 0) return false;
    let entries = waiting.retries.shift();
    if (!entries) {
      const first = waiting.first as Entry;
      // Neither priority is held back because the other keeps the device busy.
      const { running } = waiting;
      const budget = this.policy.budget(first.item, waiting.costBeside(first), freeLanes, running);
      if (budget === 0 && running > 0) return false;
      entries = waiting.take(budget);
    }
    this.#start(entries, false);
    return true;
  }

  #start(chosen: Entry[], isSuspect: boolean): void {
    const entries = chosen.filter(({ isQueued }) => isQueued);
    if (entries.length === 0) return;
    const counters = this.#counters;
    const startedAt = now();
    for (const entry of entries) {
      this.#setQueued(entry, false);
      counters.running += entry.weight;
      if (entry.acceptedAt && entry.weight) counters.waitingMs.add(startedAt - entry.acceptedAt);
      entry.acceptedAt = 0;
    }
    const running = {
      entries,
      items: entries.map(({ item }) => item),
      waiting: entries[0].waiting,
      startedAt,
      isSuspect,
    };
    running.waiting.running++;
    if (this.#running.push(running) === 1) this.#events.oldestChanged(true);
    void this.#run(running, this.#engine as Engine);
  }

  async #run(running: Running, engine: Engine): Promise<void> {
    const { entries, items } = running;
    const counters = this.#counters;
    try {
      const task = this.policy.task(items);
      const result = await engine.run(task);
      const { rows, used, padded } = this.policy.measure?.(task, items, result) ?? {
        rows: items.length,
        used: 0,
        padded: 0,
      };
      if (!this.#leave(running)) return;
      counters.runs++;
      counters.rows += rows;
      counters.used += used;
      counters.padded += padded;
      counters.runningMs.add(now() - running.startedAt);
      this.#finished.push({ entries, result, next: 0 });
    } catch (error) {
      if (engine !== this.#engine) return;
      if (isFatal(error)) return this.#events.died(error);
      this.#leave(running);
      this.#retry(running, error);
    }
    this.dispatch();
    if (this.#answering === 'no') this.#answer();
  }

  // Halving finds the item that the engine refuses, so that it fails alone.
  #retry({ entries, waiting, isSuspect }: Running, error: unknown): void {
    if (entries.length === 1) {
      this.#fail(entries[0], error);
      return;
    }
    const middle = entries.length >> 1;
    for (const half of [entries.slice(middle), entries.slice(0, middle)])
      (isSuspect ? this.#suspects : waiting.retries).unshift(this.#requeue(half));
  }

  #requeue(entries: Entry[]): Entry[] {
    for (const entry of entries) {
      if (entry.sink) this.#setQueued(entry, true);
      else this.#end(entry);
    }
    return entries;
  }

  /** False if its engine has died meanwhile. */
  #leave(running: Running): boolean {
    const at = this.#running.indexOf(running);
    if (at < 0) return false;
    this.#running.splice(at, 1);
    running.waiting.running--;
    for (const { weight } of running.entries) this.#counters.running -= weight;
    if (at === 0) this.#events.oldestChanged(this.#running.length > 0);
    return true;
  }

  #takeRunning(): Running[] {
    const all = [...this.#running];
    for (const running of all) this.#leave(running);
    return all;
  }

  // Callers' code runs in microtasks, between the slices. So the clock counts their time too.
  readonly #answer = (): void => {
    const finished = this.#finished.peek();
    this.#answering = !finished ? 'no' : isTurnDue() ? 'later' : 'now';
    if (!finished || this.#answering === 'later') {
      if (finished) setImmediate(this.#answer);
      this.dispatch();
      return;
    }
    const { entries, result } = finished;
    const end = Math.min(entries.length, finished.next + SLICE_ANSWERS);
    for (let bytes = 0; finished.next < end && bytes < SLICE_BYTES; finished.next++) {
      const entry = entries[finished.next];
      bytes += entry.item.bytes;
      try {
        entry.sink?.resolve(this.policy.answer(result, finished.next, entry.item));
        this.#end(entry);
      } catch (error) {
        this.#fail(entry, error);
      }
    }
    if (finished.next === entries.length) this.#finished.shift();
    queueMicrotask(this.#answer);
  };

  #fail(entry: Entry, reason: unknown): void {
    const { sink } = entry;
    entry.sink = undefined;
    sink?.reject(reason);
    this.#end(entry);
  }

  #end(entry: Entry): void {
    entry.sink = undefined;
    if (entry.isQueued) this.#setQueued(entry, false);
    this.policy.release?.(entry.item);
    if (--this.#entries === 0) this.#events.busyChanged(false);
  }

  #setQueued(entry: Entry, isQueued: boolean): void {
    const counters = this.#counters;
    const sign = isQueued ? 1 : -1;
    entry.isQueued = isQueued;
    counters.queued += sign * entry.weight;
    if (!entry.isLimited) return;
    counters.limitedCalls += sign * entry.weight;
    counters.limitedBytes += sign * entry.item.bytes;
  }
}
