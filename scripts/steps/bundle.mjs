// Builds everything in dist/ but the addon.
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join, relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { entries, manifest, root, run, write } from './common.mjs';
import { lazyBuiltins } from './lazy-builtins.mjs';

const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20',
  mainFields: ['module', 'main'],
  loader: { '.cuh': 'text', '.cu': 'text' },
  logLevel: 'warning',
};

const folderOf = (name) =>
  createRequire(import.meta.url)
    .resolve.paths(name)
    .map((path) => join(path, name))
    .find(existsSync);

async function workerScript(name) {
  const { outputFiles } = await build({
    ...common,
    entryPoints: [`workers/${name}.ts`],
    format: 'iife',
    write: false,
    // The video worker holds much of mediabunny, and every import of pinring has to skip over its text.
    ...(name === 'video' && { minify: true, lineLimit: 200 }),
    alias: { 'mediabunny-codec-data': join(folderOf('mediabunny'), 'dist/modules/src/codec-data.js') },
    plugins: [lazyBuiltins],
    define: { 'import.meta.url': 'undefined' },
    banner: { js: "import('node:module').then(({ createRequire }) => { const require = createRequire('/');" },
    footer: { js: `});\n//# sourceURL=pinring-${name}.js` },
  });
  return outputFiles[0].text;
}

// An inlined module has its own copy of each part of the library that it uses, and of no other part.
const ownCopy = {
  name: 'own-copy',
  setup(plugin) {
    plugin.onResolve({ filter: /^pinring$/ }, () => ({ path: join(root, 'lib/index.ts'), sideEffects: false }));
    plugin.onResolve({ filter: /^\.\/.*\.ts$/ }, ({ path, importer, resolveDir }) => {
      if (importer !== join(root, 'lib/index.ts')) return undefined;
      // These hold inlined modules themselves, so following them would never end.
      const holdsInlined = /^\.\/(internals\.ts|service\/)/.test(path);
      return { path: join(resolveDir, path), sideEffects: false, external: holdsInlined };
    });
  },
};

async function inlinedModule(name) {
  const { outputFiles } = await build({
    ...common,
    entryPoints: [name],
    format: 'cjs',
    write: false,
    minifyWhitespace: true,
    lineLimit: 200,
    plugins: [ownCopy, inlineWorkers, lazyBuiltins],
    define: { 'import.meta.url': 'undefined' },
    // Code that node:vm compiles cannot call import().
    supported: { 'dynamic-import': false },
    banner: { js: "'use strict';" },
  });
  return JSON.stringify({ inlined: name, source: outputFiles[0].text });
}

// `import source from 'worker:NAME'` gives workers/NAME.ts as one script, which runs as CommonJS and as a module alike.
// `import module from 'inline:./PATH'` gives that file and all its imports as text: see lib/inlined.ts.
const scripts = {};
const inlineWorkers = {
  name: 'inline-workers',
  setup(plugin) {
    plugin.onResolve({ filter: /^worker:/ }, ({ path }) => ({ path: path.slice(7), namespace: 'worker' }));
    plugin.onLoad({ filter: /./, namespace: 'worker' }, async ({ path }) => {
      scripts[path] ??= workerScript(path);
      return { contents: await scripts[path], loader: 'text' };
    });
    plugin.onResolve({ filter: /^inline:/ }, ({ path, resolveDir }) => ({
      path: relative(root, join(resolveDir, path.slice('inline:'.length))),
      namespace: 'inline',
    }));
    plugin.onLoad({ filter: /./, namespace: 'inline' }, async ({ path }) => {
      scripts[path] ??= inlinedModule(path);
      return { contents: `export default ${await scripts[path]};` };
    });
  },
};

// A banner, since esbuild would hide this `require` from the user's bundler. See lib/device/addon/find.ts.
const EMBEDDED = "const requireEmbeddedAddons = () => require('./addons.cjs');";
const OWN_URL = "const ownUrl = require('node:url').pathToFileURL(__filename).href;";

// Run-time dependencies stay outside the bundle, so that `await import()` loads one on its first use.
const external = ['pinring', ...Object.keys(manifest.dependencies ?? {})];

const sourceOf = (entry) => (entry === 'index' ? 'lib/index.ts' : `lib/${entry}/index.ts`);

/** Each entry becomes dist/NAME.js and dist/NAME.cjs. */
export async function bundleLibrary() {
  const entryPoints = Object.fromEntries(entries.map((name) => [name, sourceOf(name)]));
  const plugins = [inlineWorkers, lazyBuiltins];
  const library = { ...common, entryPoints, outdir: 'dist', external, sourcemap: true, plugins };
  await build({ ...library, format: 'esm', banner: { js: EMBEDDED } });
  await build({
    ...library,
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    define: { 'import.meta.url': 'ownUrl' },
    banner: { js: `'use strict';\n${EMBEDDED}\n${OWN_URL}` },
  });
}

/** lib/cli/NAME/main.ts becomes dist/NAME.js, with its jobs beside it. */
export async function bundleCommands() {
  const entryPoints = readdirSync(join(root, 'lib/cli'), { recursive: true })
    .filter((path) => /(\/main|\.job)\.ts$/.test(path))
    .map((path) => ({ in: `lib/cli/${path}`, out: basename(path.replace('/main.ts', ''), '.ts') }));
  const define = { VERSION: JSON.stringify(manifest.version) };
  await build({ ...common, entryPoints, outdir: 'dist', format: 'esm', external, define, plugins: [inlineWorkers] });
}

/** `files` names an addon for each architecture. */
export function embedAddons(files) {
  const packed = Object.entries(files).map(([arch, path]) => [arch, gzipSync(readFileSync(path)).toString('base64')]);
  write(join(root, 'dist/addons.cjs'), `module.exports = ${JSON.stringify(Object.fromEntries(packed))};\n`);
}

export function declareTypes() {
  run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json']);
  // The same declarations serve `require`, from a folder that says it is CommonJS.
  cpSync(join(root, 'dist/types'), join(root, 'dist/types-cjs'), { recursive: true });
  write(join(root, 'dist/types-cjs/package.json'), '{ "type": "commonjs" }\n');
}

/** What `pinring build` needs beside native/, so that an installed package builds with no network. */
export function copyHeaders() {
  const filter = (path) => /(\.h|\/include|\/node-addon-api|\/node-api-headers)$/.test(path);
  for (const name of ['node-addon-api', 'node-api-headers']) {
    cpSync(join(root, 'node_modules', name), join(root, 'dist/headers', name), { recursive: true, filter });
  }
}

/** For the packages that NOTICE names. */
export function copyLicenses() {
  for (const name of ['@huggingface/tokenizers', 'mediabunny', 'node-addon-api', 'node-api-headers']) {
    const folder = folderOf(name);
    const file = readdirSync(folder).find((it) => it.startsWith('LICENSE'));
    cpSync(join(folder, file), join(root, 'dist/licenses', `${basename(name)}.txt`));
  }
}
