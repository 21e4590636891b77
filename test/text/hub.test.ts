import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inspect, promisify } from 'node:util';
import { embedder } from 'pinring/text';
import { afterAll, afterEach, beforeEach, describe, expect, test } from 'vitest';
import { openSource } from '../../lib/text/hub.ts';
import { canRunModels } from '../models/support.ts';
import { failureOf, scratchFolder } from '../support/index.ts';
import { python, pythonHas } from './reference.ts';
import { writeTinyModel } from './support.ts';

const NAME = 'someone/tiny';
const COMMIT = 'c0ffee'.padEnd(40, '0');
const weights = Buffer.alloc(300_000, 'weights');
const files = {
  'config.json': '{}',
  '1_Pooling/config.json': '{"a":1}',
  'a b#?.txt': '',
  'model.safetensors': weights,
};
const digest = (kind, bytes) => createHash(kind).update(bytes).digest('hex');

let requests;
/** Answers in place of the store of large files, or of the Hub. */
let store;
let intercept;

async function listen(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  afterAll(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

const storeUrl = await listen((request, response) => {
  requests.push({ url: 'store', token: request.headers.authorization });
  response.setHeader('content-length', weights.length).setHeader('etag', '"of-the-store"');
  store(response);
});

// Like the Hub, it redirects to itself for a small file, and to another host for a large one.
const hubUrl = await listen((request, response) => {
  requests.push({ url: request.url, token: request.headers.authorization });
  if (intercept) return intercept(response);
  const [, name, route, file] = /^\/(.+?\/.+?)\/(resolve|small)\/\w+\/(.*)/.exec(request.url) ?? [];
  if (name !== NAME) return response.writeHead(401, { 'x-error-code': 'RepoNotFound' }).end();
  const content = files[decodeURIComponent(file)];
  response.setHeader('x-repo-commit', COMMIT);
  if (content === undefined) return response.writeHead(404, { 'x-error-code': 'EntryNotFound' }).end();
  const etag = `"${digest(content === weights ? 'sha256' : 'sha1', content)}"`;
  if (route === 'small') return response.writeHead(200, { etag, 'content-length': content.length }).end(content);
  const location = content === weights ? storeUrl : request.url.replace('/resolve/', '/small/');
  response.writeHead(302, { location, 'x-linked-etag': etag, 'x-linked-size': content.length }).end();
});

const original = { ...process.env };
const VARIABLES = /^(HF_(HOME|ENDPOINT|TOKEN.*|HUB_(CACHE|OFFLINE|DOWNLOAD_TIMEOUT))|HUGGINGFACE_.*|TRANSFORMERS_.*)$/;
let scratch;
let cached;

function clearVariables() {
  for (const name of Object.keys(process.env)) if (VARIABLES.test(name)) delete process.env[name];
}

beforeEach(() => {
  scratch = scratchFolder();
  cached = join(scratch.path, 'hub/models--someone--tiny');
  clearVariables();
  Object.assign(process.env, { HF_HOME: scratch.path, HF_ENDPOINT: `${hubUrl}/` });
  requests = [];
  store = (response) => response.end(weights);
  intercept = undefined;
});

afterEach(() => {
  clearVariables();
  Object.assign(process.env, original);
  scratch.remove();
});

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

async function expectRefusal(attempt, words) {
  const error = await failureOf(attempt);
  expect(error.message).toMatch(words);
  expect(error.code).toBe('MODEL_LOAD_FAILED');
  return error;
}

describe('a folder', () => {
  test('gives its files, by a path or a URL, and follows links', async () => {
    write(join(scratch.path, 'blob'), '{}');
    write(join(scratch.path, 'a model/1_Pooling/config.json'), '{}');
    const folder = join(scratch.path, 'a model');
    symlinkSync('../blob', join(folder, 'config.json'));
    for (const name of [folder, `${folder}/`, pathToFileURL(folder)]) {
      const source = await openSource(name, {});
      expect(source.folder).toBe(folder);
      for (const file of ['config.json', '1_Pooling/config.json'])
        expect(await source.get(file)).toBe(join(folder, file));
      for (const file of ['2_Dense/config.json', 'config.json/x']) expect(await source.get(file)).toBeUndefined();
    }
    expect(requests).toEqual([]);
  });

  test('names a Git LFS pointer, and a link that leads nowhere', async () => {
    write(join(scratch.path, 'model.safetensors'), 'version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n');
    symlinkSync('../../blobs/gone', join(scratch.path, 'modules.json'));
    const source = await openSource(scratch.path, {});
    await expectRefusal(source.get('model.safetensors'), /git lfs pull/);
    await expectRefusal(source.get('modules.json'), /link to a file that is missing/);
    await expectRefusal(openSource(join(scratch.path, 'model.safetensors'), {}), /is a file/);
  });

  test('that is missing is not looked for on the Hub', async () => {
    for (const name of ['./my/model', '../model', '/no/such', 'model', 'a/b/c', 'a--b/c', pathToFileURL('a/b')]) {
      await expectRefusal(openSource(name, {}), /There is no folder/);
    }
    for (const name of ['', 3, undefined]) expect(await failureOf(openSource(name, {}))).toBeInstanceOf(TypeError);
    expect(requests).toEqual([]);
  });
});

describe('a Hub', () => {
  test('fills the standard cache, reports progress, and is then not asked again', async () => {
    const progress = [];
    for (const isCached of [false, true]) {
      requests = [];
      const source = await openSource(NAME, { onProgress: (it) => progress.push(it) });
      expect(source.folder).toBe(join(cached, 'snapshots', COMMIT));
      for (const [file, content] of Object.entries(files)) {
        expect(readFileSync(await source.get(file)).equals(Buffer.from(content))).toBe(true);
      }
      expect(await source.get('2_Dense/config.json')).toBeUndefined();
      expect(requests.length === 0).toBe(isCached);
    }
    expect(progress.at(-1)).toEqual({ file: 'model.safetensors', loaded: weights.length, total: weights.length });
    expect(readFileSync(join(cached, 'refs/main'), 'utf8')).toBe(COMMIT);
    const link = readlinkSync(join(cached, 'snapshots', COMMIT, 'model.safetensors'));
    expect(link).toBe(`../../blobs/${digest('sha256', weights)}`);
  });

  test('takes HF_HUB_CACHE before HF_HOME', async () => {
    process.env.HF_HUB_CACHE = join(scratch.path, 'other');
    expect((await openSource(NAME, {})).folder).toBe(
      join(scratch.path, 'other/models--someone--tiny/snapshots', COMMIT),
    );
  });

  test('gets the token, which no other host and no message does', async () => {
    write(join(scratch.path, 'token'), 'hf_saved\n');
    await (await openSource(NAME, {})).get('model.safetensors');
    for (const { url, token } of requests) expect(token).toBe(url === 'store' ? undefined : 'Bearer hf_saved');
    expect(requests.at(-1).url).toBe('store');
    process.env.HF_TOKEN = 'hf_secret';
    await expectRefusal(openSource('someone/private', {}), /HF_TOKEN/);
    expect(requests.at(-1).token).toBe('Bearer hf_secret');
    process.env.HF_TOKEN = 'hf_secret\nmore';
    expect((await expectRefusal(openSource('someone/private', {}), /token/)).message).not.toContain('secret');
  });

  test('names a bad HF_ENDPOINT, without its password', async () => {
    for (const endpoint of [hubUrl.replace('http://', ''), hubUrl.replace('//', '//me:secret@')]) {
      process.env.HF_ENDPOINT = endpoint;
      expect(inspect(await expectRefusal(openSource(NAME, {}), /HF_ENDPOINT/))).not.toContain('secret');
    }
  });

  test('may be given longer than a timer can count', async () => {
    process.env.HF_HUB_DOWNLOAD_TIMEOUT = '9999999';
    store = (response) => setTimeout(() => response.end(weights), 20);
    expect(await (await openSource(NAME, {})).get('model.safetensors')).toBeDefined();
  });

  test.skipIf(!canRunModels)('is not waited for by a model that closes during a reload', async () => {
    const embed = await embedder(writeTinyModel(join(scratch.path, 'model')));
    const asked = new Promise((resolve) => {
      intercept = resolve;
    });
    const reloading = failureOf(embed.reload(NAME));
    await asked;
    await embed.close();
    expect((await reloading).code).toBe('CLOSED');
  });

  test('is not asked with HF_HUB_OFFLINE', async () => {
    await (await openSource(NAME, {})).get('config.json');
    process.env.HF_HUB_OFFLINE = 'true';
    requests = [];
    const source = await openSource(NAME, {});
    expect(await source.get('config.json')).toBeDefined();
    expect(await source.get('added_tokens.json')).toBeUndefined();
    write(join(source.folder, 'config.json'), readFileSync(join(writeTinyModel(scratch.path), 'config.json')));
    expect((await failureOf(embedder(NAME))).message).toMatch(/model\.safetensors.*without HF_HUB_OFFLINE/);
    write(join(cached, `trees/${COMMIT}.json`), '{ "format_version": 1, "files": { "modules.json": {} } }');
    await expectRefusal(source.get('modules.json'), /HF_HUB_OFFLINE/);
    await expectRefusal(openSource('someone/else', {}), /HF_HUB_OFFLINE/);
    expect(requests).toEqual([]);
  });

  const half = weights.subarray(0, weights.length / 2);
  test.each([
    ['breaks off', (response) => response.write(half, () => response.destroy()), /could not be downloaded/],
    ['is damaged', (response) => response.end(Buffer.alloc(weights.length)), /damaged/],
    ['stalls', (response) => response.write(half), /nothing came for 1 s/],
    ['is lost', (response) => response.writeHead(404, { 'content-length': 0 }).end(), /404/],
    ['fails', (response) => response.writeHead(503, { 'content-length': 0 }).end(), /503/],
  ])('a download that %s leaves nothing, and can be tried again', async (what, fault, words) => {
    if (what === 'stalls') process.env.HF_HUB_DOWNLOAD_TIMEOUT = '1';
    const source = await openSource(NAME, {});
    store = fault;
    await expectRefusal(source.get('model.safetensors'), words);
    expect(readdirSync(join(cached, 'blobs'))).toEqual([]);
    store = (response) => response.end(weights);
    expect(readFileSync(await source.get('model.safetensors')).equals(weights)).toBe(true);
  });

  test('a signal ends a download with its reason', async () => {
    const stop = new AbortController();
    const reason = new Error('enough');
    store = (response) => response.write(half);
    const source = await openSource(NAME, { signal: stop.signal, onProgress: (it) => it.loaded && stop.abort(reason) });
    expect(await failureOf(source.get('model.safetensors'))).toBe(reason);
    expect(readdirSync(join(cached, 'blobs'))).toEqual([]);
  });

  test('downloads at the same time each give the whole file, and clear away what a killed one left', async () => {
    const abandoned = join(cached, 'blobs/old.pinring.incomplete');
    write(abandoned, 'wei');
    utimesSync(abandoned, 0, 0);
    const held = [];
    store = (response) => {
      response.write(half);
      if (held.push(response) === 4) for (const it of held) it.end(weights.subarray(half.length));
    };
    const download = async () => readFileSync(await (await openSource(NAME, {})).get('model.safetensors'));
    for (const bytes of await Promise.all([1, 2, 3, 4].map(download))) expect(bytes.equals(weights)).toBe(true);
    expect(readdirSync(join(cached, 'blobs'))).toEqual([digest('sha256', weights)]);
  });

  test('a blob that was deleted is downloaded again', async () => {
    const source = await openSource(NAME, {});
    await source.get('config.json');
    rmSync(join(cached, 'blobs'), { recursive: true });
    expect(readFileSync(await source.get('config.json'), 'utf8')).toBe('{}');
  });

  test('a failing Hub never makes a file seem absent', async () => {
    const source = await openSource(NAME, {});
    intercept = (response) => response.writeHead(404, { 'x-error-code': 'RevisionNotFound' }).end();
    await expectRefusal(source.get('modules.json'), /Remove/);
    // A mirror that lacks this commit, and sends no error codes.
    intercept = (response) => response.writeHead(404).end();
    await expectRefusal((await openSource(NAME, {})).get('modules.json'), /cached version/);
    intercept = (response) => response.writeHead(302, { location: '/again' }).end();
    await expectRefusal(source.get('modules.json'), /redirects/);
    intercept = (response) => response.destroy();
    await expectRefusal(source.get('modules.json'), /could not be downloaded/);
    expect(existsSync(join(cached, '.no_exist'))).toBe(false);
  });

  test('no name of a file, commit or blob leads out of the folder', async () => {
    for (const source of [await openSource(NAME, {}), await openSource(scratch.path, {})]) {
      for (const file of ['../x', 'a/../../x', join(scratch.path, 'x'), '..\\x', 'a\0']) {
        await expectRefusal(source.get(file), /outside its folder/);
      }
    }
    intercept = (response) => response.writeHead(200, { etag: '"../x"', 'x-repo-commit': '../x' }).end();
    await expectRefusal((await openSource(NAME, {})).get('config.json'), /ETag/);
    await expectRefusal(openSource('someone/else', {}), /no commit/);
  });
});

test.skipIf(!pythonHas('huggingface_hub'))("Python's huggingface_hub and pinring read each other's cache", async () => {
  const source = await openSource(NAME, {});
  await source.get('model.safetensors');
  await source.get('absent.json');
  const script = `
import huggingface_hub as hub
print(hub.hf_hub_download('${NAME}', 'model.safetensors', local_files_only=True))
print(hub.try_to_load_from_cache('${NAME}', 'absent.json') is hub._CACHED_NO_EXIST, hub.scan_cache_dir().warnings)
hub.hf_hub_download('${NAME}', '1_Pooling/config.json')
try: hub.hf_hub_download('${NAME}', 'modules.json')
except hub.errors.EntryNotFoundError: pass`;
  const { stdout } = await promisify(execFile)(python, ['-c', script], { env: process.env });
  expect(stdout).toBe(`${join(source.folder, 'model.safetensors')}\nTrue []\n`);
  requests = [];
  expect(readFileSync(await source.get('1_Pooling/config.json'), 'utf8')).toBe('{"a":1}');
  expect(await source.get('modules.json')).toBeUndefined();
  expect(requests).toEqual([]);
});

const REAL = 'sentence-transformers/all-MiniLM-L6-v2';
const isOnline = await fetch(`https://huggingface.co/${REAL}/resolve/main/config.json`, {
  method: 'HEAD',
  signal: AbortSignal.timeout(5000),
}).then(
  ({ ok }) => ok,
  () => false,
);

test.skipIf(!isOnline)('the real Hub gives a file, and says that another is absent', async () => {
  delete process.env.HF_ENDPOINT;
  const source = await openSource(REAL, {});
  expect(JSON.parse(readFileSync(await source.get('1_Pooling/config.json'), 'utf8')).word_embedding_dimension).toBe(
    384,
  );
  expect(await source.get('added_tokens.json')).toBeUndefined();
});
