// Messages between a parent and its child, through a ring of bytes for each direction, in memory that both have mapped.
// A side that expects a message soon looks for it in every turn of its event loop. Otherwise it says that it sleeps, and
// the other side wakes it through a pipe. So a quick exchange waits for no thread to wake.
import { setImmediate } from 'node:timers';
import { MAY_SPIN, now } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { Queue } from '../../queue.ts';
import { type Pages, pack, unpack } from './wire.ts';

const RING_BYTES = 4 << 20;
const HEADER_BYTES = 4096;
export const CHANNEL_BYTES = HEADER_BYTES + 2 * RING_BYTES;
/** Each side's words. They count bytes, and wrap around. Each has a cache line of its own. */
const [WRITTEN, READ, SLEEPS, SIDE_WORDS] = [0, 32, 64, 96];
/** The most that one turn of the event loop copies each way. */
const TURN_BYTES = 512 << 10;
/** After this long it lets other threads have its core, since it may be waiting for one of them. */
const UNYIELDING_MS = 0.05;
/** How long the parent looks in one turn. Each turn makes garbage, and collecting that would delay an answer. */
const PARENT_LOOK_MS = 0.03;

export interface ChannelEnds extends Pages {
  receive(message: unknown): void;
  /** Makes the other side call look(). */
  wakeOther(): void;
}

/** Byte arrays that are sent, or filled, one after another. */
class Parts {
  readonly queue = new Queue<Uint8Array>();
  #doneBytes = 0;

  /** Copies up to `most` bytes from the ring or into it, and returns how many. */
  copy(ring: Uint8Array, position: number, most: number, isIntoRing: boolean): number {
    let copied = 0;
    for (let part = this.queue.peek(); part && (copied < most || part.length === 0); part = this.queue.peek()) {
      const at = (position + copied) & (RING_BYTES - 1);
      const from = this.#doneBytes;
      const length = Math.min(part.length - from, most - copied, RING_BYTES - at);
      if (isIntoRing) ring.set(length === part.length ? part : part.subarray(from, from + length), at);
      else part.set(ring.subarray(at, at + length), from);
      copied += length;
      this.#doneBytes = from + length < part.length ? from + length : 0;
      if (from + length === part.length) this.queue.shift();
    }
    return copied;
  }
}

export class Channel {
  readonly #ends: ChannelEnds;
  readonly #own: Int32Array;
  readonly #other: Int32Array;
  readonly #outRing: Uint8Array;
  readonly #inRing: Uint8Array;
  readonly #lookMs: number;
  readonly #sending = new Parts();
  readonly #filling = new Parts();
  /** A message is the length of its JSON, the JSON, and its binary parts. This is the one that `#filling` holds. */
  #stage: 'length' | 'json' | 'parts' = 'length';
  readonly #length = Buffer.alloc(4);
  #json = Buffer.alloc(0);
  #message: unknown;
  #pollUntil = 0;
  #activeAt = 0;
  #isLookDue = false;
  #isClosed = false;

  /** `side` is 0 in the parent, and 1 in the child, whose event loop must look for the device's results too. */
  constructor(file: number, side: 0 | 1, ends: ChannelEnds) {
    const buffer = addon().mapMemoryFile(file, 0, CHANNEL_BYTES);
    const wordsOf = (of: number): Int32Array => new Int32Array(buffer, of * SIDE_WORDS * 4, SIDE_WORDS);
    const ringOf = (of: number): Uint8Array => new Uint8Array(buffer, HEADER_BYTES + of * RING_BYTES, RING_BYTES);
    this.#ends = ends;
    this.#lookMs = side === 0 ? PARENT_LOOK_MS : 0;
    [this.#own, this.#other] = [wordsOf(side), wordsOf(1 - side)];
    [this.#outRing, this.#inRing] = [ringOf(side), ringOf(1 - side)];
    this.#filling.queue.push(this.#length);
    this.#lookAgain();
  }

  /** The message's typed arrays must stay as they are until it has been received. */
  send(message: unknown): void {
    const parts: Uint8Array[] = [];
    const head = Buffer.from(`    ${JSON.stringify(pack(message, parts, this.#ends))}`);
    head.writeUInt32LE(head.length - 4);
    this.#sending.queue.push(head);
    for (const part of parts) this.#sending.queue.push(part);
    this.#activeAt = now();
    if (this.#write()) this.#wakeOther();
    if (this.#sending.queue.length > 0) this.#lookAgain();
  }

  /** Looks for messages in every turn of the event loop, for this long from now. */
  stayAwake(ms: number): void {
    this.#pollUntil = MAY_SPIN && ms > 0 ? now() + ms : 0;
    if (this.#pollUntil > 0) this.#lookAgain();
  }

  /** Receives and sends what it can. */
  look(): void {
    if (this.#isClosed) return;
    const [hasRead, hasWritten] = [this.#read(), this.#write()];
    // The other side has no use for the room that reading made, unless its ring was nearly full.
    if (hasWritten || hasRead > RING_BYTES - TURN_BYTES) this.#wakeOther();
    const time = now();
    if (hasRead || hasWritten) this.#activeAt = time;
    if (time < this.#pollUntil) {
      if (time - this.#activeAt > UNYIELDING_MS) addon().yieldCore();
      this.#lookAgain();
      return;
    }
    Atomics.store(this.#own, SLEEPS, 1);
    // The other side may have acted before it could see that.
    if (this.#unread() > 0 || (this.#sending.queue.length > 0 && this.#room() > 0)) this.#lookAgain();
  }

  close(): void {
    this.#isClosed = true;
  }

  #lookAgain(): void {
    if (this.#isLookDue) return;
    this.#isLookDue = true;
    Atomics.store(this.#own, SLEEPS, 0);
    setImmediate(this.#lookNow);
  }

  readonly #lookNow = (): void => {
    this.#isLookDue = false;
    const until = Math.min(now() + this.#lookMs, this.#pollUntil);
    while (this.#sending.queue.length === 0 && this.#unread() === 0 && now() < until);
    this.look();
  };

  #wakeOther(): void {
    if (Atomics.exchange(this.#other, SLEEPS, 0) === 1) this.#ends.wakeOther();
  }

  #unread(): number {
    return (Atomics.load(this.#other, WRITTEN) - this.#own[READ]) | 0;
  }

  #room(): number {
    return RING_BYTES - ((this.#own[WRITTEN] - Atomics.load(this.#other, READ)) | 0);
  }

  #write(): number {
    if (this.#sending.queue.length === 0) return 0;
    const copied = this.#sending.copy(this.#outRing, this.#own[WRITTEN], Math.min(this.#room(), TURN_BYTES), true);
    Atomics.add(this.#own, WRITTEN, copied);
    return copied;
  }

  /** Returns how much was unread just before it made room, or 0 if it read nothing. */
  #read(): number {
    const most = Math.min(this.#unread(), TURN_BYTES);
    if (most <= 0) return 0;
    let copied = 0;
    for (;;) {
      copied += this.#filling.copy(this.#inRing, this.#own[READ] + copied, most - copied, false);
      if (this.#filling.queue.length > 0) break;
      this.#nextStage();
    }
    Atomics.add(this.#own, READ, copied);
    return this.#unread() + copied;
  }

  #nextStage(): void {
    const { queue } = this.#filling;
    if (this.#stage === 'length') {
      this.#stage = 'json';
      this.#json = Buffer.allocUnsafe(this.#length.readUInt32LE());
      queue.push(this.#json);
    } else if (this.#stage === 'json') {
      this.#stage = 'parts';
      const parts: Uint8Array[] = [];
      this.#message = unpack(JSON.parse(this.#json.toString()), parts, this.#ends);
      for (const part of parts) queue.push(part);
    } else {
      const message = this.#message;
      this.#message = undefined;
      this.#stage = 'length';
      queue.push(this.#length);
      this.#ends.receive(message);
    }
  }
}
