// A stopped child process is the latch here: while it is stopped, requests wait.
import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { canRunModels, linear } from '../models/support.ts';
import { scratchFolder, until } from '../support/index.ts';
import { launch, openModel, parentOf, rowsOf, start, writeModels } from './support.ts';

const DOUBLE = '/v2/models/double/infer';
const HELD = 'pinring_request_memory_bytes';
const MIB = 2 ** 20;

describe.skipIf(!canRunModels)('pinring serve', () => {
  const folder = scratchFolder();
  const paths = writeModels(folder.path);
  let server;
  const signalChildren = (signal) => {
    for (const pid of server.children()) process.kill(pid, signal);
  };
  const calls = async (model = 'double') =>
    (await server.metric(`pinring_queued_calls{model="${model}"}`)) +
    (await server.metric(`pinring_running_calls{model="${model}"}`));
  const health = async () => {
    const { status, json } = await server.ask('/health');
    return `${status} ${json.status}`;
  };
  const answerTo = async (...row) => (await server.ask(DOUBLE, rowsOf(row))).json.outputs[0].data;

  afterEach(async () => {
    if (!server) return;
    signalChildren('SIGCONT');
    await server.stop();
    server = undefined;
  });
  afterAll(folder.remove);

  test('outlives its child, and on SIGTERM answers what it has accepted, whatever a stalled client does', async () => {
    server = await start([paths.double]);
    signalChildren('SIGSTOP');
    const first = answerTo(1, 2);
    await until(async () => (await calls()) === 1);
    signalChildren('SIGKILL');
    await until(async () => (await health()) === '503 restarting');
    expect(await first).toEqual([4, -2]);
    expect(await health()).toBe('200 ready');

    signalChildren('SIGSTOP');
    const accepted = [1, 2, 3, 4, 5].map((it) => answerTo(it, 1));
    await until(async () => (await calls()) === 5);
    const held = await server.metric(HELD);
    server.begin(DOUBLE, ' '.repeat(1000), MIB);
    await until(async () => (await server.metric(HELD)) > held);
    server.child.kill('SIGTERM');
    await until(async () => (await health()) === '503 draining');
    expect((await server.ask(DOUBLE, rowsOf([1, 2]))).status).toBe(503);
    signalChildren('SIGCONT');
    expect(await Promise.all(accepted)).toEqual([3, 5, 7, 9, 11].map((it) => [it, -1]));
    expect((await server.ended).status).toBe(0);
  });

  test('reloads on SIGHUP, and keeps the old model if the file is broken', async () => {
    const path = join(folder.path, 'changing.onnx');
    const save = (bytes) => writeFileSync(`${path}.new`, bytes) ?? renameSync(`${path}.new`, path);
    save(linear(2, 2, [1, 0, 0, 1]));
    server = await start([`double=${path}`]);
    save('not a model');
    server.child.kill('SIGHUP');
    await until(() => server.stderr().includes('did not reload'));
    expect(await answerTo(1, 2)).toEqual([1, 2]);
    save(linear(2, 2, [3, 0, 0, 3]));
    server.child.kill('SIGHUP');
    await until(async () => (await answerTo(1, 2))[0] === 3);
  });

  test('gives 429 when the queue is full, and does not compute for those who hang up', async () => {
    server = await start([paths.double, '--max-queued', 10]);
    signalChildren('SIGSTOP');
    const sockets = [];
    while ((await server.metric('pinring_queued_calls{model="double"}')) < 10) {
      sockets.push(server.begin(DOUBLE, JSON.stringify(rowsOf([1, 2]))));
      await until(async () => (await calls()) === sockets.length);
    }
    const { status, headers } = await server.ask(DOUBLE, rowsOf([1, 2]));
    expect([status, headers.get('retry-after')]).toEqual([429, '1']);
    for (const socket of sockets) socket.destroy();
    await until(async () => (await server.metric(HELD)) === 0);
    signalChildren('SIGCONT');
    expect(await answerTo(1, 2)).toEqual([4, -2]);
    expect(await server.metric('pinring_rows_total{model="double"}')).toBe(sockets.length - 10 + 1);
  });

  test('keeps within a capped heap, whatever the bodies and however slow the clients', async () => {
    server = await start([paths.embed, paths.rank], { env: { NODE_OPTIONS: '--max-old-space-size=128' } });
    const statusOf = async (body) => (await server.ask('/v1/embeddings', body)).status;
    const filled = (unit) => `{"input":[${unit.repeat((6 * MIB) / unit.length)}0]}`;
    expect(await statusOf(filled('0,'))).toBe(413);
    expect(await statusOf(filled('[],'))).toBe(413);
    expect(await statusOf(filled('['))).toBe(400);
    expect(await statusOf(Buffer.alloc(33 * MIB, ' '))).toBe(413);
    // One such character doubles a text's size, and these documents are copied both to the model and into the reply.
    const rerank = async (bytes) => {
      const documents = [`€${'a '.repeat(bytes / 2 - 1000)}`];
      return await server.ask('/v1/rerank', { query: 'cat '.repeat(100), documents, return_documents: true });
    };
    const { status, json } = await rerank(32 * MIB);
    expect(status).toBe(process.versions.bun ? 200 : 413);
    if (status === 413) expect((await rerank(Number(/\d+/.exec(json.message)))).status).toBe(200);
    const huge = server.begin('/v1/embeddings', '', 2 ** 32);
    expect(String(await once(huge, 'data'))).toMatch(/^HTTP\/1.1 413/);
    huge.destroy();

    const slow = Array.from({ length: 50 }, () => server.begin('/v1/embeddings', '{"input":"', 60 * MIB));
    slow.push(server.begin('/v1/embeddings', ' '.repeat(30 * MIB), 31 * MIB));
    await until(async () => (await server.metric(HELD)) > 60 * MIB);
    expect(await statusOf({ input: 'a cat' })).toBe(200);
    for (const socket of slow) socket.destroy();

    signalChildren('SIGSTOP');
    const body = Buffer.from(JSON.stringify({ input: Array(4).fill('a cat € '.repeat(40_000)) }));
    let refused = 0;
    const flood = Array.from({ length: 100 }, () => statusOf(body).then((it) => (refused += Number(it === 429))));
    await until(async () => refused + (await calls('embed')) === flood.length);
    expect(refused).toBeGreaterThan(0);
    expect(await server.metric(HELD)).toBeLessThan(256 * MIB);
    const small = statusOf({ input: 'a cat' });
    signalChildren('SIGCONT');
    expect(await small).toBe(200);
    await Promise.all(flood);
    await until(async () => (await server.metric(HELD)) === 0);
  }, 120_000);

  test('counts the bodies that are still arriving', async () => {
    server = await start([paths.double]);
    const socket = server.begin(DOUBLE, ' '.repeat(100_000), 100_001);
    await until(async () => (await server.metric(HELD)) > 100_000);
    socket.destroy();
  });

  test.each(['batch', null])(
    'refuses a small request for very many runs or outputs, with a batch named %s',
    async (batch) => {
      writeFileSync(join(folder.path, 'open.onnx'), openModel(batch));
      server = await start([join(folder.path, 'open.onnx')]);
      const ask = async (shape, data = []) => {
        const inputs = [{ name: 'x', datatype: 'FP32', shape, data }];
        const { status, json } = await server.ask('/v2/models/open/infer', { inputs });
        return `${status} ${json.error}`;
      };
      expect(await ask([2 ** 31 - 1, 0, 0])).toMatch(/^413 .* 524288 rows/);
      expect(await ask([1, 2 ** 15, 0])).toMatch(/^413 .* bytes of outputs/);
      expect(await ask([1, 1, 2 ** 20 + 1], Array(2 ** 20 + 1).fill(0))).toMatch(/^422 .* too many for JSON/);
      expect(await ask([100, 1, 1], Array(100).fill(1))).toMatch(/^200/);
    },
  );

  test('writes a reply that is larger than a capped heap could hold as text', async () => {
    writeFileSync(join(folder.path, 'open.onnx'), openModel('batch'));
    server = await start([join(folder.path, 'open.onnx')], { env: { NODE_OPTIONS: '--max-old-space-size=48' } });
    const data = Array.from({ length: 1440 }, (_, at) => Math.fround(1 / (at + 3)));
    const inputs = [{ name: 'x', datatype: 'FP32', shape: [1, data.length, 1], data }];
    const { outputs } = (await server.ask('/v2/models/open/infer', { inputs })).json;
    expect(outputs.map((it) => it.data.length)).toEqual([1440, 1440, 1440 ** 2]);
    expect(outputs[2].data.at(-1) * 1442 ** 2).toBeCloseTo(1, 2);
  });

  test('ends on SIGTERM without waiting for a reload', async () => {
    server = await start([paths.double]);
    const [old] = server.children();
    signalChildren('SIGSTOP');
    const socket = server.begin(DOUBLE, JSON.stringify(rowsOf([1, 2])));
    await until(async () => (await calls()) === 1);
    socket.destroy();
    // The reload lasts until the old process has ended its run.
    server.child.kill('SIGHUP');
    await until(() => server.children().length === 2);
    expect((await server.stop()).status).toBe(0);
    await until(() => !parentOf(old));
  });

  test('counts a reply until the client has taken it, or has gone', async () => {
    server = await start([paths.double, '--max-rows', 65_536]);
    const body = JSON.stringify({ name: 'x', datatype: 'FP32', shape: [500_000, 2], data: Array(1e6).fill(0.1) });
    const socket = server.begin(DOUBLE, `{"inputs":[${body}]}`);
    await once(socket, 'readable');
    expect(await answerTo(1, 2)).toEqual([4, -2]);
    expect(await server.metric(HELD)).toBeGreaterThan(16 * MIB);
    socket.destroy();
    await until(async () => (await server.metric(HELD)) === 0);
  }, 120_000);

  test('wants its API key on every route but /health', async () => {
    server = await start([paths.double], { env: { PINRING_API_KEY: 'sesame\r\n' } });
    const statusOf = async (path, key, body) =>
      (await server.ask(path, body, { headers: key ? { authorization: `Bearer ${key}` } : {} })).status;
    for (const path of ['/metrics', '/v1/models', '/v2', '/v2/health/live', '/v2/models/double'])
      expect(await Promise.all(['', 'sesamE', 'sesame1', 'sesame'].map((it) => statusOf(path, it)))).toEqual([
        401, 401, 401, 200,
      ]);
    expect([await statusOf(DOUBLE, '', rowsOf([1, 2])), await statusOf(DOUBLE, 'sesame', rowsOf([1, 2]))]).toEqual([
      401, 200,
    ]);
    expect(await health()).toBe('200 ready');
  });

  test('says that it is starting while a model downloads, and can be stopped then', async () => {
    const listen = async (it) => (await once(it.listen(0, '127.0.0.1'), 'listening')) && it.address().port;
    const [hub, spare] = [createServer(), createServer()];
    const asked = once(hub, 'request');
    const [hubPort, port] = [await listen(hub), await listen(spare)];
    const taken = await launch([paths.double, '--port', port]).ended;
    expect([taken.status, taken.stderr]).toEqual([1, expect.stringContaining('Give another --port')]);
    await once(spare.close(), 'close');

    const env = {
      HF_ENDPOINT: `http://127.0.0.1:${hubPort}`,
      HF_HUB_CACHE: folder.path,
      HF_HUB_OFFLINE: '',
      HF_HOME: folder.path,
      HF_TOKEN: '',
    };
    const { child, ended } = launch(['owner/model', '--port', port], { env });
    await asked;
    const response = await fetch(`http://127.0.0.1:${port}/health`);
    expect([response.status, await response.json()]).toEqual([503, { status: 'starting' }]);
    child.kill('SIGTERM');
    expect(await ended).toMatchObject({ status: 0, stdout: '' });
    hub.close();
  });

  test.each([
    [[], {}, 2, 'Name an ONNX file'],
    [['a/x.onnx', 'b/x.onnx'], {}, 2, "Two models are named 'x'"],
    [['x.onnx', '--host', ''], {}, 2, '--host is empty'],
    [['x.onnx'], { PINRING_API_KEY: '' }, 2, 'PINRING_API_KEY'],
    [['absent.onnx', '--port', 0], {}, 1, 'absent.onnx did not load'],
  ])('does not start with %j and %j', async (args, env, status, message) => {
    expect(await launch(args, { env }).ended).toMatchObject({
      status,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
