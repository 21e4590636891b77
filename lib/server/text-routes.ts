// OpenAI's embeddings and list of models, and Cohere's reranking.
import { badRequest, JSON_HEADERS, json, Refusal, type Reply } from './exchange.ts';
import { parseObject } from './json.ts';
import { MAX_QUERY_CHARACTERS, MAX_TEXTS, type Share, tooLarge } from './limits.ts';
import { findModel, type Served } from './models.ts';
import { NUMBER_BYTES, notFinite, writeVectors } from './vectors.ts';

/** What a text holds while it waits, beside its characters. */
const TEXT_BYTES = 512;
const STARTED = Math.floor(Date.now() / 1000);

const isString = (value: unknown): value is string => typeof value === 'string';

function checkCount(field: string, value: unknown, max: number): number | undefined {
  if (value == null) return undefined;
  if (Number.isInteger(value) && (value as number) >= 1 && (value as number) <= max) return value as number;
  throw badRequest(`'${field}' must be a whole number from 1 to ${max}.`);
}

function textsOf(input: unknown): string[] | number[][] {
  if (isString(input)) return [input];
  if (Array.isArray(input) && input.length > 0) {
    if (typeof input[0] === 'number') return [input];
    if (input.length > MAX_TEXTS) throw tooLarge('texts', MAX_TEXTS);
    if (input.every(isString) || input.every(Array.isArray)) return input;
  }
  throw badRequest("'input' must be a text, a list of token ids, or a list of one or more of either.");
}

// This is not async, so that nothing refers to the body while its texts wait.
export function embeddings(
  models: readonly Served[],
  body: Uint8Array,
  share: Share,
  signal: AbortSignal,
): Promise<Reply> {
  const request = parseObject(body);
  const { name, service: embed } = findModel(models, 'embedder', request.model);
  const texts = textsOf(request.input);
  const format = request.encoding_format ?? 'float';
  if (format !== 'float' && format !== 'base64') throw badRequest("'encoding_format' must be 'float' or 'base64'.");
  const dimensions = checkCount('dimensions', request.dimensions, embed.dimensions) ?? Infinity;
  const areIds = !isString(texts[0]);
  const vectorBytes = embed.dimensions * (Float32Array.BYTES_PER_ELEMENT + NUMBER_BYTES[format]);
  share.reserve(texts.length * (TEXT_BYTES + vectorBytes) + (areIds ? 4 * body.length : 0));

  const options = { signal, usage: { tokens: 0 } };
  const made = areIds ? embed.ids(texts as number[][], options) : embed(texts as string[], options);
  return made.then((vectors) => {
    const { tokens } = options.usage;
    const rest = `"model":${JSON.stringify(name)},"usage":{"prompt_tokens":${tokens},"total_tokens":${tokens}}`;
    return { status: 200, headers: JSON_HEADERS, body: writeVectors(vectors, dimensions, format, rest) };
  });
}

export function rerank(models: readonly Served[], body: Uint8Array, share: Share, signal: AbortSignal): Promise<Reply> {
  const { model, query, documents, top_n, return_documents } = parseObject(body);
  const { name, service } = findModel(models, 'reranker', model);
  if (!isString(query)) throw badRequest("'query' must be a string.");
  if (query.length > MAX_QUERY_CHARACTERS) throw tooLarge('characters in its query', MAX_QUERY_CHARACTERS);
  const texts = Array.isArray(documents) ? documents.map((it) => (isString(it) ? it : it?.text)) : undefined;
  if (!texts?.every(isString)) throw badRequest("'documents' must be a list of strings, or of { text }.");
  if (texts.length > MAX_TEXTS) throw tooLarge('documents', MAX_TEXTS);
  const options = { signal, top: checkCount('top_n', top_n, Number.MAX_SAFE_INTEGER), usage: { tokens: 0 } };
  share.reserve(texts.length * (TEXT_BYTES + 2 * query.length));

  return service(query, texts, options).then((ranked) => {
    const results = ranked.map(({ index, score }) => {
      if (!Number.isFinite(score)) throw notFinite();
      return { index, relevance_score: score, ...(return_documents === true && { document: { text: texts[index] } }) };
    });
    return json({ model: name, results, usage: { total_tokens: options.usage.tokens } });
  });
}

const describe = ({ name }: Served) => ({ id: name, object: 'model', created: STARTED, owned_by: 'pinring' });

export function listModels(models: readonly Served[], name: string | undefined): Reply {
  if (name === undefined) return json({ object: 'list', data: models.map(describe) });
  const found = models.find((it) => it.name === name);
  if (found) return json(describe(found));
  throw new Refusal(404, 'There is no such model. /v1/models lists them.', 'model_not_found');
}
