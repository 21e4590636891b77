import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { OpenAIEmbeddings } from '@langchain/openai';
import OpenAI from 'openai';
import { embedder, reranker } from 'pinring/text';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canRunModels, onnx } from '../models/support.ts';
import { failureOf, onGpu, root, scratchFolder } from '../support/index.ts';
import { python, pythonHas } from '../text/reference.ts';
import { cosine, norm, sentence } from '../text/support.ts';
import { rowsOf, start, writeModels } from './support.ts';

// scripts/peers.sh puts it there.
const PROMTOOL = join(root, '.tools/debian/usr/bin/promtool');
const TYPES = { bool: 'BOOL', uint8: 'UINT8', int32: 'INT32', int64: 'INT64', float16: 'FP16', double: 'FP64' };
const TEXTS = Array.from({ length: 40 }, (_, at) => sentence(1 + at, at));
const DOUBLE = '/v2/models/double/infer';

const eachType = (entry) => Object.keys(TYPES).map(entry);
const SAME = onnx({
  inputs: Object.fromEntries(eachType((type) => [type, [type, ['n']]])),
  outputs: Object.fromEntries(eachType((type) => [`same_${type}`, [type, ['n']]])),
  nodes: eachType((type) => ['Identity', [type], [`same_${type}`]]),
});

describe.skipIf(!canRunModels)('pinring serve', () => {
  const folder = scratchFolder();
  let [server, openai, paths, vectors] = [];
  const expectVectors = (got, from = 0) => {
    for (const [at, vector] of got.entries()) {
      const wanted = vectors[from + at];
      expect(vector).toHaveLength(16);
      expect(norm(wanted.map((value, i) => value - vector[i]))).toBeLessThan(0.01 * norm(wanted));
    }
  };

  beforeAll(async () => {
    paths = writeModels(folder.path);
    writeFileSync(join(folder.path, 'a=b.onnx'), SAME);
    const starting = start([...Object.values(paths), `types=${join(folder.path, 'a=b.onnx')}`, '--max-rows', 4096]);
    await using embed = await embedder(paths.embed);
    vectors = await embed(TEXTS);
    server = await starting;
    openai = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: 'unused', maxRetries: 0 });
  }, 120_000);

  afterAll(async () => {
    await server?.stop();
    folder.remove();
  });

  test('listens on loopback', () => expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/));

  test("gives OpenAI's client the embedder's vectors, in each format", async () => {
    for (const format of [{}, { encoding_format: 'float' }]) {
      const { data, usage, model } = await openai.embeddings.create({ model: 'embed', input: TEXTS, ...format });
      expect(data.map(({ index }) => index)).toEqual([...TEXTS.keys()]);
      expectVectors(data.map(({ embedding }) => embedding));
      const tokens = TEXTS.join(' ').split(' ').length + 2 * TEXTS.length;
      expect([model, usage]).toEqual(['embed', { prompt_tokens: tokens, total_tokens: tokens }]);
    }
    const singles = await Promise.all(TEXTS.map((input) => openai.embeddings.create({ model: 'embed', input })));
    expectVectors(singles.map(({ data }) => data[0].embedding));
  });

  test('takes token ids, and cuts a vector before it normalises it', async () => {
    const first = async (more) => (await openai.embeddings.create({ model: 'embed', ...more })).data[0].embedding;
    expectVectors([await first({ input: [2, 5, 3] })]);
    expectVectors([await first({ input: [[2, 5, 3]] })]);
    const short = await first({ input: TEXTS[0], dimensions: 5 });
    expect(short).toHaveLength(5);
    expect(norm(short)).toBeCloseTo(1, 5);
    expect(cosine(short, vectors[0].slice(0, 5))).toBeGreaterThan(0.9999);
  });

  test("lists its models, and fails in OpenAI's form", async () => {
    expect((await openai.models.list()).data.map(({ id }) => id)).toEqual([
      'embed',
      'rank',
      'double',
      'lookup',
      'types',
    ]);
    expect((await openai.models.retrieve('embed')).id).toBe('embed');
    const error = await failureOf(openai.embeddings.create({ model: paths.embed, input: 'a' }));
    expect(error).toBeInstanceOf(OpenAI.NotFoundError);
    expect([error.code, error.message]).toEqual(['model_not_found', expect.stringContaining("are: 'embed'")]);
  });

  test("serves LangChain's OpenAIEmbeddings", async () => {
    const configuration = { baseURL: `${server.url}/v1` };
    const embeddings = new OpenAIEmbeddings({ model: 'embed', apiKey: 'unused', batchSize: 16, configuration });
    const made = await embeddings.embedDocuments(TEXTS);
    expect(made).toHaveLength(TEXTS.length);
    expectVectors(made);
    expectVectors([await embeddings.embedQuery(TEXTS[7])], 7);
  });

  test("reranks in Cohere's form", async () => {
    await using rerank = await reranker(paths.rank);
    const scores = new Map((await rerank('the cat', TEXTS)).map(({ index, score }) => [index, score]));
    const best = [...scores.values()];
    const documents = TEXTS.map((text, at) => (at % 2 ? text : { text }));
    const request = { model: 'rank', query: 'the cat', documents, top_n: 3, return_documents: true };
    const { results } = (await server.ask('/v1/rerank', request)).json;
    expect(results).toHaveLength(3);
    for (const [place, { index, relevance_score, document }] of results.entries()) {
      expect(relevance_score).toBeCloseTo(best[place], 2);
      expect(relevance_score).toBeCloseTo(scores.get(index), 2);
      expect(document.text).toBe(TEXTS[index]);
    }
    expect((await server.ask('/v1/rerank', { query: 1 })).json).toEqual({ message: "'query' must be a string." });
  });

  test.skipIf(!pythonHas('tritonclient'))("serves Triton's client, with binary tensors and with JSON", async () => {
    const args = ['-B', join(root, 'test/server/triton_client.py'), new URL(server.url).host];
    const { stdout } = await promisify(execFile)(python, args);
    expect(stdout.trim()).toBe("400 The input 'x' must have the datatype FP32.");
  });

  test('takes nested data, and a body that was saved with a BOM and CRLF', async () => {
    const inputs = [
      {
        name: 'x',
        datatype: 'FP32',
        shape: [2, 2],
        data: [
          [1, 2],
          [3, 4],
        ],
      },
    ];
    const { json } = await server.ask(DOUBLE, `\ufeff${JSON.stringify({ inputs }, null, 1).replaceAll('\n', '\r\n')}`);
    expect(json.outputs).toEqual([{ name: 'y', datatype: 'FP32', shape: [2, 2], data: [4, -2, 10, -4] }]);
  });

  test.each([
    ['bool', '2'],
    ['uint8', '256'],
    ['uint8', '-1'],
    ['int32', '1.5'],
    ['int32', '2147483648'],
    ['int32', '"1"'],
    ['int64', '9007199254740993'],
    ['float16', '70000'],
    ['double', '1e999'],
    ['double', 'null'],
  ])('refuses as %s the value %s', async (type, value) => {
    const inputs = eachType((name) => ({ name, datatype: TYPES[name], shape: [1], data: [name === type ? '?' : 0] }));
    const { status, json } = await server.ask(
      '/v2/models/types/infer',
      JSON.stringify({ inputs }).replace('"?"', value),
    );
    expect([status, json.error]).toEqual([400, expect.stringContaining(`does not fit ${TYPES[type]}`)]);
  });

  test('sends an infinity only as binary data', async () => {
    expect((await server.ask(DOUBLE, rowsOf([3e38, 0]))).status).toBe(422);
    const body = JSON.stringify({ ...rowsOf([3e38, 0]), parameters: { binary_data_output: true } });
    const bytes = Buffer.from(await (await fetch(server.url + DOUBLE, { method: 'POST', body })).arrayBuffer());
    expect(bytes.readFloatLE(bytes.length - 8)).toBe(Infinity);
  });

  test('fails only the request that the model refuses', async () => {
    const lookUp = (id) =>
      server.ask('/v2/models/lookup/infer', { inputs: [{ name: 'ids', datatype: 'INT32', shape: [1], data: [id] }] });
    const replies = await Promise.all([1, 424_242, 3].map(lookUp));
    expect(replies.map(({ status, json }) => json.outputs?.[0].data[0] ?? status)).toEqual([101, 400, 103]);
    expect(replies[1].text).toContain(onGpu ? 'cannot be reshaped' : 'out of data bounds');
    expect(replies[1].text + server.stderr()).not.toContain('424242');
  });

  test('takes a path that ends in a slash, or is a whole URL', async () => {
    expect((await server.ask('/v2/models/double/?a=/')).json.name).toBe('double');
    const socket = server.begin(`${server.url}/v1/embeddings/`, '{"input":"a cat"}');
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 200/);
    socket.destroy();
  });

  const x = (more) => ({ inputs: [{ ...rowsOf([1, 2]).inputs[0], ...more }] });
  test.each([
    ['broken JSON', '/v1/embeddings', '{"input": secret', 400],
    ['other bytes than UTF-8', '/v1/embeddings', Buffer.from('{"input":"secret \xe9"}', 'latin1'), 400],
    ['no object', '/v1/embeddings', '["secret"]', 400],
    ['no texts', '/v1/embeddings', { input: [] }, 400],
    ['texts among ids', '/v1/embeddings', { input: [2, 'secret'] }, 400],
    ['an id past the vocabulary', '/v1/embeddings', { input: [[2, 9999]] }, 400],
    ['too many dimensions', '/v1/embeddings', { input: 'secret', dimensions: 17 }, 400],
    ['another format', '/v1/embeddings', { input: 'a', encoding_format: 'secret' }, 400],
    ['a model of another kind', '/v1/embeddings', { input: 'secret', model: 'rank' }, 400],
    ['an unknown model', '/v1/embeddings', { input: 'a', model: 'secret/model' }, 404],
    ['too many texts', '/v1/embeddings', { input: Array(2049).fill('secret') }, 413],
    ['deep nesting', '/v1/embeddings', `{"input":"\\\\","more":${'['.repeat(32)}${']'.repeat(32)}}`, 400],
    ['a long query', '/v1/rerank', { query: 'secret'.repeat(6000), documents: [] }, 413],
    ['no input', DOUBLE, { inputs: [] }, 400],
    ['an unknown input', DOUBLE, x({ name: 'secret' }), 400],
    ['too few values', DOUBLE, x({ shape: [2 ** 30, 2] }), 400],
    ['another shape', DOUBLE, x({ shape: [2, 1] }), 400],
    ['a shape without end', DOUBLE, x({ shape: [2, ...Array(1e5).fill(1)] }), 400],
    ['ragged rows', DOUBLE, x({ shape: [2, 2], data: [[1], [2, 3, 4]] }), 400],
    ['missing bytes', DOUBLE, x({ parameters: { binary_data_size: 8 } }), 400],
    ['a value past float32', DOUBLE, rowsOf([1e39, 0]), 400],
    ['a broken name', '/v2/models/%zz', undefined, 400],
    ['another version', '/v2/models/double/versions/2', undefined, 404],
    ['the wrong method', '/v1/embeddings', undefined, 405],
    ['an unknown route', '/secret', undefined, 404],
  ])('refuses %s, and quotes none of it', async (_name, path, body, wanted) => {
    const { status, text, json } = await server.ask(path, body);
    expect(status).toBe(wanted);
    expect(path.startsWith('/v2') ? json.error : (json.message ?? json.error.message)).toBeTypeOf('string');
    expect(text + server.stderr()).not.toContain('secret');
    expect(text.length).toBeLessThan(1000);
  });

  test('takes brackets in a text for text, and as many texts as the limit says', async () => {
    const input = Array(2048).fill('\\"[{'.repeat(20));
    expect((await server.ask('/v1/embeddings?api-version=1', { input })).json.data).toHaveLength(2048);
  });

  test.skipIf(!existsSync(PROMTOOL))('has metrics that promtool accepts', async () => {
    await server.ask(DOUBLE, rowsOf([1, 2]));
    const { text } = await server.ask('/metrics');
    const { status, stdout, stderr } = spawnSync(PROMTOOL, ['check', 'metrics'], { input: text, encoding: 'utf8' });
    expect([status, stdout + stderr]).toEqual([0, '']);
    const waits = await server.metric('pinring_wait_seconds_bucket{model="double",le="+Inf"}');
    expect(waits).toBeGreaterThan(0);
    expect(await server.metric('pinring_wait_seconds_count{model="double"}')).toBe(waits);
  });
});
