// Turns results into output, in order. The host searches only what the device cannot: a line that is split between
// chunks, and a chunk with more matches than its output holds.
import type { Lease } from 'pinring';

const LINE_FEED = 10;

export class Printer {
  searchedOnHostBytes = 0;
  readonly #pattern: Buffer;
  readonly #write: (bytes: Uint8Array) => void;
  #pieces: Uint8Array[] = [];
  #piecesOffset = 0;

  /** `write` must be done with its argument when it returns, since that may be a view of a slot. */
  constructor(pattern: Buffer, write: (bytes: Uint8Array) => void) {
    this.#pattern = pattern;
    this.#write = write;
  }

  add({ input: { bytes }, output, meta }: Lease<typeof import('./grep.job.ts')>): void {
    const { offset, begin, end, length } = meta;
    if (begin > 0) {
      this.#pieces.push(bytes.subarray(0, begin));
      this.flush();
    }
    if (output.total[0] === output.printed.length) this.#write(output.printed);
    else this.#search(Buffer.from(bytes.buffer, bytes.byteOffset + begin, end - begin), offset + begin);
    if (end === length) return;
    if (this.#pieces.length === 0) this.#piecesOffset = offset + end;
    this.#pieces.push(bytes.slice(end));
  }

  /** Ends the line that is in pieces, if there is one. */
  flush(): void {
    this.#search(Buffer.concat(this.#pieces.splice(0)), this.#piecesOffset);
  }

  #search(text: Buffer, offset: number): void {
    this.searchedOnHostBytes += text.length;
    const parts: Uint8Array[] = [];
    for (let from = 0; from < text.length; ) {
      const found = text.indexOf(this.#pattern, from);
      if (found < 0) break;
      const start = found === 0 ? 0 : text.lastIndexOf(LINE_FEED, found - 1) + 1;
      from = text.indexOf(LINE_FEED, found) + 1 || text.length;
      parts.push(Buffer.from(`${offset + start}:`), text.subarray(start, from));
      if (text[from - 1] !== LINE_FEED) parts.push(Uint8Array.of(LINE_FEED));
    }
    this.#write(Buffer.concat(parts));
  }
}
