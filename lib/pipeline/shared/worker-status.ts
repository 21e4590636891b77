// What the application must know of one worker at once, even if that worker's thread is blocked.

const Word = { gate: 0, waitingClaims: 1, heartbeat: 2, handed: 3 } as const;
const RETIRED = 1;
const CLAIMING = 2;

export class WorkerStatus {
  readonly #words: Int32Array;

  constructor(memory: SharedArrayBuffer) {
    this.#words = new Int32Array(memory);
  }

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(4 * Object.keys(Word).length);
  }

  // The worker's side.

  /** False if the producer has been retired, and so must claim no more. Otherwise follow it with endClaim(). */
  beginClaim(): boolean {
    return Atomics.compareExchange(this.#words, Word.gate, 0, CLAIMING) === 0;
  }

  endClaim(): void {
    Atomics.and(this.#words, Word.gate, ~CLAIMING);
  }

  countWaitingClaims(change: number): void {
    Atomics.add(this.#words, Word.waitingClaims, change);
  }

  beat(): void {
    Atomics.add(this.#words, Word.heartbeat, 1);
  }

  /** Takes the chunk that was handed to a finisher. It and the application may both try, and only one gets true. */
  takeHanded(): boolean {
    return Atomics.exchange(this.#words, Word.handed, 0) === 1;
  }

  // The application's side.

  hand(): void {
    Atomics.store(this.#words, Word.handed, 1);
  }

  retire(): void {
    Atomics.or(this.#words, Word.gate, RETIRED);
  }

  /** Whether it holds, by now, every slot that it ever will. */
  get hasStoppedClaiming(): boolean {
    return Atomics.load(this.#words, Word.gate) === RETIRED;
  }

  get waitsInClaim(): boolean {
    return Atomics.load(this.#words, Word.waitingClaims) > 0;
  }

  /** Changes while the event loop of a producer that reads its own source is turning. */
  get heartbeat(): number {
    return Atomics.load(this.#words, Word.heartbeat);
  }
}
