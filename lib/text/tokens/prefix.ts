/** Copying a text of up to this many characters for each token costs less than looking for a place to cut it. */
const CHEAP_PER_TOKEN = 32;

/**
 * A beginning of the text that has the same first `maxTokens` ids, and more ids than that. It needs no tokenizer, so the
 * calling thread can use it to avoid copying a huge text. It rests on each word having a token, so a text with few
 * spaces comes back whole. Of a pair, cut only one text, and only if the other has at most `maxTokens` tokens: the
 * longer of two long texts keeps one token more.
 */
export function prefixFor(text: string, maxTokens: number): string {
  if (text.length <= CHEAP_PER_TOKEN * maxTokens) return text;
  const beginning = text.slice(0, 32 * CHEAP_PER_TOKEN * maxTokens);
  // Chinese has no spaces, but its commas and other marks are a token in every vocabulary.
  const wordEnds = /[\p{L}\p{N}](?:[，！？；]|[!-~。」]?(?=[ \r\n]))/gu;
  // Twice as many words as tokens, since an added token may hold a space.
  for (let words = 0; wordEnds.test(beginning); words++) {
    if (words === 2 * maxTokens) return text.slice(0, wordEnds.lastIndex);
  }
  return text;
}
