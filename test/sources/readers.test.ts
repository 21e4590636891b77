import { execFileSync } from 'node:child_process';
import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { frameReader, recordReader } from 'pinring';
import { afterAll, describe, expect, test } from 'vitest';
import { failureOf, scratchFolder } from '../support/index.ts';

const folder = scratchFolder();
const opened = [];
afterAll(() => {
  for (const descriptor of opened) closeSync(descriptor);
  folder.remove();
});

function open(path, flags = 'r') {
  opened.push(openSync(path, flags));
  return opened.at(-1);
}
function fileOf(bytes, name = `file${opened.length}`) {
  writeFileSync(join(folder.path, name), bytes);
  return open(join(folder.path, name));
}
async function* piecesOf(bytes, size) {
  yield new Uint8Array(0);
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}
const shared = (length) => new Uint8Array(new SharedArrayBuffer(length + 16), 8, length);
const counting = (length) => Uint8Array.from({ length }, (_, i) => i);

describe('frameReader', () => {
  test.each([
    ['a file', fileOf],
    ['pieces smaller than a frame', (bytes) => piecesOf(bytes, 3)],
    ['pieces of several frames', (bytes) => piecesOf(bytes, 27)],
    ['a Node stream', (bytes) => Readable.from(piecesOf(bytes, 5))],
    ['a web stream', (bytes) => new Blob([bytes]).stream()],
  ])('reads whole frames from %s, and then names the truncated one', async (_, sourceOf) => {
    const frames = frameReader(sourceOf(counting(43)), 8);
    const into = shared(20);
    for (const [first, count] of [
      [0, 2],
      [16, 2],
      [32, 1],
    ]) {
      expect(await frames.read(into)).toBe(count);
      expect([...into.subarray(0, count * 8)]).toEqual([...counting(43).subarray(first, first + count * 8)]);
    }
    expect([...into.subarray(16)]).toEqual([0, 0, 0, 0]);
    expect((await failureOf(frames.read(into))).message).toMatch(/Frame 5 is truncated.* 3 of its 8 bytes/);
  });

  test.each([
    ['blocks', 0],
    ['does not block', constants.O_NONBLOCK],
  ])('waits for the rest of a frame in a pipe that %s', async (name, flags) => {
    const path = join(folder.path, name);
    execFileSync('mkfifo', [path]);
    const writer = openSync(path, 'r+');
    const frames = frameReader(open(path, constants.O_RDONLY | flags), 4);
    const into = shared(4);
    const reading = frames.read(into);
    expect((await failureOf(frames.read(into))).message).toMatch(/has not finished/);
    for (const piece of ['a', 'bc', 'defgh']) {
      await sleep(5); // lets a read find the pipe empty
      writeSync(writer, piece);
    }
    closeSync(writer);
    expect([await reading, String.fromCharCode(...into)]).toEqual([1, 'abcd']);
    expect([await frames.read(into), String.fromCharCode(...into)]).toEqual([1, 'efgh']);
    expect([await frames.read(into), frames.count]).toEqual([0, undefined]);
    expect(() => frames.readAt(0, into)).toThrow(/needs a regular file/);
  });

  test('reads any frame of a file, into any type of array', () => {
    const frames = frameReader(fileOf(counting(14), 'shrinks'), 4);
    const into = new Uint32Array(1);
    expect([frames.count, frames.readAt(2, into), into[0]]).toEqual([4, 1, 0x0b0a0908]);
    expect(() => frames.readAt(3, into)).toThrow(/Frame 3 is truncated/);
    expect(frames.readAt(4, into)).toBe(0);
    truncateSync(join(folder.path, 'shrinks'), 5);
    expect(() => frames.readAt(1, into)).toThrow(/cut short while/);
  });

  test('gives the windows of any offset and hop, from a file or a stream', async () => {
    const upTo = (max) => fc.integer({ min: 1, max });
    const shapes = fc.record({ length: fc.nat(60), offset: fc.nat(9), size: upTo(9), hop: upTo(12), room: upTo(4) });
    const property = fc.asyncProperty(shapes, upTo(20), async ({ length, offset, size, hop, room }, pieceBytes) => {
      const bytes = counting(offset + length);
      const windows = [];
      for (let at = offset; at + size <= bytes.length; at += hop) windows.push([...bytes.subarray(at, at + size)]);
      const into = shared((room + 1) * size - 1);
      const expectFrom = (first, count) =>
        expect([...into.subarray(0, count * size)]).toEqual(windows.slice(first, first + room).flat());

      const file = frameReader(fileOf(bytes), size, { offset, hop });
      expect(file.count).toBe(windows.length);
      for (let first = windows.length + 1; first >= 0; first--) expectFrom(first, file.readAt(first, into));
      for (const frames of [file, frameReader(piecesOf(bytes, pieceBytes), size, { offset, hop })]) {
        for (let first = 0; first < windows.length + 2 * room; first += room)
          expectFrom(first, await frames.read(into));
      }
    });
    await fc.assert(property);
  });

  test('passes over a long header, and names a source that ends inside it or inside a frame', async () => {
    const offset = 200_001;
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from('abcdef')]);
    const [frames, into] = [frameReader(fileOf(bytes), 4, { offset }), shared(8)];
    expect([frames.count, await frames.read(into), String.fromCharCode(...into.subarray(0, 4))]).toEqual([
      2,
      1,
      'abcd',
    ]);
    expect((await failureOf(frames.read(into))).message).toMatch(/Frame 1 is truncated.* 2 of its 4 bytes/);
    expect(() => frames.readAt(1, into)).toThrow(/Frame 1 is truncated.* 2 of its 4 bytes/);
    expect(() => frameReader(fileOf('abc'), 4, { offset })).toThrow(/ends after 3 bytes, before the offset/);
    const short = frameReader(piecesOf(counting(3), 2), 4, { offset, hop: 2 });
    expect((await failureOf(short.read(into))).message).toMatch(/ends after 3 bytes, before the offset/);
  });

  test('refuses misuse, and passes on a stream’s error', async () => {
    expect(() => frameReader('video.rgba', 4)).toThrow(/Open a path first/);
    expect(() => frameReader(open(folder.path), 4)).toThrow(/directory/);
    expect(() => frameReader(fileOf(''), 4, { header: 8 })).toThrow(/no option 'header'/);
    expect(() => frameReader(fileOf(''), 4, { hop: 0 })).toThrow(/hop must be/);
    expect(() => frameReader(fileOf(''), 4, { offset: -1 })).toThrow(/offset must be/);
    expect(() => frameReader(fileOf(''), 0)).toThrow(/frameBytes/);
    expect(() => frameReader(fileOf(''), 4).readAt(0, shared(3))).toThrow(/cannot hold a frame/);
    expect(() => frameReader(fileOf(''), 4).readAt(0, [])).toThrow(/typed array/);
    expect((await failureOf(frameReader(Readable.from(['text']), 4).read(shared(4)))).message).toMatch(/encoding/);
    const broken = new Readable({ read: () => broken.destroy(new Error('unplugged')) });
    expect((await failureOf(frameReader(broken, 4).read(shared(4)))).message).toBe('unplugged');
  });
});

describe('recordReader', () => {
  const lines = (whole) => whole.match(/[^\n]*\n|[^\n]+/g) ?? [];
  // As CSV parsers do it: a quote counts only at the start of a field.
  const rows = (whole) => whole.match(/(?:(?<=^|[,;\t\n]|^\xef\xbb\xbf)(?:"[^"]*")+|[^\n])+\n?|\n/g) ?? [];

  async function expectRecords(text, chunkBytes, longestWhole, next, split = lines) {
    const into = shared(chunkBytes);
    const part = (from, to) => Buffer.from(into.subarray(from, to)).toString('latin1');
    const [records, joined] = [[], []];
    let [unfinished, offset] = ['', 0];
    for (let n = 0, chunk = await next(n, into); chunk; chunk = await next(++n, into)) {
      expect(chunk.offset).toBe(offset);
      offset += chunk.length;
      if (chunk.begin > 0) {
        joined.push(unfinished + part(0, chunk.begin));
        records.push(joined.at(-1));
        unfinished = '';
      }
      records.push(...split(part(chunk.begin, chunk.end)));
      unfinished += part(chunk.end, chunk.length);
    }
    expect([...records, ...split(unfinished)]).toEqual(split(text));
    expect(joined.filter((record) => record.length <= longestWhole)).toEqual([]);
  }

  const mixed = Array.from({ length: 60 }, (_, i) => 'abcdefg'[i % 7].repeat((i * i * 7) % 41)).join('\n');
  test.each([
    ['nothing', ''],
    ['empty records', '\n'.repeat(40)],
    ['one long record', 'x'.repeat(128)],
    ['mixed records', `${mixed}\n`],
    ['no last delimiter', `${mixed}z`],
  ])('gives back every record of %s at every chunk size', async (_, text) => {
    const file = fileOf(text);
    for (const chunkBytes of [1, 2, 7, 8, 9, 16, 33, 64, 127, 128, 400]) {
      const placed = recordReader(file, chunkBytes);
      await expectRecords(text, chunkBytes, chunkBytes >> 3, (n, into) => placed.readAt(n, into));
      expect(placed.readAt(placed.count, shared(chunkBytes))).toBe(null);
      if (text) expect(placed.readAt(placed.count - 1, shared(chunkBytes))).not.toBe(null);
      for (const source of [fileOf(text), piecesOf(Buffer.from(text), 5)]) {
        const ordered = recordReader(source, chunkBytes);
        await expectRecords(text, chunkBytes, chunkBytes, (_, into) => ordered.read(into));
      }
    }
  });

  async function expectRows(text, chunkBytes, pieceBytes) {
    const bytes = Buffer.from(text, 'latin1');
    const file = fileOf(bytes);
    // As with several producers, no reader sees every chunk.
    const readers = [34, '"', '"'].map((quote) => recordReader(file, chunkBytes, { quote }));
    await expectRecords(text, chunkBytes, chunkBytes >> 3, (n, into) => readers[n % 3].readAt(n, into), rows);
    const ordered = recordReader(piecesOf(bytes, pieceBytes), chunkBytes, { quote: '"' });
    await expectRecords(text, chunkBytes, chunkBytes, (_, into) => ordered.read(into), rows);
  }

  test('with quote, never ends a record inside a quoted field', async () => {
    const inside = fc.string({ unit: fc.constantFrom('a', '7', ',', '\n', '\r\n', '""', ' ', '\xe9'), maxLength: 8 });
    const field = fc.oneof(
      inside.map((text) => `"${text}"`),
      fc.constantFrom('', 'b', '5" disk', 'a "b" c', '\xc2\xbd" bolt', '5 " nail', '(1/2)""', 'a\xd0\xbf"', '"a"b"c'),
    );
    const row = fc
      .tuple(fc.array(field, { maxLength: 3 }), fc.constantFrom(',', ';', '\t'))
      .map(([fields, between]) => fields.join(between));
    const csv = fc
      .tuple(
        fc.constantFrom('', '\xef\xbb\xbf'),
        fc.array(row, { maxLength: 30, size: 'max' }),
        fc.constantFrom('\n', '\r\n'),
      )
      .map(([mark, all, end]) => mark + all.join(end));
    await fc.assert(
      fc.asyncProperty(csv, fc.integer({ min: 1, max: 150 }), fc.integer({ min: 1, max: 40 }), expectRows),
    );
  });

  test.each([
    [' ', 'a "b\nc"\n'],
    [',', 'a;"b\n'],
  ])('with separators %j, a quote opens a field only after those', async (separators, row) => {
    const reader = recordReader(fileOf(row.repeat(3)), 2 * row.length - 1, { quote: '"', separators });
    expect((await reader.read(shared(99))).length).toBe(row.length);
    expect((await reader.read(shared(99))).end).toBe(row.length);
  });

  test('with quote, looks far back for the start of a field', async () => {
    await expectRows(`a,"${'\n'.repeat(400_000)}"\n${'b,c\n'.repeat(9)}`, 150_000, 70_000);
  });

  const OUI = '/usr/share/ieee-data/oui.csv';
  test.skipIf(!existsSync(OUI))('with quote, keeps the rows of oui.csv whole (needs ieee-data)', async () => {
    const text = readFileSync(OUI, 'latin1');
    // Two sizes that would cut at the first line break inside a field: one for read(), and one for readAt().
    const inField = text.search(/[^\r]\n/) + 2;
    expect(rows(text).length).toBeLessThan(lines(text).length);
    for (const chunkBytes of [inField, Math.floor((inField * 8) / 7) - 1, 4096])
      await expectRows(text, chunkBytes, 4 << 20);
  });

  test('looks far for the end of a record', async () => {
    const text = `${'y'.repeat(15_000)}\n`.repeat(40);
    const records = recordReader(fileOf(text), 128 << 10);
    await expectRecords(text, 128 << 10, Infinity, (n, into) => records.readAt(n, into));
  });

  test('gives the records of a live source without waiting for more', async () => {
    const live = new Readable({ read() {} });
    live.push('one\0two\0thr');
    const chunk = await recordReader(live, 1024, { delimiter: 0 }).read(shared(1024));
    expect(chunk).toEqual({ offset: 0, length: 8, begin: 0, end: 8 });
  });

  test('refuses to cut UTF-16 into lines, but takes the same bytes as other records', async () => {
    const littleEndian = Buffer.from('\ufeffone\r\ntwo\r\n', 'utf16le');
    for (const bytes of [littleEndian, Buffer.from(littleEndian).swap16()]) {
      expect(() => recordReader(fileOf(bytes), 16).readAt(0, shared(16))).toThrow(/UTF-16.*Convert it/);
      await expect(recordReader(piecesOf(bytes, 1), 16).read(shared(16))).rejects.toThrow(/UTF-16.*Convert it/);
      expect(recordReader(fileOf(bytes), 64, { delimiter: 0 }).readAt(0, shared(64)).length).toBe(bytes.length);
    }
  });

  test('refuses misuse', () => {
    expect(() => recordReader(fileOf(''), 8, { delimiter: '\n' })).toThrow(/delimiter must be a number/);
    expect(() => recordReader(fileOf(''), 8, { separator: 0 })).toThrow(/no option 'separator'/);
    expect(() => recordReader(fileOf(''), 8, { quote: '“' })).toThrow(/one ASCII character/);
    expect(() => recordReader(fileOf(''), 8, { separators: '§' })).toThrow(/ASCII characters/);
    expect(() => recordReader(fileOf(''), 8, { quote: 10 })).toThrow(/must differ/);
    expect(() => recordReader(fileOf('a'), 8).readAt(0, shared(7))).toThrow(/cannot hold a chunk/);
    expect(() => recordReader(piecesOf([], 1), 8).readAt(0, shared(8))).toThrow(/needs a regular file/);
  });
});

describe.each(['/proc/version', '/proc/sys/kernel/pid_max', '/sys/devices/system/cpu/online'])(
  '%s, which misstates its size,',
  (path) => {
    test.each([1, 8 << 20])('is read whole and in order, %i bytes at a time', async (length) => {
      const into = shared(length);
      const [frames, records] = [frameReader(open(path), 1), recordReader(open(path), length)];
      expect([frames.count, records.count]).toEqual([undefined, undefined]);
      for (const read of [() => frames.read(into), async () => (await records.read(into))?.length]) {
        let text = '';
        for (let count = await read(); count; count = await read()) text += Buffer.from(into.subarray(0, count));
        expect(text).toBe(readFileSync(path, 'utf8'));
      }
      expect(() => records.readAt(0, into)).toThrow(/Use read\(\) for .* \/sys/);
    });
  },
);

test('both readers fill an array of more than 2 GiB', async () => {
  const length = 2 ** 31 + 4096;
  const path = join(folder.path, 'sparse');
  writeSync(open(path, 'w'), 'a\nbc', length - 3);
  const into = shared(length);
  async function expectRead(read, result) {
    into.fill(1, -4);
    expect(await read()).toEqual(result);
    expect(Buffer.from(into.subarray(-4)).toString()).toBe('\0a\nb');
  }
  await expectRead(() => frameReader(open(path), length).readAt(0, into), 1);
  const records = { offset: 0, length: length - 1, begin: 0, end: length - 1 };
  await expectRead(() => recordReader(open(path), length).read(into), records);
}, 120_000);
