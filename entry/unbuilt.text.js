// The first use of a copy from git. See index.js.
import { createRequire } from 'node:module';

export const { embedder, reranker } = createRequire(import.meta.url)('./text.cjs');
