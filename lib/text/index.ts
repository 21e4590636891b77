export { type Embedder, type EmbedMapOptions, embedder } from './embedder.ts';
export type { Progress } from './hub.ts';
export type { TextCallOptions, TextModel, TextOptions } from './open.ts';
export type { Usage } from './policy.ts';
export { type Ranked, type Reranker, type RerankOptions, reranker } from './reranker.ts';
