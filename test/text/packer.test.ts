// A GPU's runs are rounded up and filled, which the CPU device's never are. The packing itself needs no device.
import { ok, strictEqual } from 'node:assert';
import { expect, test } from 'vitest';
import { countWords, fieldsOf } from '../../lib/text/fields.ts';
import { Packer } from '../../lib/text/packer.ts';
import { MAX_TEXTS, TOO_LONG } from '../../lib/text/plan.ts';
import { roundTokens, SMALL_TOKENS } from '../../lib/text/shapes.ts';

const STALE = -7;
let seed = 1;
function below(limit) {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return Math.floor((seed / 2 ** 32) * limit);
}
const oneOf = (...values) => values[below(values.length)];

/** It puts no special tokens around a text, and every string is too long for it. */
const tokenizer = { wasCut: true, encode: (text) => Math.min(1, text.length) };

function check(plan, items, words, packed) {
  const { tokens, texts, longest, lengths } = packed;
  ok(lengths.length > 0 && lengths.length <= texts && texts <= MAX_TEXTS && tokens <= plan.runTokens);
  ok(longest > 0 && longest <= (plan.bert ? Math.max(SMALL_TOKENS, plan.maxTokens) : plan.maxTokens));
  const end = countWords(plan, packed);
  ok(end <= words.length && !words.subarray(0, end).includes(STALE) && words.subarray(end).every((it) => it === STALE));
  const { owners, shares, wide, ids, places, offsets } = fieldsOf(words, plan, packed);
  const weights = new Float32Array(words.buffer, shares.byteOffset, tokens);
  const startOf = (text) => (plan.bert ? offsets[text] : text * longest);
  ok(startOf(0) === 0 && startOf(texts) === tokens);
  for (let text = 0; text < texts; text++) {
    const [from, to] = [startOf(text), startOf(text + 1)];
    const isItem = text < lengths.length;
    const own = isItem && Array.isArray(items[text]) ? items[text] : [];
    if (isItem) strictEqual(lengths[text], own.length || TOO_LONG);
    ok(from + own.length <= to && to - from <= longest);
    if (isItem && plan.bert) strictEqual(to - from, own.length);
    for (let at = from, i = 0; at < to; at++, i++) {
      const isOwn = i < own.length;
      ok(owners[at] === text && weights[at] === (isOwn ? Math.fround(1 / own.length) : 0));
      if (plan.bert) ok(ids[at] === (own[i] ?? 0) && places[at] === (isOwn ? i : 0));
      else ok(wide[2 * at] === (own[i] ?? 0) && wide[2 * (tokens + at)] === Number(isOwn || i === 0));
    }
  }
}

test.each([true, false])("a GPU's packings are consistent and fit their fields (BERT: %s)", (isBert) => {
  let mostTexts = 0;
  for (let round = 0; round < 60; round++) {
    const maxTokens = oneOf(9, 64, 128, 200, 384, 512, 514, 8192, 50_000);
    const runTokens = roundTokens(Math.max(1.25 * (isBert ? 32_768 : 8192), maxTokens));
    const bert = isBert ? { positions: maxTokens, tokenTypes: 2 } : undefined;
    const plan = { onGpu: true, bert, maxTokens, runTokens, vocabulary: 1000, pooling: 'mean', poolsPrompt: true };
    const most = Math.min(maxTokens, oneOf(1, 4, 30, 128, 129, 513, Infinity));
    const count = Math.min(oneOf(1, 1 + below(40), below(1200) + 1, 1200), Math.ceil((2 * runTokens) / most));
    const idsOf = (length) => Array.from({ length }, () => 1 + below(999));
    let items = Array.from({ length: count }, () => (below(20) ? idsOf(oneOf(most, 1 + below(most))) : 'long'));
    const packer = new Packer(plan, tokenizer);
    const words = new Int32Array(countWords(plan, { tokens: runTokens, texts: MAX_TEXTS }));
    while (items.length > 0) {
      const packed = packer.pack(items, words.fill(STALE));
      check(plan, items, words, packed);
      mostTexts = Math.max(mostTexts, packed.texts);
      items = items.slice(packed.lengths.length);
    }
  }
  expect(mostTexts).toBe(MAX_TEXTS);
});
