// The application's side of the ring: gives free slots to tasks, and collects finished ones. For its thread only.
import { show } from '../check.ts';
import { now, turn } from '../clock.ts';
import { messageOf, PinringError } from '../errors.ts';
import { Outcome, TaskKind } from '../ring/headers.ts';
import { SlotNumber, SlotWord, Word } from '../ring/layout.ts';
import { APPLICATION, corrupt, NONE, whenRung } from '../ring/ring.ts';
import type { Board, NamedViews } from './board.ts';
import { copyOutputLater, LARGE_OUTPUT_BYTES } from './results.ts';
import { publishSlot } from './slot.ts';
import { Tally } from './stats.ts';
import type { Trace } from './trace.ts';
import { isPlain, unpackError, type WireError } from './wire.ts';

/** Whoever waits for a slot's result. It must free the ticket in the end. */
export interface Taker {
  readonly lease: boolean;
  /** Whether close() waits for the slot for as long as it takes. */
  readonly isOwed: boolean;
  finished(ticket: Ticket): void;
}

/** What the application knows of one slot. Each slot has one, used again and again. */
export class Ticket {
  readonly slot: number;
  state: 'free' | 'out' | 'done' | 'leased' | 'quarantined' = 'free';
  index = 0;
  task: unknown;
  /** Nobody, once the result is no longer wanted. */
  taker: Taker | undefined;
  outcome: number = Outcome.ok;
  error: PinringError | undefined;
  /** A large output, copied off the event loop. */
  output: NamedViews | undefined;
  /** A producer that lost the slot but has not exited, and so may still write to it. */
  haunter: object | undefined;

  constructor(slot: number) {
    this.slot = slot;
  }

  /** An error about this chunk. */
  failure(code: PinringError['code'], what: string, cause?: unknown): PinringError {
    const { task, index } = this;
    const subject = task === undefined ? `Chunk ${index}` : `Task ${show(task)} (chunk ${index})`;
    return new PinringError(code, `${subject} ${what}`, { task, index, ...(cause !== undefined && { cause }) });
  }
}

/** What it costs this thread to wake one producer. */
const WAKE_MS = 0.01;
/** While more offers are coming, up to this much filling is gathered for one round of waking. */
const GATHER_MS = 0.64;
/** With `release: 'poll'`, how long the event loop keeps looking for a result before it sleeps. */
const POLL_MS = 0.2;

export class Desk {
  readonly board: Board;
  readonly tickets: readonly Ticket[];
  readonly tally = new Tally();
  /** Slots with producers, consumers or the device. */
  out = 0;
  /** Called when slots may have come free. */
  onRoom: () => void = () => {};
  readonly ordered: boolean;
  readonly #trace: Trace | undefined;
  readonly #fail: (error: unknown) => void;
  readonly #free: number[];
  readonly #cursors: number[];
  readonly #collected: number[];
  #used = 0;
  nextIndex = 0;
  #unwoken = 0;
  #listening = false;
  #pollUntil = 0;
  #polling = false;
  #stopped = false;

  constructor(board: Board, ordered: boolean, trace: Trace | undefined, fail: (error: unknown) => void) {
    const { consumers, slots } = board.ring;
    this.board = board;
    this.tickets = Array.from({ length: consumers * slots }, (_, slot) => new Ticket(slot));
    this.ordered = ordered;
    this.#trace = trace;
    this.#fail = fail;
    this.#free = new Array(consumers).fill(slots);
    this.#cursors = new Array(consumers).fill(0);
    this.#collected = new Array(consumers).fill(0);
  }

  /** Whether the next chunk can have a slot. */
  get hasRoom(): boolean {
    return this.#nextConsumer() !== NONE;
  }

  /** The tickets whose slots the next chunk could have. */
  candidates(): readonly Ticket[] {
    const { consumers, slots } = this.board.ring;
    const first = (this.nextIndex % consumers) * slots;
    return this.ordered ? this.tickets.slice(first, first + slots) : this.tickets;
  }

  /** Offers a slot to the producers. Needs room; follow it with wake(). */
  offer(task: unknown, taker: Taker): Ticket {
    const { headers, ring } = this.board;
    const json = typeof task === 'number' || task === undefined ? undefined : plainText(task);
    const ticket = this.#take(task, taker);
    const { slot } = ticket;
    let kind: number = task === undefined ? TaskKind.none : TaskKind.onRequest;
    if (typeof task === 'number') {
      kind = TaskKind.number;
      headers.setNumber(slot, SlotNumber.task, task);
    } else if (json !== undefined && headers.setJson(slot, json)) {
      kind = TaskKind.json;
    }
    headers.setWord(slot, SlotWord.taskKind, kind);
    ring.offer(slot);
    this.#unwoken++;
    return ticket;
  }

  /** Takes a slot for this thread to fill. Needs room. */
  keep(taker: Taker): Ticket {
    const ticket = this.#take(undefined, taker);
    this.board.headers.setNumber(ticket.slot, SlotNumber.claimedAt, now());
    this.board.headers.setWord(ticket.slot, SlotWord.producer, NONE);
    this.board.ring.keep(ticket.slot);
    return ticket;
  }

  /** Tells the producers of new offers. If `moreSoon`, it may leave a few cheap ones for the next call. */
  wake(moreSoon: boolean): void {
    if (this.#unwoken === 0) return;
    const workMs = this.#unwoken * this.tally.recentFillMs;
    const later = moreSoon && workMs < GATHER_MS && this.#unwoken < this.board.ring.slots >> 3;
    // Waking n takes n * WAKE_MS, and they then take workMs / n. The sum is least at this n.
    const best = Math.ceil(Math.sqrt(workMs / WAKE_MS)) || 1;
    this.board.ring.wakeProducers(later ? 0 : Math.min(this.#unwoken, best));
    if (!later) this.#unwoken = 0;
  }

  /** Gives up on a result. A producer that has not yet claimed the slot passes it by. */
  cancel(ticket: Ticket): void {
    ticket.taker = undefined;
    if (ticket.state === 'done') this.free(ticket);
    else this.board.headers.setWord(ticket.slot, SlotWord.cancelled, 1);
  }

  /** Takes back every offer that no producer has claimed. `explain` may give each an error. */
  withdraw(explain: (ticket: Ticket) => PinringError | undefined): void {
    const { ring } = this.board;
    try {
      for (let slot = ring.claim(APPLICATION); slot !== NONE; slot = ring.claim(APPLICATION)) {
        this.tickets[slot].error = explain(this.tickets[slot]);
        publishSlot(this.board, slot, APPLICATION, Outcome.withdrawn);
      }
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Takes a slot from whoever is filling it. It stays out of use until exorcise(haunter). */
  revoke(ticket: Ticket, owner: number, error: PinringError | undefined, haunter: object | undefined): boolean {
    if (!this.board.ring.revoke(ticket.slot, owner)) return false;
    ticket.outcome = Outcome.withdrawn;
    ticket.error = error;
    ticket.haunter = haunter;
    return true;
  }

  exorcise(haunter: object): void {
    for (const ticket of this.tickets) {
      if (ticket.haunter !== haunter) continue;
      ticket.haunter = undefined;
      if (ticket.state === 'quarantined') this.free(ticket);
    }
    this.board.ring.wakeAll();
    this.onRoom();
  }

  /** Follow it with onRoom(). */
  free(ticket: Ticket): void {
    ticket.task = ticket.taker = ticket.error = ticket.output = undefined;
    ticket.state = ticket.haunter ? 'quarantined' : 'free';
    if (ticket.haunter) return;
    this.board.ring.free(ticket.slot);
    this.#free[this.board.ring.consumerOf(ticket.slot)]++;
    if (--this.#used === 0) this.tally.setBusy(false, now());
  }

  /** Takes finished slots from the consumers, and hands them to their takers. */
  collect(): void {
    if (this.#stopped) return;
    const { ring } = this.board;
    let time = 0;
    try {
      for (let consumer = 0; consumer < ring.consumers; consumer++) {
        for (let slot = ring.collect(consumer, this.#collected[consumer]); slot !== NONE; ) {
          time ||= now();
          this.#collected[consumer] = (this.#collected[consumer] + 1) | 0;
          this.#receive(this.tickets[slot], time);
          slot = ring.collect(consumer, this.#collected[consumer]);
        }
      }
    } catch (error) {
      this.#fail(error);
    }
    if (time) this.onRoom();
  }

  /** Looks for a result on every turn of the event loop for a moment, which is quicker than being woken. */
  pollBriefly(): void {
    this.#pollUntil = now() + POLL_MS;
    if (!this.#polling) setImmediate(this.#poll);
    this.#polling = true;
  }

  stop(): void {
    this.#stopped = true;
  }

  readonly #poll = (): void => {
    this.collect();
    this.#polling = this.out > 0 && now() < this.#pollUntil;
    if (this.#polling) setImmediate(this.#poll);
  };

  readonly #listen = (): void => {
    const { ring } = this.board;
    const seen = ring.read(Word.resultBell);
    this.collect();
    this.#listening = this.out > 0 && !this.#stopped;
    if (this.#listening) (whenRung(ring, Word.resultBell, seen) ?? turn()).then(this.#listen);
  };

  #nextConsumer(): number {
    const { consumers } = this.board.ring;
    let best = this.nextIndex % consumers;
    // Unordered, the one with the most free slots is the one that keeps up best.
    if (!this.ordered) for (let i = 0; i < consumers; i++) if (this.#free[i] > this.#free[best]) best = i;
    return this.#free[best] > 0 ? best : NONE;
  }

  // Slots are taken round the ring, so that neighbours in the order are neighbours in memory and can share a copy.
  #take(task: unknown, taker: Taker): Ticket {
    const { ring, headers } = this.board;
    const consumer = this.#nextConsumer();
    let ticket: Ticket;
    do {
      ticket = this.tickets[consumer * ring.slots + this.#cursors[consumer]];
      this.#cursors[consumer] = (this.#cursors[consumer] + 1) % ring.slots;
    } while (ticket.state !== 'free');
    this.#free[consumer]--;
    if (this.#used++ === 0) this.tally.setBusy(true, now());
    this.out++;
    ticket.state = 'out';
    ticket.index = this.nextIndex++;
    ticket.task = task;
    ticket.taker = taker;
    ticket.outcome = Outcome.ok;
    headers.setNumber(ticket.slot, SlotNumber.index, ticket.index);
    headers.setNumber(ticket.slot, SlotNumber.claimedAt, 0);
    headers.setWord(ticket.slot, SlotWord.cancelled, 0);
    if (!this.#listening) queueMicrotask(this.#listen);
    this.#listening = true;
    return ticket;
  }

  #receive(ticket: Ticket, time: number): void {
    const { headers, input, output } = this.board;
    const { slot, taker } = ticket;
    if (ticket.state !== 'out') throw corrupt();
    // A revoked slot's header may still be written to.
    if (ticket.outcome === Outcome.ok) ticket.outcome = headers.word(slot, SlotWord.outcome);
    let outputBytes = 0;
    if (ticket.outcome === Outcome.ok) {
      const claimedAt = headers.number(slot, SlotNumber.claimedAt);
      const publishedAt = headers.number(slot, SlotNumber.publishedAt);
      outputBytes = output.usedBytes(slot);
      this.tally.count(input.usedBytes(slot), outputBytes, publishedAt - claimedAt, time - publishedAt);
      this.#trace?.fill(headers.word(slot, SlotWord.producer), ticket.index, claimedAt, publishedAt);
    } else if (ticket.outcome === Outcome.failed) {
      const cause = unpackError(headers.json(slot) as WireError);
      ticket.error = ticket.failure('CHUNK_FAILED', `failed: ${messageOf(cause)}`, cause);
    } else if (ticket.outcome === Outcome.skipped) {
      this.tally.skipped++;
    } else if (ticket.outcome !== Outcome.withdrawn) {
      throw corrupt();
    }
    if (ticket.error) this.tally.failed++;
    if (taker && !taker.lease && outputBytes >= LARGE_OUTPUT_BYTES) this.#copyThenHandOver(ticket);
    else this.#handOver(ticket);
  }

  #copyThenHandOver(ticket: Ticket): void {
    const start = now();
    copyOutputLater(this.board, ticket.slot).then((output) => {
      if (this.#stopped) return;
      this.tally.leasedMs += now() - start;
      ticket.output = output;
      this.#handOver(ticket);
      this.onRoom();
    }, this.#fail);
  }

  #handOver(ticket: Ticket): void {
    this.out--;
    ticket.state = 'done';
    if (ticket.taker) ticket.taker.finished(ticket);
    else this.free(ticket);
  }
}

// A getter may throw. Cloning will then say so.
function plainText(task: unknown): string | undefined {
  try {
    return isPlain(task) ? JSON.stringify(task) : undefined;
  } catch {
    return undefined;
  }
}
