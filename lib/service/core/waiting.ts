// The items of one priority that wait for a task.
import { type Link, LinkedList } from '../../linked-list.ts';
import { Queue } from '../../queue.ts';
import type { Item, Sink } from './types.ts';

interface Group {
  readonly entries: LinkedList<Entry>;
  cost: number;
}

/** An item, from its acceptance until its end. */
export class Entry {
  readonly item: Item;
  readonly waiting: Waiting;
  /** Undefined once it has been cancelled or has ended. */
  sink: Sink | undefined;
  /** 1, except for all but the last of a call's parts. So counts are of calls. */
  readonly weight: number;
  /** Whether it counts against `maxQueued` and `maxQueuedBytes`. */
  readonly isLimited: boolean;
  /** Zero once its first run has begun. */
  acceptedAt: number;
  /** How many times the engine has died with it under way. */
  deaths = 0;
  /** Whether it waits, for its first run or another. */
  isQueued = false;
  place: Link<Entry> | undefined = undefined;
  placeInGroup: Link<Entry> | undefined = undefined;

  constructor(item: Item, waiting: Waiting, sink: Sink, weight: number, isLimited: boolean, acceptedAt: number) {
    this.item = item;
    this.waiting = waiting;
    this.sink = sink;
    this.weight = weight;
    this.isLimited = isLimited;
    this.acceptedAt = acceptedAt;
  }
}

export class Waiting {
  /** The halves of tasks that failed. Each runs as it is, before any entry that has not run yet. */
  readonly retries = new Queue<Entry[]>();
  /** How many tasks of this priority are under way. */
  running = 0;
  readonly #all = new LinkedList<Entry>();
  readonly #groups = new Map<unknown, Group>();

  get isEmpty(): boolean {
    return this.#all.size + this.retries.length === 0;
  }

  /** The entry that has waited longest. */
  get first(): Entry | undefined {
    return this.#all.first;
  }

  add(entry: Entry): void {
    const { group: key, cost } = entry.item;
    let group = this.#groups.get(key);
    if (!group) {
      group = { entries: new LinkedList(), cost: 0 };
      this.#groups.set(key, group);
    }
    group.cost += cost;
    entry.place = this.#all.add(entry);
    entry.placeInGroup = group.entries.add(entry);
  }

  remove(entry: Entry): void {
    const group = this.#groupOf(entry);
    this.#all.remove(entry.place as Link<Entry>);
    group.entries.remove(entry.placeInGroup as Link<Entry>);
    entry.place = entry.placeInGroup = undefined;
    group.cost -= entry.item.cost;
    if (group.entries.size === 0) this.#groups.delete(entry.item.group);
  }

  /** The cost of all that wait in the entry's group. */
  costBeside(entry: Entry): number {
    return this.#groupOf(entry).cost;
  }

  /** Takes the first entry, and those after it in its group for as long as they fit the budget. */
  take(budget: number): Entry[] {
    const { entries } = this.#groupOf(this.first as Entry);
    const taken: Entry[] = [];
    for (let entry = entries.first, cost = 0; entry; entry = entries.first) {
      cost += entry.item.cost;
      if (cost > budget && taken.length > 0) break;
      this.remove(entry);
      taken.push(entry);
    }
    return taken;
  }

  /** Takes out everything. */
  drain(): Entry[] {
    const entries = this.#all.toArray();
    for (const entry of entries) this.remove(entry);
    return [...this.retries.drain().flat(), ...entries];
  }

  #groupOf(entry: Entry): Group {
    return this.#groups.get(entry.item.group) as Group;
  }
}
