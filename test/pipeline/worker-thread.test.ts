// A worker behaves like the application's own thread: in what it logs, and in what a job finds around it.
import { execFile, spawnSync } from 'node:child_process';
import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { root, runScript, scratchFolder } from '../support/index.ts';

const child = 'test/pipeline/worker-thread.child.mjs';
const job = new URL('./worker-thread.job.mjs', import.meta.url).href;
const onBun = 'bun' in process.versions;
const scratch = scratchFolder();
afterAll(scratch.remove);

const lines = (count, line) => Array.from({ length: count }, (_, i) => `${line(i)}\n`).join('');
const logged = lines(20, (i) => `log ${i}\nbytes ${i}`);

function file(name, text) {
  writeFileSync(join(scratch.path, name), text);
  return join(scratch.path, name);
}

test.each(['close', 'no close', 'throw', 'exit', 'exit, nested'])(
  'all that a job logged comes out: %s',
  async (how) => {
    const { status, stdout, stderr } = await runScript(child, ['log', ...how.split(', ')]);
    expect(stdout).toBe(logged);
    expect(stderr).toContain(lines(20, (i) => `error ${i}\nbytes ${i}`));
    expect(status).toBe(0);
  },
);

test('a file gets it too', () => {
  const path = file('out.txt', '');
  const fd = openSync(path, 'w');
  spawnSync(process.execPath, [child, 'log', 'exit'], { cwd: root, stdio: ['ignore', fd, 'ignore'], timeout: 50_000 });
  closeSync(fd);
  expect(readFileSync(path, 'utf8')).toBe(logged);
});

test('a pipe that fills up gets all of it', async () => {
  const onSpawn = ({ stdout, stderr }) => {
    stdout.pause();
    stderr.once('data', () => stdout.resume());
  };
  const { status, stdout } = await runScript(child, ['flood', 'exit'], { onSpawn });
  const expected = `${'é'.repeat(2 ** 20)}\n${lines(20_000, String)}`;
  expect([status, stdout.length, stdout === expected]).toEqual([0, expected.length, true]);
});

const closed = { onSpawn: ({ stdout }) => stdout.destroy() };

test("a closed pipe is an error of the application's stream", async () => {
  expect((await runScript(child, ['write', 'wait', 'handle'], closed)).status).toBe(7);
  const { status, stderr } = await runScript(child, ['write', 'wait'], closed);
  expect([status, stderr.includes('EPIPE')]).toEqual([1, true]);
});

test.skipIf(!onBun)("Bun's console ignores a closed pipe, as on the main thread", async () => {
  const { status } = await runScript(child, ['console', 'close'], closed);
  expect(status).toBe(0);
});

async function run(args, env = {}) {
  const options = { cwd: root, env: { ...process.env, ...env }, timeout: 50_000 };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

const ask = `pipeline(new URL('${job}'), { producers: 1 }).then(async (pipe) => {
  console.log(JSON.stringify([await pipe.producers[0].surroundings(), await pipe.consumers[0].surroundings()]));
  await pipe.close();
})`;
const asModule = `import { pipeline } from 'pinring'; ${ask}`;
const asCommonJs = `const { pipeline } = require('pinring'); ${ask}`;

test.each([
  ['CommonJS', ['-e', asCommonJs]],
  ['a module', ['--input-type=module', '-e', asModule]],
  ['with V8 flags', ['--max-old-space-size=900', '--disallow-code-generation-from-strings', '-e', asCommonJs]],
])("a job sees none of CommonJS's globals when the application is %s", async (_, args) => {
  // `bun -e` gives the builtin modules to every thread.
  const allowed = onBun ? ['fs', 'os'] : [];
  const seen = JSON.parse(await run(onBun ? args.slice(-2) : args));
  expect(seen.map(({ globals }) => globals.filter((it) => !allowed.includes(it)))).toEqual([[], []]);
  expect(seen[0].script).toBe('[worker eval]');
});

test.skipIf(onBun)('preloads reach a job, from the command line and from NODE_OPTIONS', async () => {
  const [a, b, c, d] = ['a.cjs', 'b.cjs', 'c.mjs', 'd.mjs'].map((name) =>
    file(name, `(globalThis.preloads ??= []).push('${name[0]}');`),
  );
  const env = { NODE_OPTIONS: `--require "${a}" --import "${pathToFileURL(c)}"` };
  const seen = JSON.parse(await run(['--require', b, '--import', pathToFileURL(d).href, '-e', asCommonJs], env));
  expect(seen.map(({ preloads }) => preloads.join(''))).toEqual(['abcd', 'abcd']);
});

test.skipIf(onBun)("a preload's patch of process.stdout.write sees what a job logs", async () => {
  const patch = `const write = process.stdout.write.bind(process.stdout);
    process.stdout.write = (text, ...rest) => write('> ' + text, ...rest);`;
  expect(await run(['--require', file('patch.cjs', patch), child, 'console', 'exit'])).toBe('> written\n');
});

test.skipIf(onBun)("a preload's line that the application has not taken holds back none of a job's", async () => {
  // The application's thread never asks for more, as when its own pipe is full.
  const preload = `const post = MessagePort.prototype.postMessage;
    MessagePort.prototype.postMessage = function (...args) {
      if (args[0]?.type !== 'stdioWantsMoreData') post.apply(this, args);
    };
    if (!require('node:worker_threads').isMainThread) console.log('preload');`;
  const printed = await run(['--require', file('logs.cjs', preload), child, 'log', 'exit']);
  expect(printed.replaceAll('preload\n', '')).toBe(logged);
});

test("errors do not quote the worker's source", async () => {
  const broken = pathToFileURL(file('broken.mjs', 'export const consumer = 1;'));
  const script = `require('pinring').pipeline(new URL('${broken}')).catch((it) => console.log(it.stack, it.cause?.stack))`;
  const printed = await run(['-e', script]);
  expect(printed).toContain('checkExports');
  expect(printed).not.toContain('data:');
});
