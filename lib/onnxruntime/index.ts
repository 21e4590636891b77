// Importing this registers the execution provider 'pinring' with every onnxruntime-node that the application has.
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { mainScript } from '../platform/main-script.ts';
import type { Common, Options } from './common.ts';
import { findCopies } from './copies.ts';
import { Session } from './session.ts';

export type { ProviderOptions } from './options.ts';

/** Below zero, a backend serves only the sessions that name it. */
const PRIORITY = -1;
/** A second registration throws, and a program may load this entry both with import and with require. */
const REGISTERED = Symbol.for('pinring.onnxruntime');

/** Registers the provider with an onnxruntime-node that is not in any node_modules, such as one in a bundle. */
export function register(ort: { registerBackend: unknown; Tensor: unknown }): void {
  const { registerBackend, Tensor } = ort as Common;
  if (REGISTERED in Tensor) return;
  const create = (file: string | Uint8Array, options: Options) => Session.open(Tensor, file, options);
  // Before version 1.17, the method had the second name.
  const backend = { init: async () => {}, createInferenceSessionHandler: create, createSessionHandler: create };
  registerBackend('pinring', backend, PRIORITY);
  Object.defineProperty(Tensor, REGISTERED, { value: true });
}

// onnxruntime-node uses the CommonJS form of each copy.
for (const folder of findCopies([mainScript(), process.cwd(), fileURLToPath(import.meta.url)])) {
  register(createRequire(`${folder}/`)('onnxruntime-common'));
}
