// The npm scripts. Each first does whatever set-up it lacks, and keeps that off standard output.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { main, root, run } from './steps/common.mjs';
import { findBun, install } from './steps/packages.mjs';

const VITEST = 'node_modules/vitest/vitest.mjs';
const [command, ...args] = process.argv.slice(2);

function fail(message) {
  console.error(message);
  process.exit(2);
}

const step = (program, words) => run(program, words, { stdout: 1 });
const build = (...flags) => run(process.execPath, ['scripts/build.mjs', ...flags]);

/** The flags that bring an optimised build up to date. With none to go on from, it gives `fresh`. */
function resuming(fresh) {
  if (existsSync(join(root, 'build/native'))) return [];
  return [existsSync(join(root, 'build/unity')) ? '--unity' : fresh];
}

/** Gives the path of Bun. */
function installEverything() {
  install('dev/types', 'dev/tests');
  const bun = findBun();
  process.env.PATH = `${process.env.PATH}${delimiter}${dirname(bun)}`;
  return bun;
}

function prepareEverything() {
  const bun = installEverything();
  build(...resuming('--unity'));
  return bun;
}

// Runs a program of ours where the user stands, under `runtime` unless PINRING_RUNTIME names another.
function launch(runtime, script, words) {
  const child = spawn(process.env.PINRING_RUNTIME || runtime, [join(root, script), ...words], {
    cwd: process.env.INIT_CWD ?? process.cwd(),
    stdio: 'inherit',
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal));
  child.on('error', (error) => fail(`Could not run ${child.spawnfile}: ${error.message}`));
  child.on('exit', (status, signal) => process.exit(status ?? 128 + constants.signals[signal]));
}

function testUnderNode(vitest) {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (process.versions.bun || major < 22 || (major === 22 && minor < 12)) {
    console.error('The suite ran under Bun only: vitest needs Node 22.12 or later.');
    return;
  }
  // The tests' jobs are TypeScript, which Node 22 strips unasked only from 22.18.
  if (!process.features.typescript) {
    process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --experimental-strip-types --no-warnings`;
  }
  // Real models have been compared in full under Bun.
  process.env.PINRING_SAMPLE ??= '1';
  step(process.execPath, vitest);
}

function test(...options) {
  const vitest = [VITEST, 'run', ...options, ...args];
  const bun = prepareEverything();
  try {
    step(bun, ['--bun', ...vitest]);
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
  testUnderNode(vitest);
  if (process.exitCode) throw new Error('The suite failed under Bun; its output is above.');
}

const commands = {
  setup: installEverything,
  start() {
    install();
    build(...resuming('--quick'), '--no-types');
    launch(process.execPath, 'entry/command.js', ['demo', ...args]);
  },
  build() {
    install('dev/types');
    build();
  },
  pack() {
    install('dev/types');
    build('--portable');
  },
  lint() {
    installEverything();
    step('node_modules/.bin/biome', ['check', '--error-on-warnings', '.', ...args]);
  },
  typecheck() {
    installEverything();
    // The examples and benchmarks import 'pinring', whose types the first of these writes.
    for (const config of ['tsconfig.build.json', 'tsconfig.json']) step('node_modules/.bin/tsc', ['-p', config]);
  },
  test,
  stress() {
    process.env.PINRING_STRESS = '1';
    process.env.PINRING_SEED ||= String(randomInt(1, 2 ** 31));
    console.error(`PINRING_SEED=${process.env.PINRING_SEED}`);
    test('--testTimeout=1800000', '--hookTimeout=1800000');
  },
  'test-package': () =>
    step(installEverything(), ['--bun', VITEST, 'run', '-c', 'test/package/vitest.config.ts', ...args]),
  bench: () => launch(prepareEverything(), 'bench/main.ts', args),
  example() {
    const [name, ...rest] = args;
    const names = readdirSync(join(root, 'examples')).filter((it) => existsSync(join(root, 'examples', it, 'main.ts')));
    if (!names.includes(name)) fail(`Usage: npm run example -- NAME [ARGS]\nNAME is one of: ${names.join(', ')}`);
    launch(prepareEverything(), `examples/${name}/main.ts`, rest);
  },
};

await main(commands[command]);
