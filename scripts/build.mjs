// Builds the addon, the bundle and the type declarations into dist/.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, renameSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const run = (program, ...args) => execFileSync(program, args, { cwd: root, stdio: ['ignore', 2, 2] });

const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20',
  mainFields: ['module', 'main'],
  loader: { '.cuh': 'text', '.cu': 'text' },
  logLevel: 'warning',
};

// `import source from 'worker:NAME'` gives workers/NAME.ts as one script, which runs as CommonJS and as a module alike.
const inlineWorkers = {
  name: 'inline-workers',
  setup(plugin) {
    plugin.onResolve({ filter: /^worker:/ }, ({ path }) => ({ path: path.slice(7), namespace: 'worker' }));
    plugin.onLoad({ filter: /./, namespace: 'worker' }, async ({ path }) => {
      const { outputFiles } = await build({
        ...common,
        entryPoints: [`workers/${path}.ts`],
        format: 'iife',
        write: false,
        define: { 'import.meta.url': 'undefined' },
        banner: { js: "import('node:module').then(({ createRequire }) => { const require = createRequire('/');" },
        footer: { js: `});\n//# sourceURL=pinring-${path}.js` },
      });
      return { contents: outputFiles[0].text, loader: 'text' };
    });
  },
};

run('make', '--silent', `-j${availableParallelism()}`);
mkdirSync(`${root}dist`, { recursive: true });
// Renamed into place, since overwriting a loaded library crashes whoever runs it.
copyFileSync(`${root}build/pinring.node`, `${root}dist/pinring.node.tmp`);
renameSync(`${root}dist/pinring.node.tmp`, `${root}dist/pinring.node`);

await build({
  ...common,
  entryPoints: ['lib/index.ts'],
  outfile: 'dist/index.js',
  format: 'esm',
  sourcemap: true,
  plugins: [inlineWorkers],
});
run(process.execPath, 'node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json');
