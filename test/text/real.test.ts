// Real models and real sentences, against sentence-transformers in float32. PINRING_LARGE_MODELS=1 adds the large ones.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { embedder, reranker } from 'pinring/text';
import { describe, expect, test } from 'vitest';
import { canRunModels } from '../models/support.ts';
import { collect } from '../pipeline/support.ts';
import { lacks } from '../support/gpu.ts';
import { isSample, onGpu, root } from '../support/index.ts';
import { awkward, hasCorpus, pairs, questions, sentences } from './corpus.ts';
import { pythonHas, reference } from './reference.ts';
import { cosine, lacksHub, MINILM, norm } from './support.ts';

const RERANKER = 'cross-encoder/ms-marco-MiniLM-L6-v2';
const LARGE = [
  'intfloat/e5-small-v2',
  'sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2',
  'sentence-transformers/all-distilroberta-v1',
  'sentence-transformers/distiluse-base-multilingual-cased-v2',
  'FacebookAI/xlm-roberta-base',
];
const LONG_MS = 900_000;

/** A sample has every tenth item, and all of the `last` ones, which are the awkward ones. */
const isChosen = (at, { length }, last) => !isSample || at % 10 === 0 || at >= length - last;

/** Kept between runs, since Python takes longer than pinring. */
async function expected(kind, model, inputs) {
  const key = createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 12);
  const path = join(root, 'build/references', `${model.split('/')[1]}-${key}.f32`);
  mkdirSync(dirname(path), { recursive: true });
  if (!existsSync(path)) writeFileSync(path, await reference(kind, model, inputs));
  return new Float32Array(new Uint8Array(readFileSync(path)).buffer);
}

const isSkipped =
  !canRunModels || (await lacks(() => hasCorpus && pythonHas('sentence_transformers'))) || (await lacksHub());

describe.skipIf(isSkipped)('against sentence-transformers', () => {
  for (const model of [MINILM, ...LARGE]) {
    test.skipIf(LARGE.includes(model) && process.env.PINRING_LARGE_MODELS !== '1')(
      model,
      async () => {
        const everyText = sentences();
        const places = [...everyText.keys()].filter((at) => isChosen(at, everyText, awkward.length));
        const texts = places.map((at) => everyText[at]);
        await using embed = await embedder(model);
        const all = await expected('vectors', model, everyText);
        const right = (at) => all.subarray(places[at] * embed.dimensions, (places[at] + 1) * embed.dimensions);
        const vectors = await collect(embed.map(texts));
        // The last ones again, each in a run of its own.
        for (let at = texts.length - 20; at < texts.length; at += 2) vectors[at] = await embed(texts[at]);
        const cosines = vectors.map((vector, at) => cosine(vector, right(at)));
        const [least, next] = cosines.toSorted((a, b) => a - b);
        const worst = `${least.toFixed(7)} for text ${cosines.indexOf(least)}, and then ${next.toFixed(7)}`;
        console.log(`${model}: the least cosine of ${vectors.length} is ${worst}`);
        expect([vectors.length, all.length]).toEqual([texts.length, everyText.length * embed.dimensions]);
        expect(least).toBeGreaterThan(onGpu ? 0.9999 : 0.99999);
        expect(Math.max(...vectors.map((vector, at) => Math.abs(norm(vector) / norm(right(at)) - 1)))).toBeLessThan(
          0.01,
        );
      },
      LONG_MS,
    );
  }

  test(
    RERANKER,
    async () => {
      await using rerank = await reranker(RERANKER);
      const all = await expected('scores', RERANKER, pairs());
      const tolerance = onGpu ? 0.05 : 1e-3;
      let [end, count, worst, swaps] = [0, 0, 0, 0];
      const asked = questions();
      for (const [at, { query, passages }] of asked.entries()) {
        const first = end;
        end += passages.length;
        if (!isChosen(at, asked, 4)) continue;
        const ranked = await rerank(query, passages);
        const right = ranked.map(({ index }) => all[first + index]);
        worst = Math.max(worst, ...ranked.map(({ score }, at) => Math.abs(score - right[at])));
        // The order may differ only between scores that are equal but for rounding.
        const rises = right.slice(1).map((score, at) => score - right[at]);
        expect(Math.max(...rises)).toBeLessThan(tolerance);
        swaps += rises.filter((rise) => rise > 0).length;
        count += passages.length;
      }
      console.log(`${RERANKER}: ${count} scores are within ${worst.toFixed(5)}, and ${swaps} near ties changed places`);
      expect(worst).toBeLessThan(tolerance);
    },
    LONG_MS,
  );
});
