// Reads from a file descriptor or a stream into the caller's memory. Any thread.
import { fstatSync, read, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkInteger, describe, show } from '../check.ts';
import { now, turn } from '../clock.ts';

/** A file descriptor, which is read with no copy in between, or a Node or web stream of bytes. It is never closed. */
export type ByteSource = number | AsyncIterable<Uint8Array>;

/** A descriptor that does not block is asked again at once for this long, and then ever more rarely. */
const EAGER_MS = 0.3;
const MAX_RETRY_MS = 20;

/** The runtimes' reads and searches take a length of 31 bits, so a larger array is handled in parts. */
export const MAX_PART_BYTES = 1 << 30;
/** Files that the kernel makes up refuse a read of megabytes, and some end after the first read, however short. */
const KERNEL_READ_BYTES = 64 << 10;

const codeOf = (error: unknown): unknown => (error as NodeJS.ErrnoException | null)?.code;

export function checkView(owner: string, into: unknown): Uint8Array {
  if (ArrayBuffer.isView(into)) return new Uint8Array(into.buffer, into.byteOffset, into.byteLength);
  throw new TypeError(`${owner} fills a typed array, such as a field of slot.input, not ${show(into)}.`);
}

export class Bytes {
  readonly #owner: string;
  readonly #source: ByteSource;
  /** Undefined for anything but a regular file that states its true size. */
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
      if (!stats.isFile()) return;
      if (this.#hasSize(stats.size)) this.#size = stats.size;
      else this.#pieces = piecesOfKernelFile(source);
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
      throw new TypeError(
        `readAt() of ${this.#owner} needs a regular file. Use read() for a pipe, a stream, or a file of /proc or /sys.`,
      );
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
    if (typeof source !== 'number') this.#pieces ??= source[Symbol.asyncIterator]();
    return this.#pieces ? this.#fromPieces(this.#pieces, into) : fromDescriptor(source as number, into);
  }

  // The files of /proc state a size of 0, and those of /sys one of a page, whatever they hold.
  #hasSize(size: number): boolean {
    if (size > 0) return this.#fill(new Uint8Array(1), size - 1) === 1;
    return this.#fill(new Uint8Array(KERNEL_READ_BYTES), 0) === 0;
  }

  #fill(into: Uint8Array, position: number): number {
    let filled = 0;
    while (filled < into.length) {
      try {
        const part = into.subarray(filled, filled + MAX_PART_BYTES);
        const count = readSync(this.#source as number, part, 0, part.length, position + filled);
        if (count === 0) break;
        filled += count;
      } catch (error) {
        if (codeOf(error) !== 'EINTR') throw error;
      }
    }
    return filled;
  }

  async #fromPieces(pieces: AsyncIterator<unknown>, into: Uint8Array): Promise<number> {
    while (this.#unread.length === 0) {
      const { done, value } = await pieces.next();
      if (done) return 0;
      if (!(value instanceof Uint8Array)) {
        throw new TypeError(
          `${this.#owner} needs a stream of bytes, with no encoding set, but got ${describe(value)}.`,
        );
      }
      this.#unread = value;
    }
    const count = Math.min(into.length, this.#unread.length);
    into.set(this.#unread.subarray(0, count));
    this.#unread = this.#unread.subarray(count);
    return count;
  }
}

// Not a generator, which would end in silence after a read that failed. Each piece is used up before the next is read.
function piecesOfKernelFile(descriptor: number): AsyncIterator<Uint8Array> {
  const buffer = new Uint8Array(KERNEL_READ_BYTES);
  return {
    async next() {
      const count = await fromDescriptor(descriptor, buffer);
      return count === 0 ? { done: true, value: undefined } : { value: buffer.subarray(0, count) };
    },
  };
}

// Not readSync: a pipe may stay empty for long, and the thread has calls to answer meanwhile.
async function fromDescriptor(descriptor: number, into: Uint8Array): Promise<number> {
  const since = now();
  const part = into.subarray(0, MAX_PART_BYTES);
  for (;;) {
    try {
      return await new Promise<number>((resolve, reject) => {
        read(descriptor, part, 0, part.length, null, (error, count) => (error ? reject(error) : resolve(count)));
      });
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN' && codeOf(error) !== 'EINTR') throw error;
    }
    const waitedMs = now() - since;
    await (waitedMs < EAGER_MS ? turn() : sleep(Math.min(MAX_RETRY_MS, 1 + waitedMs / 16)));
  }
}
