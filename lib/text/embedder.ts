import { checkOptions, describe } from '../check.ts';
import type { Front } from '../service/core/front.ts';
import type { ServiceMapOptions } from '../service/core/options.ts';
import { openText, promptFor, type TextCallOptions, type TextModel, type TextOptions } from './open.ts';
import type { Plan } from './plan.ts';
import { Request } from './policy.ts';

type Vector = Float32Array<ArrayBuffer>;
type Texts = Iterable<string> | AsyncIterable<string>;

/** Options of `embed.map()`. */
export type EmbedMapOptions = ServiceMapOptions & Pick<TextCallOptions, 'prompt'>;

/** Turns texts into vectors. The texts of all its callers share the device's runs. */
export interface Embedder extends TextModel {
  /** The vector of one text. */
  (text: string, options?: TextCallOptions): Promise<Vector>;
  /** The vectors of several, in their order. */
  (texts: readonly string[], options?: TextCallOptions): Promise<Vector[]>;
  /** The vectors of any number of texts, in their order, at low priority and in bounded memory. */
  map(texts: Texts, options?: EmbedMapOptions): AsyncIterableIterator<Vector>;
  /** For texts that the model's own tokenizer has made into ids, special tokens included. */
  ids(texts: readonly (readonly number[])[], options?: Omit<TextCallOptions, 'prompt'>): Promise<Vector[]>;
  /** The length of a vector. */
  readonly dimensions: number;
}

const CALL_KEYS = ['signal', 'priority', 'usage'];
const EMBED_KEYS = [...CALL_KEYS, 'prompt'];
const all = (vectors: Float32Array[]): unknown => vectors;
const only = (vectors: Float32Array[]): unknown => vectors[0];

function withPrompt(texts: Texts, prompt: string): Iterable<Request> | AsyncIterable<Request> {
  const request = (text: string): Request => new Request([text], only, { prompt });
  async function* later(): AsyncIterable<Request> {
    for await (const text of texts) yield request(text);
  }
  function* now(): Iterable<Request> {
    for (const text of texts as Iterable<string>) yield request(text);
  }
  return Symbol.asyncIterator in texts ? later() : now();
}

function makeEmbed(front: Front<Plan>): Omit<Embedder, keyof TextModel> {
  // An async function would cost each call three more microtasks.
  function embedAny(texts: unknown, options: TextCallOptions | undefined): Promise<unknown> {
    try {
      const { prompt, usage, signal, priority } = checkOptions('embed()', options, EMBED_KEYS);
      const settings = { prompt: promptFor(front.info, prompt), usage };
      const request = Array.isArray(texts) ? new Request(texts, all, settings) : new Request([texts], only, settings);
      return front.run(request, { signal, priority });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  const embed = (texts: unknown, options?: TextCallOptions): Promise<unknown> =>
    typeof texts === 'string' && !options ? front.run(texts) : embedAny(texts, options);

  const map: Embedder['map'] = (texts, options) => {
    const { prompt, ...rest } = checkOptions('map()', options, ['prompt', 'signal', 'onError']);
    if (typeof texts !== 'object' || !texts)
      throw new TypeError(`map() takes an iterable of texts, not ${describe(texts)}.`);
    const text = promptFor(front.info, prompt);
    return front.map(text === undefined ? texts : withPrompt(texts, text), rest);
  };

  const ids: Embedder['ids'] = async (texts, options) => {
    const { usage, ...rest } = checkOptions('ids()', options, CALL_KEYS);
    if (!Array.isArray(texts)) throw new TypeError(`ids() takes a list of lists of ids, not ${describe(texts)}.`);
    return front.run(new Request(texts, all, { areIds: true, usage }), rest);
  };

  const dimensions = { get: () => front.info.dimensions, enumerable: true };
  return Object.defineProperty(Object.assign(embed, { map, ids }), 'dimensions', dimensions) as Embedder;
}

/** Loads a model from a folder, or by its name on the Hugging Face Hub. Its vectors are those of sentence-transformers. */
export function embedder(source: string | URL, options?: TextOptions): Promise<Embedder> {
  return openText('embedder()', 'SentenceTransformer', source, options, makeEmbed) as Promise<Embedder>;
}
