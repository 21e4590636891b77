// A producer's slots. For that producer's thread.
import { setTimeout as sleep } from 'node:timers/promises';
import { onAbort } from '../../abort.ts';
import { checkOptions, checkSignal } from '../../check.ts';
import { MAY_SPIN, now, turn } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { joinProfiler } from '../../device/profiler.ts';
import { hasCode, PinringError } from '../../errors.ts';
import { Outcome } from '../../ring/headers.ts';
import { RingWord, SlotNumber, SlotWord } from '../../ring/layout.ts';
import { NONE, Status, whenRung } from '../../ring/ring.ts';
import { endWatch, isKeptAwake, isOfferWatched, watchOffer } from '../../ring/staying-awake.ts';
import { type Filler, HeldSlot, publishSlot } from '../shared/held-slot.ts';
import type { HostPort, Loop, LoopContext } from '../shared/messages.ts';
import { readValue, type ValueStore } from '../shared/slot-values.ts';
import { SlotViews } from '../shared/slot-views.ts';
import { WorkerStatus } from '../shared/worker-status.ts';

/** How long the loop may run before it lets timers and messages run. */
const TURN_MS = 2;
/** With no offer for this long, data has stopped flowing and the thread sleeps in its event loop. */
const IDLE_MS = 4;
/** Yielding is a system call, which would add to a quick round trip. So a spinning thread yields only after this long. */
const YIELD_MS = 0.05;
/** How often a producer that stands by checks whether the others keep up. */
const STAND_BY_MS = 4;
/** How long it then takes offers itself, if they did not. */
const NEEDED_MS = 20;

const DONE: IteratorResult<HeldSlot> = Object.freeze({ value: undefined, done: true });

export class ProducerLoop implements Loop, Filler {
  readonly views: SlotViews;
  readonly values: ValueStore;
  readonly owner: number;
  readonly #host: HostPort;
  readonly #signal: AbortSignal;
  readonly #timeoutMs: number;
  readonly #status: WorkerStatus;
  readonly #profiled: boolean;
  /** The first producer may stay awake between tasks, since waking it would add to a round trip. */
  readonly #spins: 'always' | 'when asked' | undefined;
  /** An array, since a Set would rebuild its table every few chunks. */
  readonly #held: HeldSlot[] = [];
  readonly #scratches: ArrayBufferLike[] = [];
  /**
   * Tasks' slots that the job disposed of, or left its loop with, but did not end. A throw does both, so they are not
   * ended at once: if the producer fails first, the application fails their chunks with its error as the cause.
   */
  readonly #unended: HeldSlot[] = [];
  #abandonDue: NodeJS.Immediate | undefined;
  /** Its loops and claims that wait for a slot. */
  #waiting = 0;
  #asked = false;
  #tookTask = false;
  #halted = false;
  #turnedAt = now();
  #neededAt = -Infinity;
  #heartbeat: NodeJS.Timeout | undefined;
  /** The pending Atomics.waitAsync() for new offers. It cannot be cancelled, so all of the job's claims share one. */
  #rung: Promise<unknown> | undefined;

  constructor({ host, memory, settings, signal }: LoopContext) {
    this.views = new SlotViews(memory);
    this.values = this.#host = host;
    this.owner = host.init.owner;
    this.#signal = signal;
    this.#timeoutMs = settings.taskTimeoutMs;
    this.#status = new WorkerStatus(host.init.status);
    if (MAY_SPIN && host.init.index === 0) this.#spins = settings.release === 'poll' ? 'always' : 'when asked';
    this.#profiled = joinProfiler(`pinring producer ${host.init.index}`);
  }

  run(job: (first: unknown) => unknown): unknown {
    return job(this.#forJob);
  }

  readonly #forJob = {
    [Symbol.asyncIterator]: (): AsyncIterator<HeldSlot> => this.#iterate(),
    tryClaim: (): HeldSlot | null => {
      this.#ask();
      // A loop of these may never let the event loop turn.
      if (this.#abandonDue) this.#endUnended(Outcome.abandoned);
      const slot = this.#tryClaim();
      if (!slot && this.#isOver()) throw closed();
      return slot;
    },
    claim: async (options?: { signal?: AbortSignal }): Promise<HeldSlot> => {
      const signal = checkSignal(checkOptions('claim()', options, ['signal']).signal);
      this.#ask();
      const slot = await this.#claim(true, signal);
      if (slot) return slot;
      throw closed();
    },
  };

  ended(slot: HeldSlot): void {
    const held = this.#held;
    held[held.indexOf(slot)] = held[held.length - 1];
    held.pop();
    if (this.#profiled && held.length === 0) addon().popRange();
  }

  check(): void {
    if (this.#halted) throw closed();
  }

  disposed(slot: HeldSlot): void {
    this.#letGo(slot);
    this.#abandonSoon();
  }

  // A producer that waits in claim(), or on its signal, ends this way when the pipeline closes.
  isNormalEnd(error: unknown): boolean {
    const stopped = hasCode(error, 'CLOSED') || (error as Error | undefined)?.name === 'AbortError';
    return stopped && (this.#signal.aborted || this.#isOver());
  }

  async finish(): Promise<void> {
    // Returning is how a producer says that it has no more data, so what it still holds is skipped.
    if (this.#abandonDue) this.#endUnended(Outcome.abandoned);
    for (const slot of [...this.#held]) this.#letGo(slot);
    this.#endUnended(Outcome.skipped);
    this.halt();
  }

  // The slots that it holds stay as they are, for the application to fail.
  halt(): void {
    this.#halted = true;
    clearInterval(this.#heartbeat);
  }

  #isOver(): boolean {
    return this.#halted || this.views.ring.read(RingWord.status) !== Status.open;
  }

  #ask(): void {
    if (!this.#asked) this.#host.post({ type: 'ready' });
    this.#asked = true;
    this.#abandonSoon();
  }

  /** Takes an open slot from the job. One that has no task is skipped, since no caller waits for it. */
  #letGo(slot: HeldSlot): void {
    if (this.#halted || !HeldSlot.isOpen(slot)) return;
    HeldSlot.setAside(slot);
    if (HeldSlot.hasTask(slot)) this.#unended.push(slot);
    else HeldSlot.end(slot, Outcome.skipped);
  }

  #abandonSoon(): void {
    if (this.#unended.length > 0) this.#abandonDue ??= setImmediate(() => this.#endUnended(Outcome.abandoned));
  }

  #endUnended(outcome: number): void {
    clearImmediate(this.#abandonDue);
    this.#abandonDue = undefined;
    if (!this.#halted) for (const slot of this.#unended.splice(0)) HeldSlot.end(slot, outcome);
  }

  #claimInRing(): number {
    // Only a timeout retires a producer.
    if (this.#timeoutMs === Infinity) return this.views.ring.claim(this.owner);
    if (!this.#status.beginClaim()) return NONE;
    const slot = this.views.ring.claim(this.owner);
    this.#status.endClaim();
    return slot;
  }

  #tryClaim(): HeldSlot | null {
    const { headers } = this.views;
    while (!this.#isOver()) {
      const slot = this.#claimInRing();
      if (slot === NONE) break;
      headers.setWord(slot, SlotWord.producer, this.#host.init.index);
      const claimedAt = now();
      const task = readValue(headers, slot, this.#host, this.#scratches);
      // This starts the clock of taskTimeoutMs, which must not count the wait for a busy application to send the task.
      headers.setNumber(slot, SlotNumber.claimedAt, claimedAt);
      if (headers.word(slot, SlotWord.cancelled)) {
        publishSlot(this.views, slot, this.owner, Outcome.withdrawn);
        continue;
      }
      // All of it, since the slot's last producer may have written anywhere, whatever it published.
      if (headers.number(slot, SlotNumber.needsZeros)) this.views.input.slots[slot].fill(0);
      const held = new HeldSlot(this, slot, task);
      if (this.#timeoutMs < Infinity && !HeldSlot.hasTask(held))
        this.#heartbeat ??= setInterval(() => this.#status.beat(), Math.min(this.#timeoutMs / 4, 1000)).unref();
      if (this.#profiled && this.#held.length === 0) addon().pushRange('fill');
      if (!this.#tookTask) this.#host.post({ type: 'tookTask' });
      this.#tookTask = true;
      this.#held.push(held);
      return held;
    }
    return null;
  }

  /** For the job's own claim() if `explicit`, else for a loop. Resolves to null when the pipeline is over. */
  async #claim(explicit: boolean, signal?: AbortSignal): Promise<HeldSlot | null> {
    const { ring } = this.views;
    const mayBlock = this.#host.mayBlock && !explicit;
    let flowingAt = now();
    this.#waiting++;
    if (explicit) this.#status.countWaitingClaims(1);
    try {
      for (;;) {
        if (now() - this.#turnedAt > TURN_MS) {
          await turn();
          this.#turnedAt = now();
        }
        if (mayBlock && this.#isSpare()) await this.#standBy();
        signal?.throwIfAborted();
        const tail = ring.read(RingWord.tail);
        const bell = ring.read(RingWord.idleBell);
        const slot = this.#tryClaim();
        if (slot || this.#isOver()) return slot;
        if (!mayBlock || this.#held.length > 0 || now() - flowingAt >= IDLE_MS) {
          await this.#sleep(bell, tail, signal);
        } else if (this.#maySpin(now())) {
          const watched = this.#spinForOffer(tail);
          if (watched) return watched;
        } else {
          Atomics.wait(ring.words, RingWord.tail, tail, TURN_MS);
          // Offers that the first producer takes unwoken are no reason for the others to keep looking.
          if (isOfferWatched(ring)) continue;
        }
        if (ring.read(RingWord.tail) !== tail) flowingAt = now();
      }
    } finally {
      this.#waiting--;
      if (explicit) this.#status.countWaitingClaims(-1);
    }
  }

  #maySpin(time: number): boolean {
    return this.#spins === 'always' || (this.#spins === 'when asked' && isKeptAwake(this.views.ring, time));
  }

  // The application wakes nobody for the offer that this waits for, so none of the job's code may run before the claim.
  #spinForOffer(tail: number): HeldSlot | null {
    const { ring } = this.views;
    const start = now();
    watchOffer(ring, tail);
    for (let time = start; ring.read(RingWord.tail) === tail; time = now()) {
      if (time - start > TURN_MS || !this.#maySpin(time) || this.#isOver()) {
        endWatch(ring);
        break;
      }
      if (time - start > YIELD_MS) addon().yieldCore();
    }
    return this.#tryClaim();
  }

  #isSpare(): boolean {
    const wanted = this.views.ring.read(RingWord.wantedProducers);
    return wanted > 0 && this.#host.init.index >= wanted && now() - this.#neededAt > NEEDED_MS;
  }

  // Quick fills are quickest in a few threads, whose code is compiled and whose caches are warm. So this thread
  // takes no offer until it sees one that the others have left waiting for a whole sleep.
  async #standBy(): Promise<void> {
    const { ring } = this.views;
    for (let tail = ring.read(RingWord.tail); this.#isSpare() && !this.#isOver(); ) {
      await sleep(STAND_BY_MS);
      const [seen, bell] = [tail, ring.read(RingWord.idleBell)];
      tail = ring.read(RingWord.tail);
      if (((seen - ring.read(RingWord.head)) | 0) > 0) this.#neededAt = now();
      else if (tail === seen && !this.#isOver()) await this.#sleep(bell, tail, undefined);
    }
  }

  async #sleep(bell: number, tail: number, signal: AbortSignal | undefined): Promise<void> {
    const { ring } = this.views;
    if (!this.#rung) {
      // The count goes up before the last check for offers. So either this thread sees a new offer, or the application
      // sees the count and wakes it.
      Atomics.add(ring.words, RingWord.idleProducers, 1);
      const rung = ring.read(RingWord.tail) === tail ? whenRung(ring, RingWord.idleBell, bell) : undefined;
      this.#rung = Promise.resolve(rung).then(() => {
        Atomics.sub(ring.words, RingWord.idleProducers, 1);
        this.#rung = undefined;
      });
    }
    const rung = this.#rung;
    if (!signal) return void (await rung);
    await new Promise<void>((resolve) => {
      const stopListening = onAbort(signal, resolve);
      rung.then(stopListening).then(resolve);
    });
  }

  // With no other loop or claim waiting, the slot's fate is left to what the job does next: throw, return or ask again.
  #leave(slot: HeldSlot | null): void {
    if (slot) this.#letGo(slot);
    if (this.#waiting > 0) this.#abandonSoon();
  }

  #iterate(): AsyncIterator<HeldSlot> {
    let current: HeldSlot | null = null;
    const give = (slot: HeldSlot | null): IteratorResult<HeldSlot> => {
      current = slot;
      return slot ? { value: slot, done: false } : DONE;
    };
    return {
      next: () => {
        if (current && HeldSlot.isOpen(current)) {
          const message = `The loop asked for the next slot, but slot ${current.index} got no publish(), skip() or fail().`;
          // A loop that this ends does not call return().
          this.#leave(current);
          return Promise.reject(new TypeError(message));
        }
        this.#ask();
        const slot = now() - this.#turnedAt > TURN_MS || this.#isSpare() ? null : this.#tryClaim();
        return slot ? Promise.resolve(give(slot)) : this.#claim(false).then(give);
      },
      return: async () => {
        this.#leave(current);
        return DONE;
      },
    };
  }
}

function closed(): PinringError {
  return new PinringError('CLOSED', 'The pipeline has closed, so there are no more slots.');
}
