// Points the committed entry points at dist/. See entry/index.js.
import { join } from 'node:path';
import { root, write } from './common.mjs';

export function linkEntry() {
  const scope = { type: 'module', imports: { '#library': { require: './built.cjs', default: './built.js' } } };
  write(join(root, 'entry/built.js'), "export * from '../dist/index.js';\n");
  write(join(root, 'entry/built.cjs'), "module.exports = require('../dist/index.cjs');\n");
  write(join(root, 'entry/package.json'), `${JSON.stringify(scope)}\n`);
}
