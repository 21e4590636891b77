import { MAX_REPEATING } from './long-text.ts';

/** Copying a text of up to this many characters for each token costs less than looking for a place to cut it. */
const CHEAP_PER_TOKEN = 32;
/** Chinese has no spaces, but its commas and other marks are a token in every vocabulary. The rare part is tried first. */
const WORD_END = /[ \r\n，！？；](?<=[\p{L}\p{N}](?:[，！？；]|[!-~。」]?[ \r\n]))/gu;
/** What JSON or base64 has in place of spaces. One token may hold several of these. */
const JOINT = /[!-/:-@[-`{-~](?<=[a-z0-9].)/gi;

/** Where the last of `count` matches ends, or Infinity if there are fewer. */
function endOf(pattern: RegExp, count: number, text: string): number {
  pattern.lastIndex = 0;
  for (let found = 0; found < count; found++) if (!pattern.test(text)) return Infinity;
  return pattern.lastIndex;
}

/**
 * A beginning of the text that has the same first `maxTokens` ids, and more ids than that. It needs no tokenizer, so the
 * calling thread can use it to avoid copying a huge text. A text with few spaces and little ASCII punctuation comes back
 * whole, since some tokenizers make one unknown token of all that and read on after it.
 */
export function prefixFor(text: string, maxTokens: number): string {
  if (text.length <= CHEAP_PER_TOKEN * maxTokens) return text;
  const beginning = text.slice(0, 32 * CHEAP_PER_TOKEN * maxTokens);
  // Twice as many words as tokens, since an added token may hold a space.
  const wordsEnd = endOf(WORD_END, 2 * maxTokens, beginning);
  if (wordsEnd < text.length) return text.slice(0, wordsEnd);
  // This cut may fall inside a word, so it leaves all that long-text.ts would read of one.
  const least = 2 * MAX_REPEATING;
  return text.length <= least ? text : text.slice(0, Math.max(least, endOf(JOINT, 16 * maxTokens, beginning)));
}
