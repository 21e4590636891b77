// Installs packages only when a command needs them. The root's package.json names what every build needs, and each
// folder in dev/ names more. Those are linked into the root's node_modules, from where all our code resolves them.
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { canRun, readJson, root, run, write } from './common.mjs';

// npm writes this last.
const FINISHED = 'node_modules/.package-lock.json';

/** Whether the node_modules in `place` has what `folder` names. Every version there is exact. */
function has(place, folder) {
  const { dependencies, devDependencies } = readJson(join(folder, 'package.json'));
  const isThere = ([name, version]) => {
    const file = join(place, 'node_modules', name, 'package.json');
    return existsSync(join(root, file)) && readJson(file).version === version.replace(/^npm:.*@/, '');
  };
  return (
    existsSync(join(root, place, FINISHED)) && Object.entries({ ...dependencies, ...devDependencies }).every(isThere)
  );
}

// With no scripts, since onnxruntime-node's would download a CUDA provider.
function fetchInto(folder) {
  const cwd = join(root, folder);
  if (process.versions.bun && !canRun('npm')) {
    run(process.execPath, ['install', '--ignore-scripts', '--no-save'], { cwd });
    write(join(cwd, FINISHED), '{}');
  } else {
    // Under `npm pack --dry-run`, this npm would inherit that setting.
    const flags = ['--ignore-scripts', '--include=dev', '--no-dry-run', '--prefer-offline', '--no-audit', '--no-fund'];
    run('npm', ['ci', ...flags, '--loglevel=error'], { cwd });
  }
}

/** Links each package and program of `folder`, except those that one of the `earlier` folders brings. */
function link(folder, earlier) {
  const taken = earlier.flatMap((it) => Object.keys(readJson(join(it, 'package-lock.json')).packages));
  const inside = (path) => readdirSync(join(root, folder, path)).map((name) => join(path, name));
  const paths = inside('node_modules').flatMap((path) => (/\/(@|\.bin$)/.test(path) ? inside(path) : path));
  for (const path of paths.filter((it) => !/\/\.[^/]*$/.test(it) && !taken.includes(it))) {
    const place = join(root, path);
    mkdirSync(dirname(place), { recursive: true });
    rmSync(place, { recursive: true, force: true });
    symlinkSync(relative(dirname(place), join(root, folder, path)), place);
  }
}

/** Installs what every build needs, and then the packages of these folders. */
export function install(...folders) {
  if (!has('.', '.')) fetchInto('.');
  for (const [at, folder] of folders.entries()) {
    if (has('.', folder)) continue;
    if (!has(folder, folder)) fetchInto(folder);
    link(folder, ['.', ...folders.slice(0, at)]);
  }
}

/** Does the work of Bun's install script: it picks the program that runs here. */
export function findBun() {
  const place = join(root, 'node_modules/.bin/bun');
  if (canRun(place)) return place;
  const folder = join(root, 'node_modules/@oven');
  const found = (existsSync(folder) ? readdirSync(folder) : []).find((name) => canRun(join(folder, name, 'bin/bun')));
  if (!found) throw new Error('The bun package has no program that runs here. Delete node_modules and try again.');
  rmSync(place, { force: true });
  symlinkSync(`../@oven/${found}/bin/bun`, place);
  return place;
}
