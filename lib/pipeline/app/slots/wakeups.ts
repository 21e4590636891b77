// When the application wakes its producers, and how it is woken for results. For the application's thread.
import { setImmediate } from 'node:timers';
import { MAY_SPIN, now } from '../../../clock.ts';
import { addon } from '../../../device/addon/load.ts';
import { RingWord } from '../../../ring/layout.ts';
import { type Ring, whenRung } from '../../../ring/ring.ts';
import { endWatch, isOfferWatched, keepAwake } from '../../../ring/staying-awake.ts';
import type { Counters } from '../stats.ts';
import { Pace } from './pace.ts';

/** What it costs this thread to wake one producer. */
const WAKE_MS = 0.01;
/** While no caller waits, offers pile up to about this much filling time before the producers are woken for them. */
const GATHER_MS = 0.64;
/** From this many chunks a millisecond on, the producers that are not needed stop taking offers, and stand by. */
const BUSY_CHUNKS = 20;
const RATE_WINDOW_MS = 2;
/** Producers that stand by are called back after this many slow windows in a row, so that one pause does not do it. */
const QUIET_WINDOWS = 4;
/** With `release: 'poll'`, how long the event loop keeps looking for a result before it sleeps. */
const POLL_MS = MAY_SPIN ? 2 : 0.2;
/** How long it looks in one turn of the event loop. */
const POLL_TURN_MS = MAY_SPIN ? 0.03 : 0;
/** Timers and I/O get a turn this often. Callers who ask again as soon as they are answered would starve them. */
const TURN_MS = 0.5;
/**
 * How many of a batcher's callers are answered for each millisecond since the last results were collected. Their code
 * runs before any timer or I/O can, so answering thousands at once would stall the event loop.
 */
const CALLERS_PER_MS = 200;

export interface ResultSource {
  /** Takes the results that have come, until each consumer's have answered `mostCallers`. False if there were none. */
  collect(mostCallers: number): boolean;
  isExpecting(): boolean;
}

export class Wakeups {
  readonly #ring: Ring;
  readonly #source: ResultSource;
  readonly #counters: Pick<Counters, 'batchedItems'>;
  readonly #pace = new Pace();
  #unwoken = 0;
  #offers = 0;
  #countedAt = 0;
  #quietWindows = 0;
  #listening = false;
  #turnedAt = 0;
  #collectedAt = 0;
  /** True if the last collection stopped at its limit. The consumers will not signal the remaining results again. */
  #isBehind = false;
  #pollUntil = 0;
  #polling = false;

  constructor(ring: Ring, source: ResultSource, counters: Pick<Counters, 'batchedItems'>) {
    this.#counters = counters;
    this.#ring = ring;
    this.#source = source;
  }

  /** Call it before the results go to their callers, who may ask again at once. */
  resultsCame(time: number): void {
    this.#pace.answered(time);
  }

  offered(): void {
    this.#unwoken++;
    this.#offers++;
  }

  /** Tells the producers of new offers. Unless a caller `isWaiting`, it may leave a few cheap ones for the next call. */
  wakeProducers(fillMs: number, isWaiting: boolean): void {
    if (this.#unwoken === 0) return;
    const workMs = this.#unwoken * fillMs;
    const later = !isWaiting && workMs < GATHER_MS && this.#unwoken < this.#ring.slots >> 3;
    if (later && this.#ring.read(RingWord.idleProducers) === 0) return;
    this.#countWanted(fillMs);
    if (this.#unwoken === 1 && isOfferWatched(this.#ring)) {
      this.#unwoken = 0;
      return;
    }
    // Otherwise an old promise would hold again once the tail has wrapped.
    endWatch(this.#ring);
    // Waking n takes n * WAKE_MS, and they then take workMs / n. The sum is least at this n.
    const best = Math.ceil(Math.sqrt(workMs / WAKE_MS)) || 1;
    this.#ring.wakeProducers(later ? 0 : Math.min(this.#unwoken, best));
    if (!later) this.#unwoken = 0;
  }

  /** After a producer's death, which may have come before a wake-up that it owed, or a claim that it had promised. */
  wakeAll(): void {
    endWatch(this.#ring);
    this.#ring.wakeAll();
  }

  /** Collects results whenever a consumer signals one, for as long as more are expected. */
  listen(): void {
    if (this.#listening) return;
    this.#listening = true;
    if (this.#isTurnDue()) setImmediate(this.#listenAfterTurn);
    else queueMicrotask(this.#listen);
  }

  /** May look for a result on every turn of the event loop for a moment, which is quicker than being woken. */
  callerWaits(release: 'auto' | 'poll'): void {
    if (release === 'auto' && !(MAY_SPIN && this.#source.isExpecting())) return;
    const time = now();
    this.#pace.called(time);
    const { awakeMs, pollMs } = this.#pace;
    if (MAY_SPIN && awakeMs > 0) keepAwake(this.#ring, time + awakeMs);
    if (release === 'auto' && pollMs === 0) return;
    this.#pollUntil = time + (release === 'auto' ? pollMs : POLL_MS);
    if (!this.#polling) setImmediate(this.#poll);
    this.#polling = true;
  }

  #isTurnDue(): boolean {
    return now() - this.#turnedAt > TURN_MS;
  }

  #collect(): boolean {
    const [time, before] = [now(), this.#counters.batchedItems];
    const mostCallers = CALLERS_PER_MS * Math.max(1, time - this.#collectedAt);
    this.#collectedAt = time;
    const found = this.#source.collect(mostCallers);
    this.#isBehind = this.#counters.batchedItems >= before + mostCallers;
    return found;
  }

  // Tells the producers how many of them are needed: twice as many as the recent fills kept busy. With that margin, the
  // number keeps growing while filling is the bottleneck.
  #countWanted(fillMs: number): void {
    const elapsedMs = now() - this.#countedAt;
    if (elapsedMs < RATE_WINDOW_MS) return;
    const rate = this.#offers / elapsedMs;
    this.#quietWindows = rate < BUSY_CHUNKS ? this.#quietWindows + 1 : 0;
    const { words } = this.#ring;
    if (this.#quietWindows === 0) Atomics.store(words, RingWord.wantedProducers, Math.ceil(2 * rate * fillMs) + 1);
    else if (this.#quietWindows >= QUIET_WINDOWS) Atomics.store(words, RingWord.wantedProducers, 0);
    this.#offers = 0;
    this.#countedAt += elapsedMs;
  }

  // It returns as soon as it has found a result, because the caller's code can run only after that.
  readonly #poll = (): void => {
    const until = now() + POLL_TURN_MS;
    let isFound = this.#collect();
    while (!isFound && this.#source.isExpecting() && now() < until) isFound = this.#collect();
    // On a busy machine, the thread that this one waits for may be waiting for this very core.
    if (!isFound) addon().yieldCore();
    this.#polling = this.#source.isExpecting() && now() < this.#pollUntil;
    if (this.#polling) setImmediate(this.#poll);
    else if (this.#source.isExpecting()) this.listen();
  };

  // While this thread polls it does not also sleep on `resultBell`, since waking it would cost the consumer a system call.
  readonly #listen = (): void => {
    const seen = this.#ring.read(RingWord.resultBell);
    if (!this.#polling) this.#collect();
    this.#listening = !this.#polling && this.#source.isExpecting();
    if (!this.#listening) return;
    const rung = !this.#isBehind && !this.#isTurnDue() && whenRung(this.#ring, RingWord.resultBell, seen);
    if (rung) rung.then(this.#listen);
    else setImmediate(this.#listenAfterTurn);
  };

  readonly #listenAfterTurn = (): void => {
    this.#turnedAt = now();
    this.#listen();
  };
}
