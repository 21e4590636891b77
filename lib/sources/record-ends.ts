// Finds where records end: at each delimiter that is not inside quotes. Any thread.
import { type Bytes, MAX_PART_BYTES } from './bytes.ts';

export interface Syntax {
  readonly delimiter: number;
  readonly quote: number | undefined;
  /** For each byte, 1 if a field starts after it. */
  readonly separators: Uint8Array;
}

const FIRST_LOOK_BYTES = 256;
const LOOK_BACK_BYTES = 64 << 10;

// Where a scan stands. A quote opens a field only at its start. A closing quote leads there too, so that a doubled one
// opens the field again. The last three states follow a byte-order mark, after which the first field starts.
export const FIELD_START = 0;
const UNQUOTED = 1;
const QUOTED = 2;
const SOURCE_START = 3;
const STATES = [0, 1, 2, 3, 4, 5];
const MARK = [0xef, 0xbb, 0xbf];

/** The state after `bytes[from..to)`, which has no quote. */
function afterText({ separators }: Syntax, state: number, bytes: Buffer, from: number, to: number): number {
  for (; state >= SOURCE_START && from < to && bytes[from] === MARK[state - SOURCE_START]; from++)
    state = (state + 1) % STATES.length;
  if (state === QUOTED || from === to) return state;
  return separators[bytes[to - 1]] ? FIELD_START : UNQUOTED;
}

function afterQuote(state: number): number {
  if (state === QUOTED) return FIELD_START;
  return state === FIELD_START || state === SOURCE_START ? QUOTED : UNQUOTED;
}

/** Reads on from one place in a source. */
export class RecordEnds {
  state: number;
  readonly #syntax: Syntax;
  #previous: number;

  constructor(syntax: Syntax, state = SOURCE_START, previous = syntax.delimiter) {
    this.#syntax = syntax;
    this.state = state;
    this.#previous = previous;
  }

  /** Whether the next byte starts a record. */
  get atStart(): boolean {
    return this.state !== QUOTED && this.#previous === this.#syntax.delimiter;
  }

  /** Takes the next bytes, and gives the places just after their first and last record's ends, or 0 if none ends. */
  scan(bytes: Buffer): { first: number; last: number } {
    const found = { first: 0, last: 0 };
    for (let from = 0; from < bytes.length; from += MAX_PART_BYTES) {
      const [first, last] = this.#scanPart(bytes.subarray(from, from + MAX_PART_BYTES));
      if (first < 0) continue;
      found.first ||= from + first + 1;
      found.last = from + last + 1;
    }
    return found;
  }

  #scanPart(bytes: Buffer): [number, number] {
    const syntax = this.#syntax;
    const { delimiter, quote } = syntax;
    this.#previous = bytes[bytes.length - 1];
    if (quote === undefined || !bytes.includes(quote)) {
      this.state = afterText(syntax, this.state, bytes, 0, bytes.length);
      return this.state === QUOTED ? [-1, -1] : [bytes.indexOf(delimiter), bytes.lastIndexOf(delimiter)];
    }
    let [first, last, state, textFrom] = [-1, -1, this.state, 0];
    for (let i = 0; i < bytes.length; i++) {
      const byte = bytes[i];
      if (byte === quote) {
        state = afterQuote(afterText(syntax, state, bytes, textFrom, i));
        textFrom = i + 1;
      } else if (byte === delimiter && state !== QUOTED) {
        if (first < 0) first = i;
        last = i;
      }
    }
    this.state = afterText(syntax, state, bytes, textFrom, bytes.length);
    return [first, last];
  }
}

/** Gives a function that starts a scan at any multiple of `step` in a regular file. */
export function recordEndsInFile(file: Bytes, syntax: Syntax, step: number): (mark: number) => RecordEnds {
  const { quote } = syntax;
  const known = new Map([[0, SOURCE_START]]);
  const block = Buffer.alloc(quote === undefined ? 1 : LOOK_BACK_BYTES);

  function after(state: number, bytes: Buffer): number {
    const ends = new RecordEnds(syntax, state);
    ends.scan(bytes);
    return ends.state;
  }

  // Looks back until the state there no longer matters, or else as far as a mark that is known.
  function stateAt(mark: number): number {
    // The state at the mark, for each state at `to`.
    let outcomes = STATES;
    let to = mark;
    for (let size = FIRST_LOOK_BYTES; !known.has(to) && new Set(outcomes).size > 1; size *= 2) {
      const from = Math.max(to - Math.min(size, LOOK_BACK_BYTES), (Math.ceil(to / step) - 1) * step);
      const bytes = block.subarray(0, file.at(from, block.subarray(0, to - from)));
      // Most states lead to the same one within a few bytes, so the rest is scanned only once for them.
      const heads = STATES.map((state) => after(state, bytes.subarray(0, 4)));
      const rests = STATES.map((state) => (heads.includes(state) ? outcomes[after(state, bytes.subarray(4))] : 0));
      outcomes = heads.map((state) => rests[state]);
      to = from;
    }
    return outcomes[known.get(to) ?? 0];
  }

  return (mark) => {
    if (mark === 0) return new RecordEnds(syntax);
    if (quote !== undefined) known.set(mark, stateAt(mark));
    file.at(mark - 1, block.subarray(0, 1));
    return new RecordEnds(syntax, known.get(mark) ?? UNQUOTED, block[0]);
  };
}
