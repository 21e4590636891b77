// The first ids of a text that has no boundaries, and may be of any size. Ever longer beginnings of it are encoded, until
// one has enough ids beyond the wanted ones that the cut at its end cannot have changed those.
import type { Steps } from './steps.ts';

/** Returns all the ids of a text, or else at least its first `wanted`, which others may follow that are not to be used. */
export type LongEncoder = (text: string, wanted: number) => number[];

/** More than the 100 tokens into which WordPiece may split the beginning of a word that is unknown as a whole. */
const SPARE_IDS = 128;
/**
 * Unigram splits a word that repeats itself, such as a row of dashes, according to its whole length, and <mask> swallows
 * any number of spaces before it. There, spare ids with fewer different values than this prove nothing, and the text is
 * read on. Past `MAX_REPEATING` characters such a run is taken to end, so its ids may differ from Python's.
 */
const VARIED_IDS = 16;
export const MAX_REPEATING = 65_536;
/** A run of characters that add no ids has the same effect at this length as at any greater one. */
const IDLE_RUN = 256;

// What a run of one character gives.
const IDS = 1;
const NOTHING = 2;
const A_GAP = 3;
const ONE_UNKNOWN = 4;

export function openLongEncoder({ encode, normalize, addedTexts, isUnigram }: Steps): LongEncoder {
  const tokenStarts = new Set(addedTexts.map(([first]) => first));
  const kinds = new Uint8Array(0x110000);
  const kindOf = (character: string) => {
    const normalized = normalize(character);
    if ([character, ...normalized].some((it) => tokenStarts.has(it))) return IDS;
    if (normalized === '' && normalize(`a${character}a`) === normalize('aa')) return NOTHING;
    const { length } = encode(character.repeat(IDLE_RUN / 2));
    return length === 0 ? A_GAP : length <= 2 && encode(character.repeat(IDLE_RUN)).length <= 2 ? ONE_UNKNOWN : IDS;
  };

  /** The text with its idle runs shortened, up to about `length` characters. Returns where it stopped too. */
  const shorten = (text: string, start: number, length: number): [string, number] => {
    const kept: number[] = [];
    let runKind = IDS;
    let run = 0;
    let dropped = 0;
    let at = start;
    while (at < text.length && kept.length < length) {
      const code = text.codePointAt(at) as number;
      at += code > 0xffff ? 2 : 1;
      kinds[code] ||= kindOf(String.fromCodePoint(code));
      const kind = kinds[code];
      if (kind !== NOTHING && (kind !== runKind || kind === IDS)) {
        runKind = kind;
        run = dropped = 0;
      }
      if ((kind === NOTHING ? dropped++ : run++) < IDLE_RUN) kept.push(code);
    }
    return [kept.map((code) => String.fromCodePoint(code)).join(''), at];
  };

  return (text, wanted) => {
    const enough = wanted + SPARE_IDS;
    let end = Math.min(text.length, 2 * enough);
    let beginning = text.slice(0, end);
    for (;;) {
      const ids = encode(beginning);
      if (end >= text.length) return ids;
      const mayChange = beginning.length <= MAX_REPEATING && (isUnigram || /\s{64}/.test(beginning));
      if (ids.length >= enough && (!mayChange || new Set(ids.slice(wanted)).size >= VARIED_IDS)) return ids;
      // Only a text that is long and has given few ids is worth a look at each character.
      if (beginning.length < MAX_REPEATING) {
        end = 2 * beginning.length;
        beginning = text.slice(0, end);
        continue;
      }
      if ((text.codePointAt(end - 1) as number) > 0xffff) beginning += text[end++];
      const [more, stop] = shorten(text, end, beginning.length);
      beginning += more;
      end = stop;
    }
  };
}
