// Plays a user: empty folders, package managers, and each runtime that this machine has.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { writeTinyModel } from '../text/support.ts';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const tarball = process.env.PINRING_TARBALL;
export const bin = (name) => join(root, 'node_modules/.bin', name);

const searched = [...process.env.PATH.split(delimiter), join(root, '.tools/node/bin')];
export const onPath = (name) => searched.map((folder) => join(folder, name)).filter((path) => existsSync(path));

// Under `bun --bun`, the first `node` on PATH is Bun.
function findNode(major) {
  const ask = (path) => spawnSync(path, ['-p', 'process.versions.bun ?? process.version'], { encoding: 'utf8' }).stdout;
  return onPath('node').find((path) => ask(path)?.startsWith(`v${major}.`));
}

export const bun = bin('bun');
export const node20 = findNode(20);
export const node24 = findNode(24);
export const node = node20 ?? node24;
/** A program is undefined where the machine lacks it. */
export const runtimes = [
  ['Bun', bun],
  ['Node 20', node20],
  ['Node 24', node24],
];

// Without what `npm run` adds, which would point a user's npm at this repository.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(npm_(?!config_registry)|VITEST|NODE_ENV$|NODE$)/.test(name),
);
const userEnv = {
  ...Object.fromEntries(inherited),
  PATH: `${dirname(node)}${delimiter}${process.env.PATH}`,
  NO_COLOR: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  ORT_DISABLE_TELEMETRY: '1',
  PINRING_INSTALL_DIR: join(process.env.PINRING_SCRATCH, 'installed'),
  PINRING_CACHE_DIR: join(process.env.PINRING_SCRATCH, 'cache'),
};

function launch(cwd, [program, ...args], env = {}) {
  const child = spawn(program, args, {
    cwd,
    env: { ...userEnv, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: 850_000,
  });
  const result = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      result[name] += text;
    });
  }
  const ended = new Promise((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (status, signal) => resolve({ ...result, status: status ?? signal }));
  });
  return { child, result, ended };
}

export const attempt = (cwd, command, env) => launch(cwd, command, env).ended;

/** Starts a program that goes on running, at most until the test ends. */
export function start(cwd, command, env) {
  const { child, result, ended } = launch(cwd, command, env);
  const stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(() => stop('SIGKILL'));
  /** Waits for its standard output to match, and gives the match. */
  async function printed(pattern) {
    while (!pattern.test(result.stdout)) {
      const { status, stdout, stderr } = await Promise.race([once(child.stdout, 'data'), ended]);
      if (status !== undefined) expect(stdout, `It ended with ${status}.\n${stderr}`).toMatch(pattern);
    }
    return pattern.exec(result.stdout);
  }
  return { pid: child.pid, printed, stop };
}

/** Like attempt, and the command must succeed. */
export async function run(cwd, command, env) {
  const result = await attempt(cwd, command, env);
  expect(result.status, `${command.join(' ')}\n${result.stdout}\n${result.stderr}`).toBe(0);
  return result;
}

export const emptyFolder = () => mkdtempSync(join(process.env.PINRING_SCRATCH, 'user-'));

export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

/** A new project with the files of ./fixtures. */
export function newProject() {
  const folder = emptyFolder();
  writeFiles(folder, { 'package.json': '{ "private": true, "type": "module" }' });
  cpSync(join(root, 'test/package/fixtures'), folder, { recursive: true });
  return folder;
}

const installed = {};

/** The same with the tarball installed, and scripts blocked. Each manager runs once, and its work is then copied. */
export async function install(manager = 'npm') {
  if (!installed[manager]) {
    const first = newProject();
    const command = manager === 'npm' ? ['npm', 'install', '--prefer-offline'] : [bun, 'add'];
    await run(first, [...command, '--ignore-scripts', tarball], { BUN_INSTALL_CACHE_DIR: emptyFolder() });
    installed[manager] = first;
  }
  const folder = emptyFolder();
  await run(folder, ['cp', '-a', `${installed[manager]}/.`, '.']);
  return folder;
}

/** What fixtures/app.mjs prints. */
export const APP_OUTPUT = '0 0,3,6,9\n1 12,15,18,21\n2 24,27,30,33\n';

/** Gives a project onnxruntime-node, and the tiny model that fixtures/entries.mjs loads. */
export function addModel(project) {
  symlinkSync(join(root, 'node_modules/onnxruntime-node'), join(project, 'node_modules/onnxruntime-node'));
  writeTinyModel(join(project, 'model'));
}

/** Uses `pinring/text`, `pinring/onnxruntime` and `pinring serve` in a project that addModel() has prepared. */
export async function expectEntries(project, runtime) {
  for (const file of ['entries.mjs', 'entries.cjs']) {
    expect((await run(project, [runtime, file])).stdout).toBe('16 16 function\n');
  }
  expect((await run(project, [runtime, 'node_modules/.bin/pinring', 'serve', '--help'])).stdout).toContain('--port');
}

const TYPED_USE = `import * as pinring from 'pinring';
import { type ProviderOptions } from 'pinring/onnxruntime';
import { embedder } from 'pinring/text';
const layout = { input: { x: [Float32Array, 4] }, output: { y: [Int32Array, 4] } } as const;
async function consumer(_chunks: pinring.Chunks<typeof layout>) {}
export async function use(): Promise<Int32Array> {
  await using pipe = await pinring.pipeline({ layout, consumer });
  const { output } = await (await pipe.claim()).publish();
  // @ts-expect-error
  output.x;
  return output.y;
}
export async function embedOne(): Promise<Float32Array> {
  await using embed = await embedder('./model');
  // @ts-expect-error
  embed(1);
  return embed('A text');
}
// @ts-expect-error
export const provider: ProviderOptions = { name: 'cuda' };`;

/** Type-checks a program that uses every entry. `types` is the runtime's package of declarations. */
export async function expectTypes(project, types, module, file) {
  const config = join(emptyFolder(), 'tsconfig.json');
  const typeRoots = [join(root, 'node_modules/@types'), join(root, 'node_modules')];
  const compilerOptions = {
    strict: true,
    noEmit: true,
    target: 'es2022',
    lib: ['es2022'],
    module,
    types: [types],
    typeRoots,
  };
  writeFiles(project, { [file]: TYPED_USE });
  writeFiles('/', { [config]: JSON.stringify({ compilerOptions, files: [join(project, file)] }) });
  const { stdout, stderr } = await attempt(project, [node, bin('tsc'), '-p', config]);
  // Libraries are checked too, and the runtimes' own declarations are not ours to mend.
  const errors = stdout
    .split('\n')
    .filter((line) => /error TS/.test(line) && !/^\S*(@types|bun-types|undici-types)\//.test(line));
  expect([errors, stderr]).toEqual([[], '']);
}

/** Unoptimised and cached, since these tests build the same sources several times. */
export const quickBuild = { CXXFLAGS: '-O0', ...(onPath('ccache').length > 0 && { CXX: 'ccache g++' }) };

/** The JavaScript and TypeScript blocks of a page. `name` is the file name in a block's first line, if it has one. */
export function codeBlocks(page) {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(/^```(js|ts|javascript|typescript)\n(.*?)^```$/gms)].map((match) => ({
    language: match[1][0] === 'j' ? 'js' : 'ts',
    code: match[2],
    name: /^\/\/ ([\w./-]+\.[cm]?[jt]s)\b/.exec(match[2])?.[1],
    line: text.slice(0, match.index).split('\n').length,
  }));
}
