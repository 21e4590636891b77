import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { root, runScript, scratchFolder } from '../support/index.ts';

const MAIN = 'examples/grep/main.ts';
const hasGrep = spawnSync('grep', ['-Fba', 'x'], { input: 'x' }).status === 0;
const folder = scratchFolder();
afterAll(folder.remove);

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join('');
const TEXT = 'né€dle';
// One file with every awkward thing, since each process costs a GPU context.
const awkward = Buffer.concat([
  Buffer.from(`\ufeff${TEXT} after a byte-order mark\r\n\r\n\n`),
  Buffer.from(lines(400, (i) => `${'€'.repeat(i % 53)}${i % 3 ? 'né€dl' : `né${TEXT}${TEXT}`}${i % 2 ? '\r' : ''}\n`)),
  Buffer.from(`né€\ndle\n${'é'.repeat(3000)}\n`),
  // Lines longer than a slot, whose one match lies across an edge in every way.
  Buffer.from(lines(24, (i) => `${'x'.repeat(1008 + i)}${TEXT}${'y'.repeat(1500)}\n`)),
  Buffer.from(`${TEXT}\n`.repeat(600)), // prints more than the output holds
  Buffer.from([0, 0xff, 0xc3]),
  Buffer.from(`${TEXT}\nno final newline ${TEXT}`),
]);

async function expectSameAsGrep(text, input, flags = [], from = 'file') {
  const path = join(folder.path, 'a log');
  writeFileSync(path, input);
  const theirs = spawnSync('grep', ['-Fba', '--', text, path], { env: { ...process.env, LC_ALL: 'C' } });
  const args = ['--check', '--json', ...flags, '--', text];
  const ours = await (from === 'file' ? runScript(MAIN, [...args, path]) : runScript(MAIN, args, { input }));
  expect(ours.stderr).toContain('Checked:');
  expect(ours.bytes.toString('latin1')).toBe(theirs.stdout.toString('latin1'));
  expect(ours.status).toBe(theirs.status);
  return JSON.parse(/^\{.*/m.exec(ours.stderr)[0]);
}

describe.skipIf(!hasGrep)('the grep example prints what grep prints (needs grep)', () => {
  test.each(['file', 'standard input'])('for an awkward %s in small slots', async (from) => {
    const { searchedOnHostBytes } = await expectSameAsGrep(TEXT, awkward, ['--chunk', '1K', '--producers', 3], from);
    expect(searchedOnHostBytes).toBeGreaterThan(0);
  });

  test('from the device alone, when lines and matches fit', async () => {
    const figures = await expectSameAsGrep(TEXT, awkward);
    expect(figures).toMatchObject({ bytes: awkward.length, searchedOnHostBytes: 0 });
  });

  test('for an empty TEXT, which every line holds', async () => {
    await expectSameAsGrep('', `\n\na\n${`${'b'.repeat(1000)}\n\n`.repeat(5)}${'\n'.repeat(900)}`, ['--chunk', '2K']);
  });

  test.each([
    ['no line matches', 'one -\nv two -'],
    ['the file is empty', ''],
  ])('when %s', async (_, input) => {
    expect(await expectSameAsGrep('-v', input)).toMatchObject({ printedBytes: 0 });
  });
});

describe('the grep example', () => {
  test.each([
    [[], /one TEXT/],
    [['a\nb'], /line break/],
    [['a', 'no such file'], /no such file/],
    [['a', 'examples'], /is a directory/],
  ])('exits with 2 for %j', async (args, message) => {
    const { status, stdout, stderr } = await runScript(MAIN, args);
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(message);
  });

  test('prints the lines of a live input at once, and ends when its reader has gone', async () => {
    const child = spawn(process.execPath, [join(root, MAIN), 'a'], { timeout: 50_000, killSignal: 'SIGKILL' });
    child.stdin.write('b\na\n');
    expect(String((await once(child.stdout, 'data'))[0])).toBe('2:a\n');
    await once(child.stdout.destroy(), 'close');
    child.stdin.write('a\n');
    expect(await once(child, 'exit')).toEqual([null, 'SIGPIPE']);
  });
});
