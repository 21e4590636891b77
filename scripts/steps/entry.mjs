// Points the committed entry points at dist/. See entry/index.js.
import { join } from 'node:path';
import { entries, root, write } from './common.mjs';

export function linkEntry() {
  const imports = { '#library': { require: './built.cjs', default: './built.js' } };
  write(join(root, 'entry/built.js'), "export * from '../dist/index.js';\n");
  write(join(root, 'entry/built.cjs'), "module.exports = require('../dist/index.cjs');\n");
  for (const name of entries.filter((it) => it !== 'index')) {
    imports[`#${name}`] = `./built.${name}.js`;
    write(join(root, `entry/built.${name}.js`), `export * from '../dist/${name}.js';\n`);
  }
  write(join(root, 'entry/package.json'), `${JSON.stringify({ type: 'module', imports })}\n`);
}
