// Holds TypeScript and C++ alike to the table "What each folder may import" in docs/architecture.md.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../support/index.ts';

const EXPORTS = ['lib/index.ts', 'lib/internals.ts'];

const read = (path) => readFileSync(join(root, path), 'utf8');
const exists = (path) => existsSync(join(root, path));
const isIn = (path, folder) => path === folder || path.startsWith(`${folder}/`);
const pathsIn = (cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, path]) => path);

/** For each path in the first column, those in the last. */
const table = new Map(
  read('docs/architecture.md')
    .split('\n## What each folder may import\n')[1]
    .split('\n## ')[0]
    .match(/^\| `.*/gm)
    .map((line) => line.split('|'))
    .flatMap(([, folders, , allowed]) => pathsIn(folders).map((folder) => [folder, pathsIn(allowed)])),
);

/** What the text imports from this repository, by paths from the root. Other packages are left out. */
function importsOf(file, text) {
  const beside = (name) => join(dirname(file), name);
  if (!file.endsWith('.ts')) {
    // The addon is compiled with -Inative. Other headers are generated, or come with a compiler.
    const names = [...text.matchAll(/^\s*#\s*include\s*["<]([^">]+)/gm)].map(([, name]) => name);
    return names.flatMap((name) => [beside(name), join('native', name)].find(exists) ?? []);
  }
  const names = [...text.matchAll(/\b(?:from|import|require)\s*\(?\s*'(\.[^']*|pinring(?:\/[^']*)?)'/g)];
  return names.map(([, name]) => (name.startsWith('.') ? beside(name) : name));
}

function mayImport(file, target) {
  const isSharedFile = !EXPORTS.includes(target) && isIn(file, dirname(target));
  const rows = [...table].filter(([folder]) => isIn(file, folder));
  return isSharedFile || rows.flat(2).some((path) => isIn(target, path));
}

const refused = (file, text = read(file)) =>
  importsOf(file, text)
    .filter((target) => !mayImport(file, target))
    .map((target) => `${file} imports ${target}`);

test.each(['lib', 'native', 'workers', 'examples', 'bench'])('%s imports only what the table allows', (folder) => {
  const files = readdirSync(join(root, folder), { recursive: true })
    .filter((name) => /\.(ts|cc|h|cu|cuh)$/.test(name) && !name.includes('node_modules/'))
    .map((name) => join(folder, name));
  expect(files).not.toEqual([]);
  expect(files.flatMap((file) => refused(file))).toEqual([]);
});

test('the table names only what exists', () => {
  const named = [...table].flat(2).filter((path) => !isIn(path, 'pinring'));
  expect(named.filter((path) => !exists(path))).toEqual([]);
});

test.each([
  ['lib/ring/new.ts', "import type { Device } from '../device/devices.ts';"],
  ['lib/device/new.ts', "export { kernel } from '../index.ts';"],
  ['lib/device/new.ts', "await import('pinring');"],
  ['lib/new/new.ts', "import '../device/devices.ts';"],
  ['lib/new.ts', "import './device/devices.ts';"],
  ['lib/pipeline/app/new.ts', "import '../consumer/loop.ts';"],
  ['lib/pipeline/producer/new.ts', "import '../consumer/loop.ts';"],
  ['examples/new/main.ts', "import '../../lib/errors.ts';"],
  ['native/core/new.cc', '#include "cuda/api.h"'],
  ['native/cpu/new.cc', '#include "../core/stream.h"'],
])('%s may not have %s', (file, text) => {
  expect(refused(file, text)).toHaveLength(1);
});
