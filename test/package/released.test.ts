// Runs the examples of the first release, unchanged, against the tarball. Each checks its own results.
// A checkout may have no history, so they are kept here. The archive was made by:
//   git archive --format=tar.gz fe48566 examples bench/timeline.ts
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { bun, emptyFolder, install, node24, onPath, root, run, start, writeFiles } from './support.ts';

/** What `git rev-parse fe48566:examples` prints. */
const RELEASED_TREE = '6c674f10ed7cb13f0911a9a9bd0256e4bce0dafb';
const hasRedis = onPath('redis-server').length > 0;

/** For each example that ends by itself, the arguments, and what it must print. */
const COMMANDS = {
  grep: ['--check --chunk 1K needle lines.txt', /^7000:a needle\n$/],
  images: ['--size 8 --batch 2 --check 1 picture.jpg', /1 images in 1 batches.* 0 skipped.*1 checked/s],
  scan: ['--check --chunk-size 1K lines.txt', /Lines: 1,001.*on the CPU, agrees/s],
  signal: ['--rounds 50', /50 rounds on .*: every sum is right/],
  'stream-order': ['--cycles 64M', /A blocking.*kernel 1\nkernel 2.*A non-blocking/s],
  tasks: ['--size 32 --rounds 1', /In every round the two results were equal/],
  video: ['--size 32x16 frames.rgba', /8 frames of 32x16.*8 frames match it/s],
};

const vectors = randomBytes(100 * 16);
let project;

beforeAll(async () => {
  project = await install();
  await run(project, ['tar', '-xzf', join(root, 'test/package/released-examples.tar.gz')]);
  for (const name of ['sharp', 'bullmq', 'ioredis']) {
    symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
  writeFiles(project, {
    'lines.txt': `${'a line\n'.repeat(1000)}a needle\n`,
    'picture.jpg': readFileSync(join(root, 'test/media/jpeg/422.jpg')),
    'frames.rgba': randomBytes(8 * 32 * 16 * 4),
    // The header of 100 vectors of 16 bytes.
    'vectors.idx': Buffer.concat([Buffer.from([0, 0, 8, 2, 0, 0, 0, 100, 0, 0, 0, 16]), vectors]),
  });
});

test('they are the released files, and none is left out below', async () => {
  await run(project, ['git', 'init', '--object-format=sha1']);
  await run(project, ['git', 'add', 'examples']);
  expect((await run(project, ['git', 'write-tree', '--prefix=examples'])).stdout.trim()).toBe(RELEASED_TREE);
  const folder = join(project, 'examples');
  const names = readdirSync(folder).filter((name) => existsSync(join(folder, name, 'main.ts')));
  expect(names.sort()).toEqual([...Object.keys(COMMANDS), 'cluster', 'search'].sort());
});

describe.each([
  ['Bun', bun],
  ['Node 24', node24],
])('under %s', (_name, runtime) => {
  const example = (name, args) => [runtime, `examples/${name}/main.ts`, ...args.split(' ')];

  test.skipIf(!runtime).each(Object.keys(COMMANDS))('%s', async (name) => {
    const [args, output] = COMMANDS[name];
    expect((await run(project, example(name, args))).stdout).toMatch(output);
  });

  test.skipIf(!runtime)('search', async () => {
    const server = start(project, example('search', '--port 0 --k 3 --check 4 vectors.idx'));
    const [url] = await server.printed(/http:\S+\/search/);
    const answer = await fetch(url, { method: 'POST', body: vectors.subarray(7 * 16, 8 * 16) });
    expect([...new Uint32Array(await answer.arrayBuffer(), 0, 2)]).toEqual([7, 0]);
    expect(await server.stop()).toMatchObject({ status: 0, stdout: expect.stringContaining('Answered 1 requests') });
  });

  test.skipIf(!runtime || !hasRedis)('cluster (needs redis-server)', async () => {
    const socket = join(emptyFolder(), 'redis.sock');
    await start(project, ['redis-server', '--port', '0', '--unixsocket', socket, '--save', '']).printed(
      /ready to accept/i,
    );
    const host = start(project, example('cluster', `work --redis ${socket}`));
    await host.printed(/Taking \d+ tasks/);
    const { stdout } = await run(project, example('cluster', `count --redis ${socket} --block 1K lines.txt`));
    expect(stdout).toContain('Plain JavaScript agrees');
    expect(await host.stop()).toMatchObject({ status: 0, stdout: expect.stringContaining('Did 7 tasks') });
  });
});
