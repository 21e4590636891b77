// The models that a server has, by name.
import type { Service } from 'pinring';
import type { Embedder, Reranker } from 'pinring/text';
import { badRequest, Refusal } from './exchange.ts';

interface Kinds {
  embedder: { service: Embedder };
  reranker: { service: Reranker };
  onnx: { service: Service; maxRows: number | undefined };
}

export type Kind = keyof Kinds;
export type Served<K extends Kind = Kind> = { [Each in K]: { name: string; kind: Each } & Kinds[Each] }[K];

const ROUTES: Record<Kind, string> = { embedder: '/v1/embeddings', reranker: '/v1/rerank', onnx: '/v2/models' };

/** A request may leave the name out if only one model could be meant. */
export function findModel<K extends Kind>(models: readonly Served[], kind: K, name: unknown): Served<K> {
  const named = models.find((it) => it.name === name);
  if (named?.kind === kind) return named as Served<K>;
  if (named) throw badRequest(`The model '${named.name}' is served at ${ROUTES[named.kind]}.`);
  const candidates = models.filter((it) => it.kind === kind);
  if (name == null && candidates.length === 1) return candidates[0] as Served<K>;
  const choices = `The models for ${ROUTES[kind]} are: ${candidates.map((it) => `'${it.name}'`).join(', ') || 'none'}.`;
  if (typeof name !== 'string') throw badRequest(`'model' must be a model's name. ${choices}`);
  throw new Refusal(404, `There is no such model. ${choices}`, 'model_not_found');
}
