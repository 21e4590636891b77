import { checkInteger, checkOptions, describe } from '../check.ts';
import type { Front } from '../service/core/front.ts';
import { openText, promptFor, type TextCallOptions, type TextModel, type TextOptions } from './open.ts';
import type { Plan } from './plan.ts';
import { Request } from './policy.ts';

/** How well one text answers a query. */
export interface Ranked {
  /** The text's place in the list that was given. */
  readonly index: number;
  /** Higher is better. Its range depends on the model. */
  readonly score: number;
}

/** Options of one reranking. */
export interface RerankOptions extends TextCallOptions {
  /** Gives only this many of the best. */
  top?: number;
}

/** Scores texts against a query, by reading each together with it. */
export interface Reranker extends TextModel {
  /** The best comes first. */
  (query: string, texts: readonly string[], options?: RerankOptions): Promise<Ranked[]>;
}

const KEYS = ['top', 'signal', 'priority', 'prompt', 'usage'];

function makeRerank(front: Front<Plan>) {
  return async (query: string, texts: readonly string[], options?: RerankOptions): Promise<Ranked[]> => {
    const { top, prompt, usage, ...rest } = checkOptions('rerank()', options, KEYS);
    if (typeof query !== 'string') throw new TypeError(`The query must be a string, not ${describe(query)}.`);
    if (!Array.isArray(texts)) throw new TypeError(`rerank() takes a list of texts, not ${describe(texts)}.`);
    if (top !== undefined) checkInteger('top', top, 0);
    const rank = (scores: Float32Array[]): Ranked[] =>
      scores
        .map(([score], index) => ({ index, score }))
        .sort((a, b) => b.score - a.score)
        .slice(0, top);
    return front.run(new Request(texts, rank, { query, prompt: promptFor(front.info, prompt), usage }), rest);
  };
}

/** Loads a cross-encoder from a folder, or by its name on the Hugging Face Hub. Its scores are those of sentence-transformers. */
export function reranker(source: string | URL, options?: TextOptions): Promise<Reranker> {
  return openText('reranker()', 'CrossEncoder', source, options, makeRerank);
}
