// Installs the working tree from a git URL, with scripts blocked.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { APP_OUTPUT, bun, emptyFolder, install, node, quickBuild, root, run } from './support.ts';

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

test.each([
  ['npm', node],
  ['bun', bun],
])('installed by %s, it builds itself on first import, once', async (manager, runtime) => {
  const project = await install(manager, url);
  const first = await run(project, [runtime, 'app.mjs'], quickBuild);
  expect([first.stdout, first.stderr]).toEqual([APP_OUTPUT, expect.stringContaining('came from git')]);
  for (const file of ['app.mjs', 'app.cjs']) {
    const later = await run(project, [runtime, file]);
    expect([later.stdout, later.stderr]).toEqual([APP_OUTPUT, expect.not.stringContaining('came from git')]);
  }
  await run(project, [runtime, 'node_modules/.bin/pinring', 'demo', '--help']);
});
