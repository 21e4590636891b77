// Installs the working tree from a git URL, with the manual's commands and the package managers' default settings.
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  APP_OUTPUT,
  addModel,
  bun,
  emptyFolder,
  expectEntries,
  expectTypes,
  newProject,
  node,
  quickBuild,
  root,
  run,
} from './support.ts';

let url;

beforeAll(async () => {
  const repository = emptyFolder();
  const { stdout } = await run(root, ['git', 'ls-files', '--cached', '--others', '--exclude-standard', '-z']);
  for (const name of stdout.split('\0').filter((it) => it && existsSync(join(root, it)))) {
    cpSync(join(root, name), join(repository, name));
  }
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid'];
  for (const words of [['init'], ['add', '.'], ['commit', '-m', 'Copy']]) await run(repository, [...git, ...words]);
  url = `git+file://${repository}`;
});

const [, commands] = /## Installing from git\n\n```sh\n(.*?)```/s.exec(
  readFileSync(join(root, 'docs/install.md'), 'utf8'),
);

async function expectBuilt(project, runtime) {
  for (const file of ['app.mjs', 'app.cjs']) {
    const { stdout, stderr } = await run(project, [runtime, file]);
    expect([stdout, stderr]).toEqual([APP_OUTPUT, expect.not.stringContaining('came from git')]);
  }
  await run(project, [runtime, 'node_modules/.bin/pinring', 'demo', '--help']);
  addModel(project);
  await expectEntries(project, runtime);
  await expectTypes(project, 'node', 'nodenext', 'use.mts');
}

test('npm installs and builds it, and fetches only what building needs', async () => {
  const project = newProject();
  // An empty cache shows what was fetched.
  const env = { ...quickBuild, npm_config_cache: emptyFolder() };
  await run(project, ['sh', '-ec', commands.replaceAll('git+file:///path/to/pinring', url)], env);
  await expectBuilt(project, node);
  const { stdout } = await run(project, ['npm', 'cache', 'ls'], env);
  const fetched = new Set(stdout.match(/(?<=\/-\/)[\w-]+(?=-\d.*\.tgz)/g));
  expect(fetched).toContain('esbuild');
  const forTests = JSON.parse(readFileSync(join(root, 'dev/tests/package.json'), 'utf8')).devDependencies;
  expect(Object.keys(forTests).filter((name) => fetched.has(basename(name)))).toEqual([]);
});

test('installed by Bun, it builds itself on first import, once', async () => {
  const project = newProject();
  const [, command] = /# or: bun (.*)/.exec(commands);
  const words = command.replace('git+file:///path/to/pinring', url).split(' ');
  await run(project, [bun, ...words], { BUN_INSTALL_CACHE_DIR: emptyFolder() });
  const first = await run(project, [bun, 'app.mjs'], quickBuild);
  expect([first.stdout, first.stderr]).toEqual([APP_OUTPUT, expect.stringContaining('came from git')]);
  await expectBuilt(project, bun);
});
