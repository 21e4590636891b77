// The npm scripts. Each first does whatever set-up is missing, and keeps that off standard output.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const [command, ...args] = process.argv.slice(2);

function fail(message) {
  console.error(message);
  process.exit(2);
}

function step(program, programArgs, stdout = 'inherit') {
  const { status, error } = spawnSync(program, programArgs, { cwd: root, stdio: ['ignore', stdout, 'inherit'] });
  if (error) fail(`Could not run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function setUp() {
  if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
    step('npm', ['ci', '--ignore-scripts', '--include=dev', '--loglevel=error'], 2);
  }
  step(process.execPath, ['scripts/build.mjs'], 2);
}

// Bun's install script only picks one of these packages, and newer npm versions block it.
function findBun() {
  const folder = join(root, 'node_modules/@oven');
  const candidates = existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name, 'bin/bun')) : [];
  const found = [...candidates, join(root, 'node_modules/.bin/bun')].find(
    (path) => spawnSync(path, ['--version']).status === 0,
  );
  return found ?? fail('The bun package has no program that runs here. Delete node_modules and try again.');
}

// Runs a program of ours where the user stands, under Bun unless PINRING_RUNTIME names another (Node 24, say).
function launch(script, scriptArgs) {
  const child = spawn(process.env.PINRING_RUNTIME || bun, [join(root, script), ...scriptArgs], {
    cwd: process.env.INIT_CWD ?? process.cwd(),
    stdio: 'inherit',
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal));
  child.on('error', (error) => fail(`Could not run ${child.spawnfile}: ${error.message}`));
  child.on('exit', (status, signal) => process.exit(status ?? 128 + constants.signals[signal]));
}

function test() {
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', ...args];
  step(bun, ['--bun', ...vitest]);
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (process.versions.bun || major < 22 || (major === 22 && minor < 12)) {
    console.error('The suite ran under Bun only: vitest needs Node 22.12 or later.');
    return;
  }
  // The tests' jobs are TypeScript, which Node 22 strips unasked only from 22.18.
  if (!process.features.typescript) {
    process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --experimental-strip-types --no-warnings`;
  }
  step(process.execPath, vitest);
}

function example([name, ...rest]) {
  const names = readdirSync(join(root, 'examples')).filter((it) => existsSync(join(root, 'examples', it, 'main.ts')));
  if (!names.includes(name)) fail(`Usage: npm run example -- NAME [ARGS]\nNAME is one of: ${names.join(', ')}`);
  launch(`examples/${name}/main.ts`, rest);
}

setUp();
const bun = findBun();
process.env.PATH = `${process.env.PATH}${delimiter}${dirname(bun)}`;
if (command === 'start') launch('bench/demo/main.ts', args);
else if (command === 'bench') launch('bench/main.ts', args);
else if (command === 'example') example(args);
else if (command === 'test') test();
