// Checks the code in the manual against the packed tarball. A block whose first line is `// NAME.EXT` is a file: it
// must pass the type checker, and unless it is a job or a test it is run, with a small file as its one argument.
// Any other block is an excerpt, which is type-checked too but may use names and files that it does not define.
import { readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { attempt, bin, bun, codeBlocks, install, node, node24, root, run, writeFiles } from './support.ts';

const pages = [...readdirSync(root), ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)]
  .filter((page) => /^(README|docs\/.*)\.md$/.test(page))
  .map((page) => [page, codeBlocks(page)])
  .filter(([, blocks]) => blocks.length > 0);
const UNDEFINED_IN_EXCERPT = /^excerpt-\d+\.\w+\(.*(TS(2304|2552|18004|18046|70\d\d):|TS2307: Cannot find module '\.)/;
// With no annotations, parameters have no types and a job's arrays may have any element type.
const UNTYPED_IN_JAVASCRIPT = /^\S+js\(.*(TS70\d\d:|'number \| bigint')/;

const filesOf = (blocks) =>
  Object.fromEntries(blocks.map(({ name, line, language, code }) => [name ?? `excerpt-${line}.m${language}`, code]));
// Any page may build on the README's files.
const fromReadme = filesOf(pages.find(([page]) => page === 'README.md')?.[1].filter(({ name }) => name) ?? []);

const compilerOptions = {
  strict: true,
  noEmit: true,
  target: 'esnext',
  lib: ['esnext'],
  module: 'nodenext',
  moduleDetection: 'force',
  types: ['node'],
  allowJs: true,
  checkJs: true,
  allowImportingTsExtensions: true,
  skipLibCheck: true,
};

let project;
let globals;

beforeAll(async () => {
  project = await install();
  for (const name of ['@types', '@huggingface', 'vitest', 'sharp', 'bullmq', 'ioredis', 'onnxruntime-node']) {
    symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
  const names = JSON.parse(
    (await run(project, [node, '-p', "JSON.stringify(Object.keys(require('pinring')))"])).stdout,
  );
  globals = names
    .filter((name) => name !== 'internals')
    .map((name) => `declare const ${name}: typeof import('pinring').${name};\n`)
    .join('');
});

describe.each(pages)('%s', (page, blocks) => {
  const folder = () => join(project, page);

  beforeAll(() => {
    const files = Object.keys(filesOf(blocks));
    const config = { compilerOptions, files: [...files, 'globals.d.ts'] };
    writeFiles(folder(), { ...fromReadme, ...filesOf(blocks), 'input.txt': 'a line\n'.repeat(731) });
    writeFiles(folder(), { 'tsconfig.json': JSON.stringify(config), 'globals.d.ts': globals });
  });

  test('passes the type checker', async () => {
    const { stdout, stderr } = await attempt(folder(), [node, bin('tsc'), '-p', '.']);
    const errors = stdout.split('\n').filter((line) => /error TS/.test(line));
    const isExcused = (line) => UNDEFINED_IN_EXCERPT.test(line) || UNTYPED_IN_JAVASCRIPT.test(line);
    expect([errors.filter((line) => !isExcused(line)), stderr]).toEqual([[], '']);
  });

  for (const { name } of blocks.filter((block) => block.name && !block.name.includes('.job.'))) {
    if (name.includes('.test.')) {
      test.skipIf(!node24)(`${name} passes`, () => run(folder(), [node24, bin('vitest'), 'run', '--root=.', name]));
    } else {
      test(`${name} runs under Bun`, () => run(folder(), [bun, name, 'input.txt']));
      test.skipIf(!node24)(`${name} runs under Node 24`, () => run(folder(), [node24, name, 'input.txt']));
    }
  }
});
