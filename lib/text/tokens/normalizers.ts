// The normalisers of tokenizer.json. Those written here are the ones that @huggingface/tokenizers only approximates.

import { ACCENTS, CONTROLS, IDEOGRAPHS } from './bert-characters.ts';
import { type Json, unsupported } from './description.ts';
import { SequenceNormalizer } from './library.ts';

export type Normalizer = (text: string) => string;

const PRINTABLE_ASCII = /^[ -~]*$/;

/** Python's lowers each character alone, so a word never ends in a final sigma. */
const lowerCase: Normalizer = (text) => text.replaceAll('Σ', 'σ').toLowerCase();

function bert({ clean_text, handle_chinese_chars, lowercase, strip_accents }: Json): Normalizer {
  const [controls, ideographs, accents] = [CONTROLS, IDEOGRAPHS, ACCENTS].map((it) => new RegExp(`[${it}]`, 'gu'));
  return (text) => {
    if (PRINTABLE_ASCII.test(text)) return lowercase ? text.toLowerCase() : text;
    if (clean_text) text = text.replace(controls, '').replace(/\p{White_Space}/gu, ' ');
    if (handle_chinese_chars) text = text.replace(ideographs, ' $& ');
    if (strip_accents ?? lowercase) text = text.normalize('NFD').replace(accents, '');
    return lowercase ? lowerCase(text) : text;
  };
}

/**
 * SentencePiece's table of replacements: the length of a trie, the trie in the double-array form of Darts-clone, and
 * the replacements, each ended by a zero. Returns a lookup of the shortest key that a text starts with.
 */
function readCharsmap(base64: string): (text: string) => string | undefined {
  const bytes = Buffer.from(base64, 'base64');
  const replacementsAt = 4 + bytes.readUInt32LE(0);
  const units = new Int32Array(new Uint8Array(bytes.subarray(4, replacementsAt)).buffer);
  const offsetOf = (unit: number) => (unit >>> 10) << ((unit & 0x200) >>> 6);
  return (text) => {
    let node = offsetOf(units[0]);
    for (const byte of Buffer.from(text)) {
      const unit = units[node ^ byte];
      if (byte === 0 || (unit & 0x800000ff) !== byte) return undefined;
      node ^= byte ^ offsetOf(unit);
      if (unit & 0x100) {
        const start = replacementsAt + (units[node] & 0x7fffffff);
        return bytes.toString('utf8', start, bytes.indexOf(0, start));
      }
    }
    return undefined;
  };
}

/** The characters that can join the one before them in a grapheme of five bytes. */
const JOINS = /[\p{Grapheme_Extend}\p{Mc}\p{Emoji_Modifier}\n\u0e33\u0eb3\u200d]/u;
const MAY_BE_GRAPHEME = new RegExp(`(?=(.${JOINS.source}{1,2}))`, 'gsu');

/** Python's replaces a grapheme of up to five bytes as a whole if it can, and any other by its characters. */
function precompiled({ precompiled_charsmap }: Json): Normalizer {
  if (!precompiled_charsmap) return (text) => text;
  const lookUp = readCharsmap(precompiled_charsmap);
  // What is known of each code unit: 0 nothing yet, 1 it stays as it is, 2 it does not.
  const known = new Uint8Array(0x10000);
  const graphemes = new Intl.Segmenter();
  const byCharacter = (text: string) => {
    let result = '';
    let from = 0;
    for (let at = 0; at < text.length; at++) {
      const code = text.codePointAt(at) as number;
      if (code <= 0xffff) known[code] ||= lookUp(text[at]) === undefined ? 1 : 2;
      if (known[code] === 1) continue;
      const character = String.fromCodePoint(code);
      result += text.slice(from, at) + (lookUp(character) ?? character);
      from = at + character.length;
      at = from - 1;
    }
    return result + text.slice(from);
  };
  // Finding graphemes is slow, and matters only where the table has an entry for something that may be one.
  const needsGraphemes = (text: string) =>
    JOINS.test(text) && [...text.matchAll(MAY_BE_GRAPHEME)].some(([, grapheme]) => lookUp(grapheme) !== undefined);
  return (text) => {
    if (!needsGraphemes(text)) return byCharacter(text);
    let result = '';
    for (const { segment } of graphemes.segment(text)) {
      result += (Buffer.byteLength(segment) < 6 ? lookUp(segment) : undefined) ?? byCharacter(segment);
    }
    return result;
  };
}

function strip({ strip_left, strip_right }: Json): Normalizer {
  return (text) => {
    if (strip_left) text = text.replace(/^\p{White_Space}+/u, '');
    return strip_right ? trimEnd(text) : text;
  };
}

/** Unlike String's own, this takes U+0085 for a space, and not U+FEFF. */
export const trimEnd: Normalizer = (text) => text.replace(/(?<!\p{White_Space})\p{White_Space}+$/u, '');

function normalizer(step: Json): Normalizer {
  if (step.type === 'BertNormalizer') return bert(step);
  if (step.type === 'Precompiled') return precompiled(step);
  if (step.type === 'Lowercase') return lowerCase;
  if (step.type === 'Strip') return strip(step);
  if (!/^(NFK?[CD]|Replace|StripAccents|Prepend)$/.test(step.type)) throw unsupported(`the normalizer ${step.type}`);
  const library = new SequenceNormalizer({ normalizers: [step] });
  return (text) => text && library.normalize(text);
}

export function openNormalizer(steps: Json[]): Normalizer {
  const all = steps.map(normalizer);
  return all.length === 1 ? all[0] : (text) => all.reduce((it, normalize) => normalize(it), text);
}
