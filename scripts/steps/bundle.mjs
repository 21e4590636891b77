// Builds everything in dist/ but the addon.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { manifest, root, run, write } from './common.mjs';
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

async function workerScript(name) {
  const { outputFiles } = await build({
    ...common,
    entryPoints: [`workers/${name}.ts`],
    format: 'iife',
    write: false,
    plugins: [lazyBuiltins],
    define: { 'import.meta.url': 'undefined' },
    banner: { js: "import('node:module').then(({ createRequire }) => { const require = createRequire('/');" },
    footer: { js: `});\n//# sourceURL=pinring-${name}.js` },
  });
  return outputFiles[0].text;
}

// `import source from 'worker:NAME'` gives workers/NAME.ts as one script, which runs as CommonJS and as a module alike.
const scripts = {};
const inlineWorkers = {
  name: 'inline-workers',
  setup(plugin) {
    plugin.onResolve({ filter: /^worker:/ }, ({ path }) => ({ path: path.slice(7), namespace: 'worker' }));
    plugin.onLoad({ filter: /./, namespace: 'worker' }, async ({ path }) => {
      scripts[path] ??= workerScript(path);
      return { contents: await scripts[path], loader: 'text' };
    });
  },
};

// A banner, since esbuild would hide this `require` from the user's bundler. See lib/device/addon/find.ts.
const EMBEDDED = "const requireEmbeddedAddons = () => require('./addons.cjs');";
const OWN_URL = "const ownUrl = require('node:url').pathToFileURL(__filename).href;";

export async function bundleLibrary() {
  const library = { ...common, entryPoints: ['lib/index.ts'], sourcemap: true, plugins: [inlineWorkers, lazyBuiltins] };
  await build({ ...library, outfile: 'dist/index.js', format: 'esm', banner: { js: EMBEDDED } });
  await build({
    ...library,
    outfile: 'dist/index.cjs',
    format: 'cjs',
    define: { 'import.meta.url': 'ownUrl' },
    banner: { js: `'use strict';\n${EMBEDDED}\n${OWN_URL}` },
  });
}

export async function bundleCommands() {
  const command = { ...common, format: 'esm', plugins: [inlineWorkers] };
  const define = { VERSION: JSON.stringify(manifest.version) };
  await build({ ...command, entryPoints: ['lib/cli/doctor/main.ts'], outfile: 'dist/doctor.js', define });
  const entryPoints = readdirSync(join(root, 'lib/cli/demo'))
    .filter((name) => name === 'main.ts' || /(^|\.)job\.ts$/.test(name))
    .map((name) => `lib/cli/demo/${name}`);
  await build({ ...command, entryPoints, outdir: 'dist/demo', external: ['pinring'] });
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
  for (const name of ['tinybench', 'node-addon-api', 'node-api-headers']) {
    const folder = join(root, 'node_modules', name);
    const file = readdirSync(folder).find((it) => it.startsWith('LICENSE'));
    cpSync(join(folder, file), join(root, 'dist/licenses', `${name}.txt`));
  }
}
