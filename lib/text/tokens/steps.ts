// A tokenizer's steps in their order, with no cache and no limit. The rest of this folder gives the same ids sooner.
import { type AddedToken, type Description, unsupported } from './description.ts';
import { openModel } from './models.ts';
import { type Normalizer, openNormalizer, trimEnd } from './normalizers.ts';
import { openPreTokenizer } from './pre-tokenizers.ts';

export interface Steps {
  /** The ids of a text, without special tokens around them. */
  encode(text: string): number[];
  normalize: Normalizer;
  idOf(token: string): number;
  /** Each added token, as it is written and as it is looked for. */
  addedTexts: string[];
  isUnigram: boolean;
}

type Step = (text: string, isFirst: boolean, ids: number[]) => void;

const WORD_CHARACTER = String.raw`[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]`;
const ENDS_IN_WORD = new RegExp(`${WORD_CHARACTER}$`, 'u');
const STARTS_IN_WORD = new RegExp(`^${WORD_CHARACTER}`, 'u');

const isInWord = (text: string, start: number, end: number) =>
  ENDS_IN_WORD.test(text.slice(Math.max(0, start - 2), start)) || STARTS_IN_WORD.test(text.slice(end, end + 2));

/** Finds the tokens, longest first, and hands what lies between them to `next`. */
function findTokens(tokens: (AddedToken & { id: number })[], next: Step): Step {
  const byText = new Map(tokens.map((token) => [token.content, token]));
  const texts = [...byText.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
  const pattern = new RegExp(texts.map((it) => it.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|') || '[]', 'g');
  return (text, isFirst, ids) => {
    let from = 0;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      const { id, single_word, lstrip, rstrip } = byText.get(match[0]) as (typeof tokens)[number];
      if (single_word && isInWord(text, match.index, pattern.lastIndex)) continue;
      const before = lstrip ? trimEnd(text.slice(from, match.index)) : text.slice(from, match.index);
      if (before) next(before, isFirst && from === 0, ids);
      ids.push(id);
      from = pattern.lastIndex;
      if (rstrip) from += text.slice(from).search(/\P{White_Space}|$/u);
    }
    if (from < text.length) next(text.slice(from), isFirst && from === 0, ids);
  };
}

export function openSteps(description: Description): Steps {
  const normalize = openNormalizer(description.normalizers);
  const split = openPreTokenizer(description.preTokenizers);
  const model = openModel(description.model);

  const addedIds = new Map(description.added.map(({ content, id }) => [content, id]));
  const findId = (token: string) => model.idOf(token) ?? addedIds.get(token);
  // A special token that has no id in the files has no row in the weights either, so its spelling stays text.
  const added = description.added.map((it) => ({ ...it, id: findId(it.content) ?? -1 })).filter(({ id }) => id >= 0);
  const raw = added.filter((token) => !token.normalized);
  const normalized = added.filter((it) => it.normalized).map((it) => ({ ...it, content: normalize(it.content) }));

  const afterNormalizing = findTokens(normalized, (text, isFirst, ids) => {
    for (const word of split(text, isFirst)) model.encode(word, ids);
  });
  const run = findTokens(raw, (text, isFirst, ids) => afterNormalizing(normalize(text), isFirst, ids));
  return {
    normalize,
    isUnigram: Array.isArray(description.model.vocab),
    addedTexts: [...added, ...normalized].map(({ content }) => content),
    encode(text) {
      const ids: number[] = [];
      // Python refuses half of a surrogate pair. Here it becomes U+FFFD, as it does in a file or a request.
      run(text.toWellFormed(), true, ids);
      return ids;
    },
    idOf(token) {
      const id = findId(token);
      if (id === undefined) throw unsupported(`no ${token} in its vocabulary`);
      return id;
    },
  };
}
