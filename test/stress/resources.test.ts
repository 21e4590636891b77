import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { controlGroupRoomBytes } from '../../lib/platform/free-memory.ts';
import { isStress, seed } from '../ring/seed.ts';
import { root, scratchFolder } from '../support/index.ts';
import { BUDGET_MS, INSPECTED, LIMIT_MS, reportOf } from './support.ts';

const GiB = 2 ** 30;

test(
  'pipelines that are closed, aborted, or dropped and collected leave nothing behind',
  async () => {
    const report = await reportOf('resources', ['churn', isStress ? 1000 : 10, BUDGET_MS], INSPECTED);
    const about = `PINRING_SEED=${seed} ${JSON.stringify(report)}`;
    if (isStress) console.log(about);
    expect(report.closed).toBeGreaterThanOrEqual(10);
    // The quick form is too short for a trend. The child counts allocations, registrations, streams and files.
    expect([report.resident.flat, report.threads.flat], about).not.toContain(false);
  },
  LIMIT_MS,
);

// On a small CPU device, so that no GPU that others use is filled.
test('dropped arrays are freed before an array or a pipeline is refused', async () => {
  const env = { ...INSPECTED.env, PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(5 << 20) };
  expect(await reportOf('resources', ['droppedArrays', 1 << 20], { env })).toEqual({});
});

test('dropped pipelines are closed before a new one is refused', async () => {
  const env = { PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(5 << 20) };
  expect(await reportOf('resources', ['droppedPipelines', 3 << 20], { env })).toEqual({});
});

test('an aborted pipeline and a half-read map are collected when dropped', async () => {
  expect(await reportOf('resources', ['droppedHandles'])).toEqual({});
});

test.each([true, false])('dropped arrays do not pile up while there is room; the loop awaits: %s', async (turns) => {
  const env = { ...INSPECTED.env, PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(4 * GiB) };
  expect((await reportOf('resources', ['pileUp', 128, turns], { env })).most).toBeLessThan(64);
});

test('collecting dropped arrays exposes no gc() to the application', async () => {
  const env = { PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(5 << 20) };
  expect(await reportOf('resources', ['collectsWithoutFlags'], { env })).toEqual({ gc: 'undefined' });
});

test('a lone result that comes 500 ms later, from a producer or the device, keeps the process alive', async () => {
  const reports = await Promise.all(['callback', 'poll'].map((how) => reportOf('resources', ['lateResult', how])));
  expect(reports).toEqual([{ finished: true }, { finished: true }]);
});

test(
  'idle pipelines use under 1% of a core',
  async () => {
    const report = await reportOf('resources', ['idle']);
    expect(report.share, JSON.stringify(report)).toBeLessThan(0.01);
  },
  LIMIT_MS,
);

describe('a ring that cannot fit is refused before it is touched, and a smaller one then opens', () => {
  function expectRefusal({ code, message, peakBytes }, text) {
    expect([code, message]).toEqual(['OUT_OF_MEMORY', expect.stringMatching(text)]);
    expect(peakBytes).toBeLessThan(GiB);
  }

  test("past the host's memory", async () => {
    const env = { PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(4 * totalmem()) };
    const slots = Math.ceil(totalmem() / (2 * GiB));
    expectRefusal(await reportOf('resources', ['ring', GiB / 4, slots], { env }), /the host has \d+ free.*fewer slots/);
  });

  // CUDA reserves more address space than any such cap, so these take the CPU device.
  const env = { ...process.env, PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(64 * GiB) };
  // With its compile cache, Node would pass the trial below without stripping any types.
  delete env.NODE_COMPILE_CACHE;
  for (const [flag, capBytes] of [
    ['-v', 6 * GiB],
    ['-d', 3 * GiB],
  ]) {
    const capped = (...args) => {
      const command = [`ulimit ${flag} ${capBytes / 1024} && exec "$@"`, 'sh', process.execPath, ...args];
      return spawnSync('sh', ['-c', ...command], { env, encoding: 'utf8', timeout: 50_000 });
    };
    const typeScript = JSON.stringify(join(root, 'test/ring/seed.ts'));
    const workers = `for (const _ of 'abc') new (require('node:worker_threads').Worker)(${typeScript})`;
    // Skipped where the runtime itself cannot live under the cap, as Node cannot when it strips types under -v.
    test.skipIf(capped('-e', workers).status !== 0)(`under ulimit ${flag}`, () => {
      const script = join(root, 'test/stress/resources.child.ts');
      const { status, stdout, stderr } = capped(script, 'ring', `${GiB / 8}`, `${capBytes / GiB}`);
      expect(status, stderr).toBe(0);
      expectRefusal(JSON.parse(stdout), /memory limit|fewer slots/);
    });
  }
});

describe("a control group's room", () => {
  const scratch = scratchFolder();
  afterAll(scratch.remove);
  const group = (path, files) => Object.entries(files).map(([name, text]) => [`${path}/memory.${name}`, text]);
  const stat = 'file 500\nshmem 470\ninactive_file 20\nactive_file 10';

  test.each([
    ['in a container', '0::/', group('', { max: 1000, current: 600, stat }), 430],
    ['when it is full', '0::/', group('', { max: 1000, current: 1000 }), 0],
    [
      'under a tighter parent',
      '0::/a/b',
      [...group('a', { max: 1000, current: 900 }), ...group('a/b', { max: 800, current: 100 })],
      100,
    ],
    ['with no limit', '0::/a', group('a', { max: 'max', current: 900 }), Infinity],
    [
      'in version 1',
      '5:cpu:/x\n4:memory:/a\n0::/',
      [
        ...group('memory', { limit_in_bytes: '9223372036854771712', usage_in_bytes: 5000 }),
        ...group('memory/a', { limit_in_bytes: 1000, usage_in_bytes: 600, stat: `${stat}\ntotal_inactive_file 50` }),
      ],
      450,
    ],
    [
      'in version 1, mounted as the top',
      '4:memory:/docker/abc',
      group('memory', { limit_in_bytes: 1000, usage_in_bytes: 600 }),
      400,
    ],
    ['with no control groups', '', [], Infinity],
  ])('%s', (name, groups, files, room) => {
    const all = [['proc/self/cgroup', groups], ...files.map(([path, text]) => [`sys/fs/cgroup/${path}`, text])];
    for (const [path, text] of all) {
      const file = join(scratch.path, name, path);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, `${text}\n`);
    }
    expect(controlGroupRoomBytes(join(scratch.path, name))).toBe(room);
  });
});
