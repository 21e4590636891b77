// Cuts a file or a stream into chunks at the ends of records. Any thread.
import { checkInteger, checkOptions, show } from '../check.ts';
import { type ByteSource, Bytes, checkView } from './bytes.ts';
import { FIELD_START, RecordEnds, recordEndsInFile, type Syntax } from './record-ends.ts';

/** What one read put in the array. Unless a record had to be split, `begin` is 0 and `end` is `length`. */
export interface Records {
  /** Where the first byte lies in the source. */
  readonly offset: number;
  /** How many bytes were read. */
  readonly length: number;
  /** Where the whole records begin. The bytes before it finish a record that an earlier chunk began. */
  readonly begin: number;
  /** Where the whole records end. The bytes after it belong to a record that is not finished yet. */
  readonly end: number;
}

/** The chunks of either method, joined in order, are the source. */
export interface RecordReader {
  /** How many chunks `readAt` cuts a regular file into. Undefined for a pipe or a stream. */
  readonly count: number | undefined;
  /** The next chunk, or null at the end. From a source that has run dry it gives the whole records that have come. */
  read(into: ArrayBufferView): Promise<Records | null>;
  /** Chunk number `chunk` of a regular file, or null past the last. It blocks, and any number of threads may read. */
  readAt(chunk: number, into: ArrayBufferView): Records | null;
}

/** Options of {@link recordReader}. */
export interface RecordOptions {
  /** The byte that ends a record. Default 10, a line feed. */
  delimiter?: number;
  /** The byte or ASCII character that quotes a field, as `'"'` does in CSV. No record ends inside quotes. Default: none. */
  quote?: number | string;
  /** The ASCII characters after which a quote opens a field. Default: `,`, `;`, `|`, tab and the other control characters. */
  separators?: string;
}

/** What a pipe holds. A shorter read has emptied it, and the next may take long. */
const PIPE_BYTES = 64 << 10;
const PROBE_BYTES = 4096;
const SEPARATORS = `,;|${String.fromCharCode(...Array(32).keys())}`;

function checkSyntax(options: RecordOptions | undefined): Syntax {
  const {
    delimiter = 10,
    quote: given,
    separators: between = SEPARATORS,
  } = checkOptions('recordReader()', options, ['delimiter', 'quote', 'separators']);
  checkInteger('delimiter', delimiter, 0, 255);
  if (typeof between !== 'string' || Buffer.byteLength(between) !== between.length)
    throw new TypeError(`separators must be a string of ASCII characters, such as ',', not ${show(between)}.`);
  const separators = new Uint8Array(256);
  for (const byte of [delimiter, ...Buffer.from(between)]) separators[byte] = 1;
  if (given === undefined) return { delimiter, quote: undefined, separators };
  if (typeof given !== 'number' && !(typeof given === 'string' && Buffer.byteLength(given) === 1)) {
    throw new TypeError(`quote must be a byte or one ASCII character, such as '"', not ${show(given)}.`);
  }
  const quote = typeof given === 'string' ? given.charCodeAt(0) : checkInteger('quote', given, 0, 255);
  if (quote === delimiter) throw new RangeError(`quote and delimiter must differ, but both are ${quote}.`);
  return { delimiter, quote, separators };
}

// In UTF-16 a line's end is two bytes, and either byte also occurs in other characters.
function refuseUtf16(start: Buffer, { delimiter }: Syntax): void {
  if ((delimiter === 10 || delimiter === 13) && ['fffe', 'feff'].includes(start.toString('hex', 0, 2))) {
    throw new RangeError(
      "recordReader() cannot cut UTF-16 into lines, and the source starts with UTF-16's byte-order mark. Convert it to UTF-8.",
    );
  }
}

/** `first` and `last` are where the chunk's first and last records end, or 0. */
function describe(offset: number, length: number, first: number, last: number, continued: boolean, isLast: boolean) {
  return { offset, length, begin: continued ? first || (isLast ? length : 0) : 0, end: isLast ? length : last };
}

/** Reads chunks of up to `chunkBytes`. `readAt` may split a record longer than an eighth of that; `read`, than all. */
export function recordReader(source: ByteSource, chunkBytes: number, options?: RecordOptions): RecordReader {
  checkInteger('chunkBytes', chunkBytes, 1);
  const syntax = checkSyntax(options);
  const bytes = new Bytes('recordReader()', source);

  // A Buffer, for its native searches.
  const room = (into: ArrayBufferView): Buffer => {
    const view = checkView('recordReader()', into);
    if (view.length >= chunkBytes) return Buffer.from(view.buffer, view.byteOffset, chunkBytes);
    throw new RangeError(`An array of ${view.length} bytes cannot hold a chunk of ${chunkBytes}.`);
  };

  // A cut depends on the file alone, so that neighbours agree on it without a word: it is the first start of a
  // record within `reach` of a multiple of `step`, or else that multiple.
  const reach = Math.floor(chunkBytes / 8);
  const step = chunkBytes - reach;
  const size = bytes.size ?? 0;
  const probe = Buffer.alloc(PROBE_BYTES);
  const endsFrom = recordEndsInFile(bytes, syntax, step);
  const cut = (chunk: number): { at: number; splits: boolean } => {
    const mark = chunk * step;
    if (mark === 0 || mark >= size) return { at: Math.min(mark, size), splits: false };
    const ends = endsFrom(mark);
    if (ends.atStart) return { at: mark, splits: false };
    for (let from = mark; from < mark + reach; from += PROBE_BYTES) {
      const count = bytes.at(from, probe.subarray(0, Math.min(PROBE_BYTES, mark + reach - from)));
      const { first } = ends.scan(probe.subarray(0, count));
      if (first > 0) return { at: from + first, splits: false };
      if (from + count === size) return { at: size, splits: false };
    }
    return { at: mark, splits: true };
  };

  const endsInOrder = new RecordEnds(syntax);
  let carried: Uint8Array = new Uint8Array(0);
  let offset = 0;
  let continued = false;
  let ended = false;

  return {
    count: bytes.size === undefined ? undefined : Math.ceil(size / step),
    read: (into) =>
      bytes.alone(async () => {
        const view = room(into);
        view.set(carried);
        let filled = carried.length;
        let firstEnd = 0;
        let whole = 0;
        while (!ended && filled < chunkBytes) {
          const count = await bytes.some(view.subarray(filled));
          const { first, last } = endsInOrder.scan(view.subarray(filled, filled + count));
          if (first > 0) [firstEnd, whole] = [firstEnd || filled + first, filled + last];
          ended = count === 0;
          filled += count;
          if (whole > 0 && count < PIPE_BYTES) break;
        }
        if (filled === 0) return null;
        if (offset === 0) refuseUtf16(view.subarray(0, filled), syntax);
        const length = ended || whole === 0 ? filled : whole;
        const records = describe(offset, length, firstEnd, whole, continued, ended);
        carried = new Uint8Array(view.subarray(length, filled));
        offset += length;
        continued = records.end < length;
        return records;
      }),
    readAt(chunk, into) {
      const view = room(into);
      const [from, to] = [cut(checkInteger('chunk', chunk, 0)), cut(chunk + 1)];
      const length = bytes.at(from.at, view.subarray(0, to.at - from.at));
      if (chunk * step >= size) return null;
      if (chunk === 0) refuseUtf16(view.subarray(0, length), syntax);
      if (!from.splits && !to.splits) return { offset: from.at, length, begin: 0, end: length };
      const ends = from.splits || from.at === 0 ? endsFrom(from.at) : new RecordEnds(syntax, FIELD_START);
      const { first, last } = ends.scan(view.subarray(0, length));
      return describe(from.at, length, first, last, from.splits, to.at === size);
    },
  };
}
