// Reads the packed declarations by line, which is sound since the compiler lays them out one way.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { install } from './support.ts';

const declarationFile = (from, specifier) => join(dirname(from), specifier.replace(/\.[jt]s$/, '.d.ts'));

/** Pairs of a name and the file that it is taken from, for the `import` or `export` lines of a file. */
function listed(file, keyword) {
  const lines = readFileSync(file, 'utf8').matchAll(
    new RegExp(`^${keyword} (?:type )?{(.*)} from ['"](\\..*)['"]`, 'gm'),
  );
  return [...lines].flatMap(([, names, specifier]) =>
    (names.replaceAll('type ', '').match(/\w+/g) ?? []).map((name) => [name, declarationFile(file, specifier)]),
  );
}

function exportsOf(file) {
  const text = readFileSync(file, 'utf8');
  const wholesale = [...text.matchAll(/^export \* from ['"](.*)['"]/gm)];
  const own = [...text.matchAll(/^export (?:declare )?(?:function|class|interface|type|const) (\w+)/gm)];
  return [
    ...own.map(([, name]) => [name, file]),
    ...listed(file, 'export'),
    ...wholesale.flatMap(([, from]) => exportsOf(declarationFile(file, from))),
  ];
}

/** A declaration and its members, inherited ones too, each with whether it has a doc comment. */
function survey(name, file) {
  const lines = readFileSync(file, 'utf8').split('\n');
  const declares = new RegExp(`^(export )?(declare )?(function|class|interface|type|const) ${name}\\b`);
  const start = lines.findIndex((line) => declares.test(line));
  if (start < 0) {
    const imported = listed(file, 'import').find(([other]) => other === name);
    return imported ? survey(...imported) : [];
  }
  const hasComment = (i) => lines[i - 1]?.endsWith('*/') ?? false;
  const found = [{ name, documented: hasComment(start) }];
  if (!lines[start].endsWith('{') || lines[start].includes(' function ')) return found;
  for (let i = start + 1; !/^\S/.test(lines[i]); i++) {
    const member = /^ {4}(?:(?:static|readonly|get|set) )*(\w+|\[Symbol\.\w+\])\??[(<:]/.exec(lines[i])?.[1];
    if (member) found.push({ name: `${name}.${member}`, documented: hasComment(i) });
  }
  const base = /^[^<]*(?:<.*>)? extends (\w+)(?:<.*>)? {$/.exec(lines[start])?.[1];
  return base && base !== name ? [...found, ...survey(base, file).slice(1)] : found;
}

test.each([
  ['', ['pipeline', 'pace', 'Stream.record', 'Slot.skip']],
  ['/text', ['embedder', 'reranker', 'Embedder.dimensions']],
  ['/onnxruntime', ['register', 'ProviderOptions']],
])('every public name and member of pinring%s has a doc comment', async (entry, someNames) => {
  const index = join(await install(), `node_modules/pinring/dist/types/lib${entry}/index.d.ts`);
  const exported = exportsOf(index).map(([name, file]) => [name, survey(name, file)]);
  expect(exported.filter(([, found]) => found.length === 0)).toEqual([]);
  const everything = exported.flatMap(([, found]) => found);
  expect(everything.map(({ name }) => name)).toEqual(expect.arrayContaining(someNames));
  expect([...new Set(everything.filter(({ documented }) => !documented).map(({ name }) => name))]).toEqual([]);
});
