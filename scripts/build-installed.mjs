// `pinring build`: builds an installed package, which has no devDependencies. It works in a folder of its own, so
// that several processes may do so at once, and a failure leaves nothing behind.
import { cpSync, existsSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { main, manifest, place, readJson, root, run, write } from './steps/common.mjs';
import { linkEntry } from './steps/entry.mjs';
import { checkCanBuild, make } from './steps/native.mjs';

const NATIVE_SOURCES = ['Makefile', 'native', 'lib', 'scripts', 'package.json'];
const OTHER_SOURCES = ['workers', 'tsconfig.json', 'tsconfig.build.json'];

function copyInto(work, names) {
  for (const name of names.filter((it) => existsSync(join(root, it)))) {
    cpSync(join(root, name), join(work, name), { recursive: true });
  }
}

function buildAddon(work) {
  console.error('pinring: building the addon. This takes about half a minute.');
  copyInto(work, NATIVE_SOURCES);
  cpSync(join(root, 'dist/headers'), join(work, 'node_modules'), { recursive: true });
  place(make({}, work), join(root, 'dist/pinring.node'));
}

function buildEverything(work) {
  console.error('pinring: this copy came from git, so it is being built, once. This takes about half a minute.');
  copyInto(work, [...NATIVE_SOURCES, ...OTHER_SOURCES]);
  // Not as devDependencies, which NODE_ENV=production would leave out.
  const tools = { ...manifest.devDependencies, ...readJson('dev/types/package.json').devDependencies };
  const dependencies = { ...manifest.dependencies, ...tools };
  write(join(work, 'package.json'), JSON.stringify({ ...manifest, dependencies, devDependencies: {} }));
  if (process.versions.bun) run(process.execPath, ['install', '--ignore-scripts', '--silent'], { cwd: work });
  else run('npm', ['install', '--ignore-scripts', '--loglevel=error'], { cwd: work });
  run(process.execPath, ['scripts/build.mjs', '--unity'], { cwd: work });

  const draft = join(root, `dist.${process.pid}.tmp`);
  cpSync(join(work, 'dist'), draft, { recursive: true });
  try {
    renameSync(draft, join(root, 'dist'));
  } catch (error) {
    // Another process may have finished first.
    if (!existsSync(join(root, 'dist/index.cjs'))) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  linkEntry();
}

await main(() => {
  checkCanBuild();
  // A warning that is new in the user's compiler must not stop them.
  process.env.CXXFLAGS = `-Wno-error ${process.env.CXXFLAGS ?? ''}`;
  const work = mkdtempSync(join(tmpdir(), 'pinring-build-'));
  try {
    if (existsSync(join(root, 'dist/headers'))) buildAddon(work);
    else buildEverything(work);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  console.error('pinring: built.');
});
