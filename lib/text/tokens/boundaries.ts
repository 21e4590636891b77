// Where a text can be cut into pieces whose ids, one after another, are the ids of the whole. Pieces repeat, so they can
// be cached. A boundary left out costs only speed, and a tokenizer that is not known here has none.
import type { Description } from './description.ts';
import { prependScheme } from './pre-tokenizers.ts';

export interface Boundaries {
  /** By code unit. There is a boundary between `a` and `b` if `(marks[a] >> 4) & marks[b]` is not 0. */
  marks: Uint8Array;
  /** Whether spaces, tabs and line ends give no ids. */
  dropsSpaces: boolean;
}

/** The characters that may stand before a boundary, and those that may then follow. There is room for four rules. */
type Rule = [before: RegExp, after: RegExp];

const NOT_SPACE = /\P{White_Space}/u;
const SPACE = /[ \t\r\n]/;
const ALPHANUMERIC = /[a-z0-9]/i;
const PUNCTUATION = /[!-/:-@[-`{-~]/;
/** Every character after this one is alike to the patterns above. */
const LAST_SPACE = 0x3000;

function rulesFor({ normalizers, preTokenizers, added }: Description, addedTexts: string[]): Rule[] {
  const normalizing = normalizers.map(({ type }) => type).filter((type) => type !== 'Lowercase');
  const steps = [...normalizing, ...preTokenizers.map(({ type }) => type)].join(' ');
  if (added.some((token) => token.single_word)) return [];

  if (/^(NFC )?ByteLevel$/.test(steps)) {
    const [{ use_regex, add_prefix_space }] = preTokenizers;
    const joinsWords = added.some((it) => it.rstrip) || addedTexts.some((it) => /\S\s/.test(it));
    if (use_regex === false || joinsWords) return [];
    if (add_prefix_space) return [[NOT_SPACE, / /]];
    // An apostrophe can belong to the letters after it.
    return [
      [NOT_SPACE, SPACE],
      [ALPHANUMERIC, PUNCTUATION],
      [/[!-&(-/:-@[-`{-~]/, ALPHANUMERIC],
    ];
  }
  if (addedTexts.some((it) => /\s/.test(it))) return [];
  if (steps === 'BertNormalizer BertPreTokenizer') {
    return [
      [NOT_SPACE, SPACE],
      [NOT_SPACE, PUNCTUATION],
      [PUNCTUATION, NOT_SPACE],
    ];
  }
  if (steps === 'Precompiled WhitespaceSplit Metaspace' && prependScheme(preTokenizers[1]) !== 'first') {
    return [[NOT_SPACE, SPACE]];
  }
  return [];
}

export function findBoundaries(description: Description, addedTexts: string[]): Boundaries {
  const rules = rulesFor(description, addedTexts);
  const marks = new Uint8Array(0x10000);
  const inTokens = addedTexts.join('');
  for (let code = 0; code <= LAST_SPACE + 1; code++) {
    const character = String.fromCharCode(code);
    // No cut may fall inside an added token, such as [MASK], so its punctuation is treated as a foreign letter is.
    const like = PUNCTUATION.test(character) && inTokens.includes(character) ? 'é' : character;
    rules.forEach(([before, after], bit) => {
      marks[code] |= ((before.test(like) ? 16 : 0) | (after.test(like) ? 1 : 0)) << bit;
    });
  }
  marks.fill(marks[LAST_SPACE + 1], LAST_SPACE + 1);
  return { marks, dropsSpaces: rules.length > 0 && description.preTokenizers[0].type !== 'ByteLevel' };
}
