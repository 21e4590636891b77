// pinring's own jobs and engines run in other threads and processes. The build makes each into one text, with all that
// it imports, so that no bundler has a file to miss: `import job from 'inline:./some.job.ts'`.
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import { isObject } from './check.ts';

export interface Inlined {
  /** The module's path in pinring's source. */
  readonly inlined: string;
  /** CommonJS. */
  readonly source: string;
}

const evaluated = new WeakMap<Inlined, unknown>();

export function isInlined(value: unknown): value is Inlined {
  return isObject(value) && typeof value.inlined === 'string' && typeof value.source === 'string';
}

/** Runs the module, once in each thread, and gives its exports. */
export function evaluate<Exports>(text: Inlined): Exports {
  if (!evaluated.has(text)) {
    const module = { exports: {} };
    const run = compileFunction(text.source, ['module', 'require'], { filename: `pinring:${text.inlined}` });
    run(module, createRequire('/'));
    evaluated.set(text, module.exports);
  }
  return evaluated.get(text) as Exports;
}
