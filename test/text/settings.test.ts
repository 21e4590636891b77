// Each architecture, pooling and module, in tiny models that sentence-transformers has saved and answered with.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { embedder, reranker } from 'pinring/text';
import { beforeAll, describe, expect, test } from 'vitest';
import { canRunModels } from '../models/support.ts';
import { lacks } from '../support/gpu.ts';
import { onGpu, root } from '../support/index.ts';
import { python, pythonHas } from './reference.ts';
import { norm, sentence, VOCABULARY } from './support.ts';

const texts = ['', 'a [PAD] cat [SEP] zebras', ...[1, 3, 8, 15, 31, 44, 100].map(sentence)];
const script = join(root, 'test/text/tiny.py');
// Kept, since importing PyTorch takes longer than these tests.
const key = createHash('sha256').update(readFileSync(script)).update(String(texts)).digest('hex').slice(0, 12);
const folder = join(root, 'build/references', key);
const expectedOf = (name) => JSON.parse(readFileSync(join(folder, name, 'expected.json'), 'utf8'));
const isMade = () => existsSync(join(folder, 'electra-reranker/expected.json'));

function expectClose(vectors, expected, { precision }) {
  expect(vectors.map(({ length }) => length)).toEqual(expected.map(({ length }) => length));
  const errors = expected.map((right, at) => norm(right.map((value, i) => value - vectors[at][i])) / norm(right));
  expect(Math.max(...errors)).toBeLessThan(precision === 'float16' ? 1e-2 : 1e-4);
}

describe.skipIf(!canRunModels || (await lacks(() => isMade() || pythonHas('sentence_transformers'))))(
  'as saved',
  () => {
    beforeAll(() => {
      if (isMade()) return;
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, 'texts.json'), JSON.stringify(texts));
      writeFileSync(join(folder, 'vocab.txt'), VOCABULARY.join('\n'));
      execFileSync(python, [script, folder], { stdio: 'pipe' });
    }, 180_000);

    const poolings = ['mean', 'cls', 'max', 'lasttoken', 'weightedmean', 'mean_sqrt_len_tokens'];
    test.each([...poolings, 'dense', 'roberta', 'prompts', 'bfloat16', 'float16', 'exported'])('%s', async (name) => {
      await using embed = await embedder(join(folder, name));
      const { plain, prompted } = expectedOf(name);
      expect([embed.dimensions, embed.maxTokens]).toEqual([plain[0].length, 48]);
      expectClose(await embed(texts), plain, embed);
      expectClose(await embed(texts, { prompt: name === 'prompts' ? 'passage' : 'the cat sat ' }), prompted, embed);
    });

    test.skipIf(!onGpu)('in float32 on a GPU', async () => {
      await using embed = await embedder(join(folder, 'dense'), { precision: 'float32' });
      expect(embed.precision).toBe('float32');
      expectClose(await embed(texts), expectedOf('dense').plain, embed);
    });

    test.each(['bert', 'roberta', 'distilbert', 'electra'])('a reranker of type %s', async (family) => {
      await using rerank = await reranker(join(folder, `${family}-reranker`));
      const ranked = await rerank('the dog ran', texts);
      const scores = ranked.toSorted((a, b) => a.index - b.index).map(({ score }) => score);
      expectClose([scores], [expectedOf(`${family}-reranker`)], rerank);
      expect(ranked.map(({ score }) => score)).toEqual(scores.toSorted((a, b) => b - a));
    });
  },
);
