// The models of tokenizer.json, which split one word into ids. Every word that the cache lacks comes here, and with the
// models of @huggingface/tokenizers those words would take most of the time.

import { type Json, unsupported } from './description.ts';
import { BPE } from './library.ts';
import { PairTable } from './pair-table.ts';

export interface Model {
  /** Appends the word's ids. */
  encode(word: string, ids: number[]): void;
  idOf(token: string): number | undefined;
}

const { ROOT } = PairTable;

/** The value of a word's node is `idOf` its index. */
function trieOf(words: string[], idOf: (index: number) => number): PairTable {
  const trie = new PairTable(words.reduce((sum, word) => sum + word.length, 2));
  words.forEach((word, index) => {
    if (word) trie.set(trie.addWord(word), idOf(index));
  });
  return trie;
}

function lookUp(trie: PairTable, word: string): number | undefined {
  let node = ROOT;
  for (let i = 0; i < word.length && node !== -1; i++) node = trie.find(node, word.charCodeAt(i));
  return node < 0 || trie.get(node) < 0 ? undefined : trie.get(node);
}

const trieOfVocabulary = (vocab: Record<string, number>) => {
  const words = Object.keys(vocab);
  return trieOf(words, (index) => vocab[words[index]]);
};

/** Takes the longest piece again and again. A word that cannot be spelled so is unknown as a whole. */
function wordPiece({
  vocab,
  unk_token,
  continuing_subword_prefix = '##',
  max_input_chars_per_word = 100,
}: Json): Model {
  const trie = trieOfVocabulary(vocab);
  const continuing = trie.addWord(continuing_subword_prefix);
  const unknown = lookUp(trie, unk_token);
  if (unknown === undefined) throw unsupported(`no ${unk_token} in its vocabulary`);
  const spell = (word: string, ids: number[]) => {
    for (let start = 0; start < word.length; ) {
      let id = -1;
      let node = start === 0 ? ROOT : continuing;
      for (let at = start; at < word.length; at++) {
        node = trie.find(node, word.charCodeAt(at));
        if (node < 0) break;
        if (trie.get(node) < 0) continue;
        id = trie.get(node);
        start = at + 1;
      }
      if (id < 0) return false;
      ids.push(id);
    }
    return true;
  };
  return {
    idOf: (token) => lookUp(trie, token),
    encode(word, ids) {
      const before = ids.length;
      const isTooLong = word.length > max_input_chars_per_word && [...word].length > max_input_chars_per_word;
      if (!isTooLong && spell(word, ids)) return;
      ids.length = before;
      ids.push(unknown);
    },
  };
}

/** SentencePiece scores an unknown character this far below its worst piece. */
const UNKNOWN_PENALTY = 10;

/** Finds the pieces whose scores have the highest sum, by Viterbi's algorithm. */
function unigram(model: Json): Model {
  const { unk_id: unknown } = model;
  if (model.byte_fallback || typeof unknown !== 'number') throw unsupported('a Unigram model without an unknown token');
  const vocab: [string, number][] = model.vocab;
  const trie = trieOf(
    vocab.map(([piece]) => piece),
    (id) => id,
  );
  return searchUnigram(trie, new Float64Array(vocab.map(([, score]) => score)), unknown);
}

/** Apart from `unigram`, so that its closures do not keep the parsed file alive. */
function searchUnigram(trie: PairTable, scores: Float64Array, unknown: number): Model {
  const unknownScore = scores.reduce((a, b) => Math.min(a, b)) - UNKNOWN_PENALTY;
  // For each position, the best way to reach it: its score, and the start and id of its last piece.
  let best = new Float64Array(0);
  let starts = new Int32Array(0);
  let pieces = new Int32Array(0);
  const offer = (start: number, end: number, id: number, score: number) => {
    if (best[start] + score <= best[end]) return;
    best[end] = best[start] + score;
    starts[end] = start;
    pieces[end] = id;
  };
  return {
    idOf: (token) => lookUp(trie, token),
    encode(word, ids) {
      const { length } = word;
      if (best.length <= length) {
        best = new Float64Array(2 * length + 1);
        starts = new Int32Array(best.length);
        pieces = new Int32Array(best.length);
      }
      for (let at = 1; at <= length; at++) best[at] = Number.NEGATIVE_INFINITY;
      for (let start = 0, next = 0; start < length; start = next) {
        next += (word.codePointAt(start) as number) > 0xffff ? 2 : 1;
        let isKnown = false;
        for (let at = start, node = ROOT; at < length; at++) {
          node = trie.find(node, word.charCodeAt(at));
          if (node < 0) break;
          const id = trie.get(node);
          if (id < 0) continue;
          offer(start, at + 1, id, scores[id]);
          isKnown ||= at + 1 === next;
        }
        if (!isKnown) offer(start, next, unknown, unknownScore);
      }
      // Unknown characters in a row make one token.
      const backwards: number[] = [];
      for (let end = length; end > 0; end = starts[end]) {
        if (pieces[end] !== unknown || backwards.at(-1) !== unknown) backwards.push(pieces[end]);
      }
      for (let i = backwards.length - 1; i >= 0; i--) ids.push(backwards[i]);
    },
  };
}

/** Searching all pairs for each merge beats the package's heap up to about this length. */
const SHORT_WORD = 256;
const NO_MERGE = 0x7fffffff;

/** Merges neighbours in the order of the list of merges. Long words, and all that is unusual, go to the package. */
function bpe(model: Json): Model {
  if (model.dropout || model.continuing_subword_prefix) throw unsupported('BPE with dropout or a prefix');
  const vocab = new Map<string, number>(Object.entries(model.vocab));
  const ranks = new PairTable(2 * model.merges.length);
  const mergedIds = Int32Array.from(model.merges, (merge: string | string[], rank) => {
    const [left, right] = typeof merge === 'string' ? merge.split(' ') : merge;
    ranks.set(ranks.add(vocab.get(left) as number, vocab.get(right) as number), rank);
    return vocab.get(left + right) as number;
  });
  const characterIds = new Int32Array(0x10000).fill(-1);
  for (const [token, id] of vocab) if (token.length === 1) characterIds[token.charCodeAt(0)] = id;

  const symbols = new Int32Array(SHORT_WORD);
  /** The rank of merging each symbol with the next. */
  const pairs = new Int32Array(SHORT_WORD);
  const rankAt = (at: number) => {
    const slot = ranks.find(symbols[at], symbols[at + 1]);
    return slot < 0 ? NO_MERGE : ranks.get(slot);
  };
  const merge = (word: string, ids: number[]) => {
    let last = word.length - 1;
    for (let at = 0; at <= last; at++) {
      symbols[at] = characterIds[word.charCodeAt(at)];
      if (symbols[at] < 0) return false;
    }
    for (let at = 0; at < last; at++) pairs[at] = rankAt(at);
    while (last > 0) {
      let first = 0;
      for (let at = 1; at < last; at++) if (pairs[at] < pairs[first]) first = at;
      if (pairs[first] === NO_MERGE) break;
      symbols[first] = mergedIds[pairs[first]];
      for (let at = first + 1; at < last; at++) {
        symbols[at] = symbols[at + 1];
        pairs[at] = pairs[at + 1];
      }
      last--;
      if (first > 0) pairs[first - 1] = rankAt(first - 1);
      if (first < last) pairs[first] = rankAt(first);
    }
    for (let at = 0; at <= last; at++) ids.push(symbols[at]);
    return true;
  };

  const isPlain = !model.end_of_word_suffix && !model.ignore_merges;
  let library: ((words: string[]) => string[]) | undefined;
  return {
    idOf: (token) => vocab.get(token),
    encode(word, ids) {
      if (isPlain && word.length <= SHORT_WORD && merge(word, ids)) return;
      library ??= new BPE(model);
      for (const token of library([word])) ids.push(vocab.get(token) as number);
    },
  };
}

export function openModel(model: Json): Model {
  // Older files leave the type out.
  const type = model.type ?? (model.merges ? 'BPE' : Array.isArray(model.vocab) ? 'Unigram' : 'WordPiece');
  if (type === 'WordPiece') return wordPiece(model);
  if (type === 'Unigram') return unigram(model);
  if (type === 'BPE') return bpe(model);
  throw unsupported(`a ${type} model`);
}
