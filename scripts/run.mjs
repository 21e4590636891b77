// The npm scripts. Each first does whatever set-up is missing, and keeps that off standard output.
import { spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { existsSync, readdirSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { canRun, root, write } from './steps/common.mjs';

const VITEST = 'node_modules/vitest/vitest.mjs';
const [command, ...args] = process.argv.slice(2);

function fail(message) {
  console.error(message);
  process.exit(2);
}

function step(program, programArgs, stdout = 'inherit') {
  const { status, error } = spawnSync(program, programArgs, {
    cwd: root,
    env: process.env,
    stdio: ['ignore', stdout, 'inherit'],
  });
  if (error) fail(`Could not run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function install() {
  const stamp = 'node_modules/.package-lock.json';
  if (changedAt(stamp) >= changedAt('package-lock.json') && changedAt(stamp) > 0) return;
  if (process.versions.bun && !canRun('npm')) {
    step(process.execPath, ['install', '--ignore-scripts', '--no-save'], 2);
    write(join(root, stamp), '{}');
  } else {
    // Under `npm pack --dry-run`, this npm would inherit that setting.
    step('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-dry-run', '--loglevel=error'], 2);
  }
}

// Does the work of Bun's install script, which newer npm versions block: it picks the program that runs here.
function findBun() {
  const link = join(root, 'node_modules/.bin/bun');
  if (canRun(link)) return link;
  const folder = join(root, 'node_modules/@oven');
  const found = (existsSync(folder) ? readdirSync(folder) : []).find((name) => canRun(join(folder, name, 'bin/bun')));
  if (!found) fail('The bun package has no program that runs here. Delete node_modules and try again.');
  rmSync(link, { force: true });
  symlinkSync(`../@oven/${found}/bin/bun`, link);
  return link;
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

function test(...options) {
  const vitest = [VITEST, 'run', ...options, ...args];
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

function stress() {
  process.env.PINRING_STRESS = '1';
  process.env.PINRING_SEED ||= String(randomInt(1, 2 ** 31));
  console.error(`PINRING_SEED=${process.env.PINRING_SEED}`);
  test('--testTimeout=1800000', '--hookTimeout=1800000');
}

function example([name, ...rest]) {
  const names = readdirSync(join(root, 'examples')).filter((it) => existsSync(join(root, 'examples', it, 'main.ts')));
  if (!names.includes(name)) fail(`Usage: npm run example -- NAME [ARGS]\nNAME is one of: ${names.join(', ')}`);
  launch(`examples/${name}/main.ts`, rest);
}

install();
const bun = findBun();
step(process.execPath, ['scripts/build.mjs', ...(command === 'pack' ? ['--portable'] : [])], 2);
process.env.PATH = `${process.env.PATH}${delimiter}${dirname(bun)}`;
if (command === 'start') launch('lib/cli/demo/main.ts', args);
else if (command === 'bench') launch('bench/main.ts', args);
else if (command === 'example') example(args);
else if (command === 'test') test();
else if (command === 'stress') stress();
else if (command === 'test-package')
  step(bun, ['--bun', VITEST, 'run', '--config=test/package/vitest.config.ts', ...args]);
