// Holds the inputs of waiting calls. It is reused, since fresh memory takes several times as long to fill, and a child
// process can map it, so that a task only has to say where its inputs are.
import { addon } from '../../device/addon/load.ts';

const PAGE_BYTES = 16 << 20;
const MAX_PAGES = 256;
/** One small block keeps a whole page. So beyond this many, pages are taken only while those in use are half full. */
const SPARSE_PAGES = 4;
const ALIGNMENT = 64;
/** Pages that have stayed empty for this long give their memory back. */
const TRIM_MS = 5000;

export const mapPage = (file: number, page: number): ArrayBuffer =>
  addon().mapMemoryFile(file, page * PAGE_BYTES, PAGE_BYTES);

/** Filled from its start, and used again once all its blocks have been freed. */
class Page {
  readonly number: number;
  readonly buffer: ArrayBuffer;
  blocks = 0;
  usedBytes = 0;
  /** How many more rounds of trimming it keeps its memory for, while it is empty. */
  grace = 0;

  constructor(file: number, number: number) {
    this.number = number;
    this.buffer = mapPage(file, number);
  }
}

export interface Block {
  readonly bytes: Uint8Array;
  free(): void;
}

class PageBlock implements Block {
  readonly bytes: Uint8Array;
  readonly #page: Page;
  readonly #freed: (page: Page, length: number) => void;

  constructor(page: Page, length: number, freed: (page: Page, length: number) => void) {
    this.bytes = new Uint8Array(page.buffer, page.usedBytes, length);
    this.#page = page;
    this.#freed = freed;
    page.usedBytes += Math.ceil(length / ALIGNMENT) * ALIGNMENT;
    page.blocks++;
  }

  free(): void {
    this.#freed(this.#page, this.bytes.length);
  }
}

export class CallMemory {
  readonly file = addon().createMemoryFile(MAX_PAGES * PAGE_BYTES);
  readonly #numbers = new Map<ArrayBufferLike, number>();
  readonly #empty: Page[] = [];
  #current: Page | undefined;
  #trimmer: NodeJS.Timeout | undefined;
  #liveBytes = 0;
  #isClosed = false;

  /** Its bytes are not cleared. Free it once. */
  allocate(length: number): Block {
    const page = this.#pageFor(length);
    // A child gets a copy of such a block.
    if (!page) return { bytes: new Uint8Array(length), free() {} };
    this.#current = page;
    this.#liveBytes += length;
    return new PageBlock(page, length, this.#freed);
  }

  /** The number of the page, if this buffer is one. */
  pageOf(buffer: ArrayBufferLike): number | undefined {
    return this.#numbers.get(buffer);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#trimmer);
    addon().clearMemoryFile(this.file, 0, MAX_PAGES * PAGE_BYTES);
    addon().closeMemoryFile(this.file);
  }

  #pageFor(length: number): Page | undefined {
    if (this.#current && this.#current.usedBytes + length <= PAGE_BYTES) return this.#current;
    const pagesInUse = this.#numbers.size - this.#empty.length;
    if (length > PAGE_BYTES || pagesInUse >= SPARSE_PAGES + (2 * this.#liveBytes) / PAGE_BYTES) return undefined;
    return this.#empty.pop() ?? this.#addPage();
  }

  #addPage(): Page | undefined {
    if (this.#numbers.size === MAX_PAGES) return undefined;
    const page = new Page(this.file, this.#numbers.size);
    this.#numbers.set(page.buffer, page.number);
    return page;
  }

  readonly #freed = (page: Page, length: number): void => {
    this.#liveBytes -= length;
    if (--page.blocks > 0) return;
    page.usedBytes = 0;
    if (page === this.#current || this.#isClosed) return;
    page.grace = 2;
    this.#empty.push(page);
    this.#trimmer ??= setTimeout(this.#trim, TRIM_MS).unref();
  };

  // Clearing a page takes about a millisecond, so each turn of the event loop clears one.
  readonly #trim = (): void => {
    const stale = this.#empty.find(({ grace }) => grace === 1);
    if (stale) {
      stale.grace = 0;
      addon().clearMemoryFile(this.file, stale.number * PAGE_BYTES, PAGE_BYTES);
      this.#trimmer = setTimeout(this.#trim, 1).unref();
      return;
    }
    const recent = this.#empty.filter(({ grace }) => grace === 2);
    for (const page of recent) page.grace = 1;
    this.#trimmer = recent.length > 0 ? setTimeout(this.#trim, TRIM_MS).unref() : undefined;
  };
}
