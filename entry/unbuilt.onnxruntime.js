// The first use of a copy from git. See index.js.
import { createRequire } from 'node:module';

export const { register } = createRequire(import.meta.url)('./onnxruntime.cjs');
