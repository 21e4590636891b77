// Each bundle runs in another folder, after the project and its node_modules are gone.
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeTinyModel } from '../text/support.ts';
import { APP_OUTPUT, attempt, bin, bun, emptyFolder, install, node, root, run, runtimes } from './support.ts';

const JOB = 'jobs/scale.job.mjs';
const esbuild = [bin('esbuild'), '--bundle', '--platform=node', '--outdir=out'];
const everyRuntime = runtimes.map(([, program]) => program).filter(Boolean);

async function bundle(command) {
  const project = await install();
  await run(project, command);
  const out = join(emptyFolder(), 'out');
  renameSync(join(project, 'out'), out);
  rmSync(project, { recursive: true });
  return out;
}

test.each([
  ['esbuild', [...esbuild, '--format=esm', '--out-extension:.js=.mjs', 'app.mjs', JOB], 'app.mjs', everyRuntime],
  ['esbuild, minified CommonJS', [...esbuild, '--minify', 'app.cjs', JOB], 'app.js', everyRuntime],
  ['bun build for Node', [bun, 'build', '--target=node', '--outdir=out', 'app.mjs', JOB], 'app.js', everyRuntime],
  ['bun build for Bun', [bun, 'build', '--target=bun', '--minify', '--outdir=out', 'app.mjs', JOB], 'app.js', [bun]],
])('%s', async (_name, command, main, programs) => {
  const out = await bundle(command);
  for (const program of programs) {
    expect((await run(emptyFolder(), [program, join(out, main)])).stdout).toBe(APP_OUTPUT);
  }
});

test('bun build --compile, which also mends its unpacked addon, and works with no cache', async () => {
  const app = join(await bundle([bun, 'build', '--compile', '--outfile=out/app', 'app.mjs', JOB]), 'app');
  const cache = emptyFolder();
  const outputWith = async (env) => (await run(emptyFolder(), [app], env)).stdout;
  expect(await outputWith({ PINRING_CACHE_DIR: cache })).toBe(APP_OUTPUT);
  const unpacked = readdirSync(cache).find((name) => name.endsWith('.node'));
  writeFileSync(join(cache, unpacked), 'damaged');
  expect(await outputWith({ PINRING_CACHE_DIR: cache })).toBe(APP_OUTPUT);
  expect(await outputWith({ PINRING_CACHE_DIR: 'none', TMPDIR: emptyFolder() })).toBe(APP_OUTPUT);
});

test('bun build --compile --bytecode works with --format=esm, and says so without it', async () => {
  const project = await install();
  // With no await at the top level, which bun itself refuses in CommonJS.
  const app = readFileSync(join(project, 'app.mjs'), 'utf8').replace(/\n\n(.*)/s, '\n(async () => {$1})();');
  writeFileSync(join(project, 'app.mjs'), app);
  const out = emptyFolder();
  for (const [name, ...flags] of [['with', '--format=esm'], ['without']]) {
    await run(project, [bun, 'build', '--compile', '--bytecode', ...flags, `--outfile=${out}/${name}`, 'app.mjs', JOB]);
  }
  rmSync(project, { recursive: true });
  expect((await run(out, ['./with'])).stdout).toBe(APP_OUTPUT);
  expect((await attempt(out, ['./without'])).stderr).toMatch(/^PinringError: .*--bytecode needs --format=esm/m);
});

test.each([
  ['esbuild', [...esbuild, '--format=esm', '--out-extension:.js=.mjs'], everyRuntime.map((it) => [it, 'text.mjs'])],
  ['bun build --compile', [bun, 'build', '--compile', '--outfile=out/app'], [['./app']]],
])('pinring/text works from %s', async (_name, command, starts) => {
  const out = await bundle([...command, 'text.mjs']);
  writeTinyModel(join(out, 'model'));
  const env = { PINRING_ONNXRUNTIME: join(root, 'node_modules/onnxruntime-node') };
  for (const start of starts) expect((await run(out, start, env)).stdout).toBe('16 true\n16 true\n');
});

test('a bundle that lacks the addon gives the cause, and a remedy that works', async () => {
  const out = await bundle([...esbuild, '--external:./addons.cjs', 'app.cjs', JOB]);
  const { stderr } = await attempt(out, [node, 'app.js']);
  expect(stderr).toMatch(/^PinringError: .*Cannot find module '.\/addons.cjs'.*set PINRING_ADDON/ms);
  const PINRING_ADDON = join(await install(), `node_modules/pinring/dist/prebuilds/linux-${process.arch}.node`);
  expect((await run(out, [node, 'app.js'], { PINRING_ADDON })).stdout).toBe(APP_OUTPUT);
});
