// What callers of an embedder and a reranker can rely on, whatever they send.
import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { embedder, reranker } from 'pinring/text';
import { afterAll, describe, expect, test } from 'vitest';
import { canRunModels, onnx } from '../models/support.ts';
import { collect, upTo } from '../pipeline/support.ts';
import { failureOf, onGpu, runScript, scratchFolder } from '../support/index.ts';
import { cosine, sentence, VOCABULARY, writeTinyModel } from './support.ts';

const scratch = scratchFolder();
let made = 0;
const tiny = (changes) => writeTinyModel(join(scratch.path, `model ${made++}`), changes);
const plain = tiny();
const embed = canRunModels ? await embedder(plain) : undefined;
afterAll(async () => {
  await embed?.close();
  scratch.remove();
});
const expectSame = (a, b) =>
  expect(Math.max(...a.map((value, at) => Math.abs(value - b[at])))).toBeLessThan(onGpu ? 2e-3 : 1e-5);
const modules = (...types) =>
  types.map((type, at) => ({ type: `sentence_transformers.models.${type}`, path: at ? `${at}` : '' }));

describe.skipIf(!canRunModels)('an embedder', () => {
  test('gives each caller the vector that its text has alone, in runs of every size', async () => {
    const kinds = upTo(70).map((at) => sentence(at, at));
    const alone = [];
    for (const text of kinds) alone.push(await embed(text));
    expect(cosine(alone[5], alone[6])).toBeLessThan(0.9999);
    for (const count of [2, 9, 40, 700, 3000]) {
      const chosen = upTo(count).map((at) => (count === 3000 ? at % 3 : (at * 31) % 70));
      const texts = chosen.map((kind) => kinds[kind]);
      const ways = [Promise.all(texts.map((text) => embed(text))), embed(texts), collect(embed.map(texts))];
      for (const vectors of await Promise.all(ways)) {
        expect(vectors.length).toBe(count);
        for (const [at, kind] of chosen.entries()) expectSame(vectors[at], alone[kind]);
      }
    }
    expect(embed.stats().meanBatch).toBeGreaterThan(5);
  });

  test('takes texts with far more tokens than their length suggests', async () => {
    const dense = '.'.repeat(60);
    const vectors = await embed(Array(1200).fill(dense));
    for (const vector of vectors) expectSame(vector, vectors[0]);
    expectSame(vectors[1199], await embed(dense));
  });

  test('refuses what is not a string, for that caller alone, and keeps it out of the message', async () => {
    const calls = ['a cat', 7, null, { secret: 1 }, ['a', undefined], 'a dog'].map((text) => embed(text));
    const outcomes = await Promise.allSettled(calls);
    expect(outcomes.map(({ reason }) => reason?.name)).toEqual([undefined, ...Array(4).fill('TypeError'), undefined]);
    expect(outcomes[3].reason.message).not.toMatch(/secret/);
    const failed = [];
    const vectors = await collect(embed.map(['a', 7, ['a'], 'the'], { onError: (_, index) => failed.push(index) }));
    expect([vectors.length, failed]).toEqual([2, [1, 2]]);
    expect(() => embed.map('one text')).toThrow(TypeError);
    expect(await embed([])).toEqual([]);
  });

  test('cuts a long text, or with truncate: false refuses it alone', async () => {
    const huge = sentence(62) + ' the cat'.repeat(2e6);
    const usage = { tokens: 0 };
    const [cut] = await embed([huge, 'a cat'], { usage });
    expectSame(cut, await embed(sentence(62)));
    expect(usage.tokens).toBe(64 + 4);
    await using strict = await embedder(plain, { truncate: false });
    const outcomes = await Promise.allSettled([sentence(63), sentence(62), huge].map((text) => strict(text)));
    expect(outcomes.map(({ reason }) => reason?.name)).toEqual(['RangeError', undefined, 'RangeError']);
    expectSame(outcomes[1].value, cut);
  });

  test.each([
    ['keeps only the beginning of a long text while it waits', 'waiting'],
    ['frees its model when it has been dropped', 'dropped'],
    ['reloads the same folder from another working directory', 'moved'],
  ])('%s', async (_, name) => {
    const { status, stderr } = await runScript(new URL('./calls.child.ts', import.meta.url), [name, plain]);
    expect(status, stderr).toBe(0);
  });

  test('ends up with the model of the last reload', async () => {
    await using changing = await embedder(plain);
    const short = tiny({ files: { 'tokenizer_config.json': { model_max_length: 9 } } });
    await Promise.all([changing.reload(short), changing.reload()]);
    expect(changing.maxTokens).toBe(9);
    await Promise.all([changing.reload(short), changing.reload(plain)]);
    expect(changing.maxTokens).toBe(64);
  });

  test('takes prompts and token ids', async () => {
    async function* later() {
      yield 'cat';
    }
    const whole = await embed('the cat');
    expectSame(await embed('cat', { prompt: 'the ' }), whole);
    for (const texts of [['cat'], later()]) expectSame((await collect(embed.map(texts, { prompt: 'the ' })))[0], whole);
    expect((await failureOf(embed('cat', { prompt: 'qeury' }))).message).toMatch(/'query', 'document'/);
    const ids = ['[CLS]', 'the', 'cat', '[SEP]'].map((word) => VOCABULARY.indexOf(word));
    expectSame((await embed.ids([ids]))[0], whole);
    for (const bad of [[], [VOCABULARY.length], [0.5], ids.slice(1), Array(65).fill(1)])
      expect((await failureOf(embed.ids([bad]))).name).toBe('RangeError');
  });

  test('fails only the text whose values overflow', async () => {
    // The last word's row. On a GPU it is past float16's range, and elsewhere past float32's.
    const scale = (name, fromEnd) => (name.includes('word_') && fromEnd < 16 ? (onGpu ? 1e7 : Infinity) : 0.3);
    await using risky = await embedder(tiny({ scale }));
    const outcomes = await Promise.allSettled(['a cat', 'a cat.', 'the dog', 'on a mat'].map((text) => risky(text)));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, 'MODEL_FAILED', undefined, undefined]);
    expectSame(outcomes[2].value, await embed('the dog'));
  });

  test('keeps a text out of every part of its error', async () => {
    await using odd = await embedder(tiny({ files: { 'vocab.txt': [...VOCABULARY, 'secret'].join('\n') } }));
    const error = await failureOf(odd('the secret'));
    expect(error.message).toMatch(/vocabulary/);
    expect(inspect(error, { depth: null })).not.toMatch(/secret/);
  });

  // A GPU's Gather refuses no index.
  test.skipIf(onGpu)("fails only the text that a model's own ONNX file refuses", async () => {
    const ids = ['int64', ['batch', 'length']];
    const rows = VOCABULARY.indexOf('.');
    const file = onnx({
      inputs: { input_ids: ids, attention_mask: ids },
      outputs: { last_hidden_state: ['float', ['batch', 'length', 16]] },
      weights: { table: [Float32Array.from({ length: 16 * rows }, (_, at) => Math.sin(at)), [rows, 16]] },
      nodes: [['Gather', ['table', 'input_ids'], ['last_hidden_state']]],
    });
    const config = { position_embedding_type: 'relative_key' };
    await using own = await embedder(tiny({ config, files: { 'onnx/model.onnx': file } }));
    const outcomes = await Promise.allSettled(['a cat', 'a cat.', 'a dog'].map((text) => own(text)));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, 'MODEL_FAILED', undefined]);
    expect(own.state).toBe('ready');
  });

  test("is right where only a square would pass float16's range", async () => {
    const folder = tiny({ scale: (name) => (name.endsWith('0.output.dense.bias') ? 20_000 : 0.3) });
    await using large = await embedder(folder);
    await using exact = await embedder(folder, { precision: 'float32' });
    expect(cosine(await large('a cat'), await exact('a cat'))).toBeGreaterThan(0.9999);
  });

  test('outlives its child process, reloads and closes', async () => {
    await using isolated = await embedder(plain, { isolate: true });
    const texts = upTo(500).map((at) => sentence(at % 40, at));
    const answers = Promise.all(texts.map((text) => isolated(text)));
    process.kill(isolated.stats().pid, 'SIGKILL');
    expectSame((await answers)[499], await embed(texts[499]));
    expect((await failureOf(isolated.reload(tiny({ config: { model_type: 'gpt2' } })))).code).toBe('UNSUPPORTED');
    await isolated.reload(
      tiny({ config: { max_position_embeddings: 64 }, files: { 'tokenizer_config.json': { model_max_length: 9 } } }),
    );
    expect([isolated.maxTokens, isolated.stats().restarts]).toEqual([9, 1]);
    await isolated.close();
    expect([isolated.state, (await failureOf(isolated('a'))).code]).toEqual(['closed', 'CLOSED']);
  });
});

describe.skipIf(!canRunModels)("a model's files", () => {
  test('may be saved on Windows', async () => {
    const windows = (name) => `\ufeff${readFileSync(join(plain, name), 'utf8').replaceAll('\n', '\r\n')}`;
    await using other = await embedder(
      tiny({ files: { 'config.json': windows('config.json'), 'vocab.txt': windows('vocab.txt') } }),
    );
    expectSame(await other('the cats sat.'), await embed('the cats sat.'));
  });

  const pooled = (config) => ({ 'modules.json': modules('Transformer', 'Pooling'), '1/config.json': config });
  test.each([
    [{ config: { model_type: 'mpnet' } }, /model_type to 'mpnet'.*onnx\/model\.onnx/],
    [{ config: { position_embedding_type: 'relative_key' } }, /position_embedding_type/],
    [{ config: { auto_map: { AutoModel: 'own.Code' } } }, /auto_map/],
    [{ config: { hidden_act: 'silu' } }, /hidden_act/],
    [{ config: { intermediate_size: 48 } }, /intermediate\.dense\.weight the shape \[32,16\]/],
    [{ files: { 'config.json': '{' } }, /config\.json is not JSON/],
    [{ files: { 'config.json': null } }, /no config\.json/],
    [{ files: { 'model.safetensors': null } }, /no model\.safetensors.*shards/],
    [{ files: { 'model.safetensors': Buffer.alloc(9000) } }, /model\.safetensors is damaged/],
    [{ files: { 'adapter_config.json': { peft_type: 'LORA' } } }, /adapter_config\.json/],
    [{ files: { 'tokenizer_config.json': { auto_map: { AutoTokenizer: ['own.Code'] } } } }, /auto_map/],
    [{ files: { 'vocab.txt': Buffer.from(`${VOCABULARY.join('\n')}\xe9`, 'latin1') } }, /vocab\.txt cannot be read/],
    [{ files: { 'config_sentence_transformers.json': Buffer.from('{"a":"\xe9"}', 'latin1') } }, /not JSON in UTF-8/],
    [{ files: { 'modules.json': [{ type: 'own.Module' }] } }, /own\.Module/],
    [{ files: { ...pooled({}), 'modules.json': modules('Transformer', 'Pooling', 'LSTM') } }, /LSTM/],
    [{ files: pooled({ pooling_mode_cls_token: true, pooling_mode_max_tokens: true }) }, /pooling_mode/],
    [{ files: pooled({ temperature: 2 }) }, /temperature/],
    [{ files: { ...pooled({}), 'sentence_bert_config.json': { query_length: 32 } } }, /query_length/],
  ])('are refused by name where pinring cannot follow them (%#)', async (changes, message) => {
    expect((await failureOf(embedder(tiny(changes)))).message).toMatch(message);
  });

  test('are refused if the weights are cut short', async () => {
    const folder = tiny();
    truncateSync(join(folder, 'model.safetensors'), 9000);
    const { code, message } = await failureOf(embedder(folder));
    expect([code, message]).toEqual(['MODEL_LOAD_FAILED', expect.stringMatching(/cut short/)]);
  });
});

describe.skipIf(!canRunModels)('a reranker', () => {
  test('gives the best first, and as many as top says', async () => {
    await using rerank = await reranker(plain);
    const texts = upTo(30).map((at) => sentence(at, at));
    const ranked = await rerank('a cat', texts);
    expect(ranked.map(({ index }) => index).sort((a, b) => a - b)).toEqual(upTo(30));
    expect(ranked.map(({ score }) => score)).toEqual(ranked.map(({ score }) => score).sort((a, b) => b - a));
    expect((await rerank('a cat', [texts[ranked[0].index]]))[0].score).toBeCloseTo(ranked[0].score, 3);
    expect([(await rerank('a cat', texts, { top: 3 })).length, await rerank('a cat', [])]).toEqual([3, []]);
    for (const bad of [
      [7, texts],
      ['a', 'b'],
      ['a', [7]],
    ])
      expect((await failureOf(rerank(...bad))).name).toBe('TypeError');
  });

  test('refuses a model that gives no score', async () => {
    expect((await failureOf(reranker(tiny({ config: { architectures: ['BertModel'] } })))).message).toMatch(
      /architectures/,
    );
    expect((await failureOf(reranker(tiny({ config: { num_labels: 3 } })))).message).toMatch(/several labels/);
  });
});
