// Reads from a file descriptor or a stream into the caller's memory. Any thread.
import { fstatSync, read, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkInteger, show } from '../check.ts';
import { now, turn } from '../clock.ts';

/** A file descriptor, which is read with no copy in between, or a Node or web stream of bytes. It is never closed. */
export type ByteSource = number | AsyncIterable<Uint8Array>;

/** A descriptor that does not block is asked again at once for this long, and then ever more rarely. */
const EAGER_MS = 0.3;
const MAX_RETRY_MS = 20;

const codeOf = (error: unknown): unknown => (error as NodeJS.ErrnoException | null)?.code;

export function checkView(owner: string, into: unknown): Uint8Array {
  if (ArrayBuffer.isView(into)) return new Uint8Array(into.buffer, into.byteOffset, into.byteLength);
  throw new TypeError(`${owner} fills a typed array, such as a field of slot.input, not ${show(into)}.`);
}

export class Bytes {
  readonly #owner: string;
  readonly #source: ByteSource;
  /** Undefined for anything but a regular file. */
  readonly #size: number | undefined;
  #pieces: AsyncIterator<unknown> | undefined;
  #unread: Uint8Array = new Uint8Array(0);
  #busy = false;

  constructor(owner: string, source: ByteSource) {
    this.#owner = owner;
    this.#source = source;
    if (typeof source === 'number') {
      const stats = fstatSync(checkInteger('A file descriptor', source, 0, 2 ** 31 - 1));
      if (stats.isDirectory()) throw new TypeError(`${owner} was given a directory. It reads a file or a pipe.`);
      // The files of /proc have contents, and a size of 0.
      if (stats.isFile() && (stats.size > 0 || this.#fill(new Uint8Array(1), 0) === 0)) this.#size = stats.size;
    } else if (typeof source?.[Symbol.asyncIterator] !== 'function') {
      throw new TypeError(`${owner} reads a file descriptor or a stream, not ${show(source)}. Open a path first.`);
    }
  }

  /** The file's size when it was given, or undefined if the source can only be read in order. */
  get size(): number | undefined {
    return this.#size;
  }

  /** Fills `into` from a place in the file, as far as `size`. Returns the number of bytes. */
  at(position: number, into: Uint8Array): number {
    if (this.#size === undefined) {
      throw new TypeError(`readAt() of ${this.#owner} needs a regular file. Use read() for a pipe or a stream.`);
    }
    const wanted = Math.max(0, Math.min(into.length, this.#size - position));
    if (this.#fill(into.subarray(0, wanted), position) === wanted) return wanted;
    throw new RangeError(`The file had ${this.#size} bytes, and was cut short while it was being read.`);
  }

  /** Runs a series of reads, which another series would tear. */
  async alone<T>(reads: () => Promise<T>): Promise<T> {
    if (this.#busy) throw new TypeError(`The last read() of ${this.#owner} has not finished. Await it first.`);
    this.#busy = true;
    try {
      return await reads();
    } finally {
      this.#busy = false;
    }
  }

  /** Reads at least one byte, or none at the end. */
  some(into: Uint8Array): Promise<number> {
    const source = this.#source;
    return typeof source === 'number' ? fromDescriptor(source, into) : this.#fromStream(source, into);
  }

  #fill(into: Uint8Array, position: number): number {
    let filled = 0;
    while (filled < into.length) {
      try {
        const count = readSync(this.#source as number, into, filled, into.length - filled, position + filled);
        if (count === 0) break;
        filled += count;
      } catch (error) {
        if (codeOf(error) !== 'EINTR') throw error;
      }
    }
    return filled;
  }

  async #fromStream(source: AsyncIterable<unknown>, into: Uint8Array): Promise<number> {
    this.#pieces ??= source[Symbol.asyncIterator]();
    while (this.#unread.length === 0) {
      const { done, value } = await this.#pieces.next();
      if (done) return 0;
      if (!(value instanceof Uint8Array)) {
        throw new TypeError(`${this.#owner} needs a stream of bytes, with no encoding set, but got ${show(value)}.`);
      }
      this.#unread = value;
    }
    const count = Math.min(into.length, this.#unread.length);
    into.set(this.#unread.subarray(0, count));
    this.#unread = this.#unread.subarray(count);
    return count;
  }
}

// Not readSync: a pipe may stay empty for long, and the thread has calls to answer meanwhile.
async function fromDescriptor(descriptor: number, into: Uint8Array): Promise<number> {
  const since = now();
  for (;;) {
    try {
      return await new Promise<number>((resolve, reject) => {
        read(descriptor, into, 0, into.length, null, (error, count) => (error ? reject(error) : resolve(count)));
      });
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN' && codeOf(error) !== 'EINTR') throw error;
    }
    const waitedMs = now() - since;
    await (waitedMs < EAGER_MS ? turn() : sleep(Math.min(MAX_RETRY_MS, 1 + waitedMs / 16)));
  }
}
