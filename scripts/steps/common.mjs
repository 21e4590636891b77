// What the scripts share. It needs nothing installed.
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const readJson = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));
export const manifest = readJson('package.json');
/** What package.json exports: 'index' for `pinring`, and NAME for each `pinring/NAME`. */
export const entries = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => path.slice('./'.length) || 'index');

/** Runs a program, with its output on standard error unless `stdout` says otherwise. Throws if it fails. */
export function run(program, args, { cwd = root, stdout = 2 } = {}) {
  const { status, signal, error } = spawnSync(program, args, { cwd, env: process.env, stdio: ['ignore', stdout, 2] });
  if (error) throw new Error(`Could not run ${program}: ${error.message}`);
  if (status !== 0) throw new Error(`${program} failed (${signal ?? `status ${status}`}); its output is above.`);
}

export const canRun = (program) => spawnSync(program, ['--version']).status === 0;

// Renamed into place, since overwriting a loaded library crashes whoever runs it.
function replace(path, write) {
  const draft = `${path}.${process.pid}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  write(draft);
  renameSync(draft, path);
}

export const place = (from, to) => replace(to, (draft) => copyFileSync(from, draft));
export const write = (path, contents) => replace(path, (draft) => writeFileSync(draft, contents));

/** Runs a script's body, so that a failure ends in one line. */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }
}
