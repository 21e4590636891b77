// Semantic search: vectors find the candidates on the device, and a reranker puts them in order.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { array, matmul, topK } from 'pinring';
import { embedder, type Progress, reranker } from 'pinring/text';
import { commandLine, fail, integer, progress } from '../support/cli.ts';

const { values, positionals } = commandLine(
  `
Usage: npm run example -- search FOLDER [QUERY...] [--top N]

Searches the .txt, .md and .rst files under FOLDER by meaning. With no QUERY, it reads one from each line of its input.`,
  { top: { type: 'string', default: '3' } },
);
const [folder, ...queries] = positionals;
if (!folder) fail('Name a folder of documents. Try --help.', 2);
const top = integer('top', values.top, 1, 50);

/** Paragraphs, with long ones cut at a space so that the model reads all of each. */
function passagesOf(path: string): { path: string; text: string }[] {
  const whole = new TextDecoder().decode(readFileSync(path));
  if (/[\0\ufffd]/.test(whole)) console.error(`${path} is not all UTF-8 text, so some of its words may not be found.`);
  const paragraphs = whole.split(/\n\s*\n/).map((paragraph) => paragraph.replace(/\s+/g, ' ').trim());
  const texts = paragraphs.flatMap((paragraph) => paragraph.match(/\S.{0,800}(?= |$)|\S{800}/g) ?? []);
  return texts.map((text) => ({ path, text }));
}

const passages = readdirSync(folder, { recursive: true, encoding: 'utf8' })
  .sort()
  .map((name) => join(folder, name))
  .filter((path) => /\.(txt|md|rst)$/i.test(path) && statSync(path, { throwIfNoEntry: false })?.isFile())
  .flatMap(passagesOf);
if (passages.length === 0) fail(`${folder} has no text in .txt, .md or .rst files.`);

const download = progress(1);
const onProgress = ({ file, loaded, total }: Progress): void => download.update(total && loaded / total, file);
await using embed = await embedder('sentence-transformers/all-MiniLM-L6-v2', { onProgress });
await using rerank = await reranker('cross-encoder/ms-marco-MiniLM-L6-v2', { onProgress });

const bar = progress(passages.length);
const vectors = new Float32Array(passages.length * embed.dimensions);
let done = 0;
for await (const vector of embed.map(passages.map(({ text }) => text))) {
  vectors.set(vector, done * embed.dimensions);
  bar.update(++done, `${done} passages`);
}
bar.end();
using index = array(vectors);
console.error(`Embedded ${done} passages.`);

for await (const query of queries.length > 0 ? queries : createInterface({ input: process.stdin })) {
  if (query.trim() === '') continue;
  // This model's vectors have length 1, so their products are their cosines.
  using wanted = array(await embed(query));
  using cosines = matmul(index, wanted, { m: passages.length, n: 1, k: embed.dimensions });
  const nearest = await topK(cosines, Math.min(50, passages.length)).indices.read();
  const candidates = Array.from(nearest, (at) => passages[at]);
  const texts = candidates.map(({ text }) => text);
  console.log(`\n${query}`);
  for (const { index: at, score } of await rerank(query, texts, { top })) {
    console.log(`${score.toFixed(2).padStart(7)}  ${candidates[at].path}: ${texts[at].slice(0, 200)}`);
  }
}
