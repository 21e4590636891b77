import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { root, runScript, scratchFolder, until } from '../support/index.ts';

function loadClient() {
  const require = createRequire(import.meta.url);
  try {
    require.resolve('bullmq');
    return spawnSync('redis-server', ['--version']).status === 0 ? require('ioredis').Redis : undefined;
  } catch {
    return undefined;
  }
}
const Redis = loadClient();
const TASKS = 60;

describe.skipIf(!Redis)('the cluster example (needs redis-server, bullmq and ioredis)', () => {
  let folder: ReturnType<typeof scratchFolder>;
  let socket: string;
  let file: string;
  let server: ChildProcess;
  let redis: InstanceType<typeof Redis>;
  const children = [];

  beforeAll(async () => {
    folder = scratchFolder();
    [socket, file] = ['redis.sock', 'data'].map((name) => join(folder.path, name));
    writeFileSync(file, randomBytes(TASKS * 1024 - 7));
    const args = ['--port', '0', '--unixsocket', socket, '--save', '', '--dir', folder.path];
    server = spawn('redis-server', args, { stdio: 'ignore' });
    await until(() => existsSync(socket));
    redis = new Redis(socket);
  });
  afterEach(() => {
    for (const child of children.splice(0)) child.kill('SIGKILL');
  });
  afterAll(async () => {
    redis.disconnect();
    server.kill('SIGKILL');
    await once(server, 'exit');
    folder.remove();
  });

  function start(queue, ...args) {
    const all = ['--redis', socket, '--queue', queue, '--lock-ms', 1000, '--block', '1K', ...args];
    const ended = runScript('examples/cluster/main.ts', all, { onSpawn: (child) => children.push(child) });
    return { child: children.at(-1), ended };
  }
  const job = (name) => ['--job', join(root, `test/examples/cluster-${name}.job.ts`)];
  const firstLine = async ({ child }) => String((await once(child.stdout, 'data'))[0]);

  /** The tasks that Redis logged an event for, once for each time. */
  async function logged(queue, event) {
    const entries = await redis.xrange(`bull:${queue}:events`, '-', '+');
    const field = (fields, name) => fields[fields.indexOf(name) + 1];
    return entries.filter(([, it]) => field(it, 'event') === event).map(([, it]) => Number(field(it, 'jobId')));
  }

  async function expectOneResultEach(queue, client) {
    expect(await client.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('Plain JavaScript agrees') });
    const completed = await logged(queue, 'completed');
    expect(completed.sort((a, b) => a - b)).toEqual(Array.from({ length: TASKS }, (_, i) => i + 1));
    expect(await logged(queue, 'failed')).toEqual([]);
  }

  test('when one of three hosts is killed, its tasks go to the others, and each has one result', async () => {
    const victim = start('kill', 'work', ...job('stuck'));
    const slots = Number(/Taking (\d+) tasks/.exec(await firstLine(victim))[1]);
    const client = start('kill', 'count', file);
    const held = Math.min(slots, TASKS);
    await until(async () => (await redis.llen('bull:kill:active')) === held);
    const others = [start('kill', 'work'), start('kill', 'work')];
    await Promise.all(others.map(firstLine));
    await until(async () => (await redis.zcard('bull:kill:completed')) >= TASKS - held);
    victim.child.kill('SIGKILL');

    await expectOneResultEach('kill', client);
    expect((await logged('kill', 'stalled')).length).toBeGreaterThanOrEqual(held);
    for (const { child } of others) child.kill('SIGTERM');
    const ends = await Promise.all(others.map(({ ended }) => ended));
    expect(ends.map(({ status }) => status)).toEqual([0, 0]);
    expect(ends.reduce((sum, { stdout }) => sum + Number(/Did (\d+)/.exec(stdout)[1]), 0)).toBe(TASKS);
  });

  test('a host whose device faults exits without failing a task', async () => {
    const client = start('fault', 'count', file);
    const faulty = await start('fault', 'work', ...job('faulty')).ended;
    expect(faulty).toMatchObject({ status: 1, stderr: expect.stringContaining('DEVICE_FAULT') });
    start('fault', 'work');
    await expectOneResultEach('fault', client);
  });

  test('a task that fails on every attempt is reported, and its host stays', async () => {
    const shrinking = join(folder.path, 'shrinking');
    writeFileSync(shrinking, 'some bytes');
    const client = start('bad', 'count', shrinking);
    await until(async () => (await logged('bad', 'waiting')).length === 1);
    writeFileSync(shrinking, 'some');
    const host = start('bad', 'work');
    expect(await client.ended).toMatchObject({ status: 1, stderr: expect.stringContaining('ends before byte 10') });
    host.child.kill('SIGTERM');
    expect((await host.ended).status).toBe(0);
  });

  test('says so when there is no Redis', async () => {
    const { ended } = start('none', 'work', '--redis', join(folder.path, 'absent.sock'));
    expect(await ended).toMatchObject({ status: 1, stderr: expect.stringContaining('Cannot reach Redis') });
  });
});
