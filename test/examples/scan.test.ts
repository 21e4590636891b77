import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { array } from 'pinring';
import { afterAll, describe, expect, test } from 'vitest';
import { loadHistogram } from '../../examples/scan/histogram.ts';
import { root, runScript, scratchFolder } from '../support/index.ts';

const SLOT_BYTES = 4 << 20;
const hasScript = spawnSync('script', ['--version']).status === 0;
const scratch = scratchFolder();
afterAll(scratch.remove);

const scan = (args, options) => runScript('examples/scan/main.ts', args, options);

function fileOf(name, bytes) {
  writeFileSync(join(scratch.path, name), bytes);
  return join(scratch.path, name);
}

function countsOf(bytes) {
  const histogram = new Array(256).fill(0);
  for (let i = 0; i < bytes.length; i++) histogram[bytes[i]]++;
  return { bytes: bytes.length, lines: histogram[10], histogram };
}

async function scanned(args, options) {
  const { status, stdout, stderr } = await scan([...args, '--json'], options);
  expect(status, stderr).toBe(0);
  expect(stderr).not.toContain('\r'); // no progress bar without a terminal
  return JSON.parse(stdout);
}

describe('scan', () => {
  test.each([
    ['an empty file', () => Buffer.alloc(0)],
    ['one byte', () => Buffer.from('\n')],
    ['exactly one slot', () => randomBytes(SLOT_BYTES)],
    ['a short last chunk', () => randomBytes(2 * SLOT_BYTES + 12_345)],
  ])('counts %s', async (name, make) => {
    const bytes = make();
    const found = await scanned([fileOf(name, bytes), '--producers', 3, '--check']);
    expect(found).toMatchObject({ ...countsOf(bytes), checked: true });
  });

  test('counts past 2^32, in a file over 4 GiB', async () => {
    const path = join(scratch.path, 'sparse');
    const size = 2 ** 32 + SLOT_BYTES + 5;
    const file = openSync(path, 'w');
    for (const position of [0, 2 ** 31 - 1, 2 ** 32 - 1, size - 2]) writeSync(file, 'a\n', position);
    closeSync(file);
    const histogram = Object.assign(new Array(256).fill(0), { 0: size - 8, 10: 4, 97: 4 });
    expect(await scanned([path], { timeoutMs: 230_000 })).toMatchObject({ bytes: size, lines: 4, histogram });
  }, 240_000);

  test('reads a stream that arrives in pieces smaller than a slot', async () => {
    const input = randomBytes(3 << 20);
    expect(await scanned(['-', '--chunk-size', '1M', '--producers', 4], { input })).toMatchObject(countsOf(input));
  });

  test('reads a file that says it is empty and is not', async () => {
    const bytes = readFileSync('/proc/version');
    expect(bytes.length).toBeGreaterThan(16);
    expect(await scanned(['/proc/version', '--chunk-size', 16])).toMatchObject(countsOf(bytes));
  });

  test('--check fails when the two counts differ', async () => {
    // Each read of this file gives another text.
    const { status, stderr } = await scan(['/proc/sys/kernel/random/uuid', '--check']);
    expect(stderr).toMatch(/The check failed: the scan counted \d+ of byte \d+, and the CPU \d+/);
    expect(status).toBe(1);
  });

  test.each([
    [['no-such-file'], 'Cannot read "no-such-file": no such file or directory.', 1],
    [['examples'], 'Cannot read "examples": it is a directory.', 1],
    [['-', '--check'], '--check reads the file twice, so it needs a regular file.', 2],
    [[], 'Name one file: npm run example -- scan FILE. Try --help.', 2],
  ])('answers %j with one line', async (args, line, status) => {
    expect(await scan(args)).toMatchObject({ status, stdout: '', stderr: `${line}\n` });
  });

  test.skipIf(!hasScript)('draws a progress bar on a terminal, and ends with the speed', () => {
    const env = {
      ...process.env,
      SHELL: '/bin/sh',
      RUNTIME: process.execPath,
      FILE: fileOf('text', 'a\n'.repeat(2048)),
    };
    const command = '"$RUNTIME" examples/scan/main.ts "$FILE" --chunk-size 1K';
    const options = { cwd: root, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'], timeout: 50_000 };
    const { status, stdout } = spawnSync('script', ['-qec', command, '/dev/null'], options);
    expect(stdout).toMatch(/\[#{8} {22}\] 25%.*Bytes: 4,096\s+Lines: 2,048.*[\d.]+ GB\/s/s);
    expect(status).toBe(0);
  });

  test.each(['cuda', 'cpu'])('the kernel tuned for %s is right on this device, at every edge', async (kind) => {
    const histogram = await loadHistogram(kind);
    const bytes = new Uint8Array(randomBytes((256 << 10) + 23)).fill(255, 100, 5000);
    const onDevice = array(bytes);
    for (const length of [0, 1, 15, 16, 17, 4097, (16 << 10) - 1, 16 << 10, (16 << 10) + 1, 256 << 10, bytes.length]) {
      const bins = array(Uint32Array, 256);
      histogram(onDevice.subarray(0, length), bins);
      expect([...(await bins.read())], `${length} bytes`).toEqual(countsOf(bytes.subarray(0, length)).histogram);
    }
  });
});
