// Whole pictures in files as real programs write them, and pictures that only seem whole.
import { decodeReasons } from 'pinring';
import { describe, expect, test } from 'vitest';
import { onGpu } from '../support/index.ts';
import { bySharp, canDecode, decodeAll, fixture, jpeg, meanDifference, picture, sharp, TOLERANCE } from './pictures.ts';
import { blank, edit, hex, insert, join, places, RESTARTS, segment } from './segments.ts';

const SIZE = { width: 97, height: 61 };
const FRAMES = [0xc0, 0xc1, 0xc2];

async function kindsOfFile() {
  const source = () => picture(SIZE.width, SIZE.height);
  const cmyk = await source().toColourspace('cmyk').jpeg({ chromaSubsampling: '4:4:4' }).toBuffer();
  const names = ['411', 'rgb', 'restarts', 'three-scans', 'extended', 'tall-422', 'grey-2x2', 'progressive-restarts'];
  return {
    ...Object.fromEntries(names.map((name) => [name, fixture(name)])),
    'standard tables': await source().jpeg({ optimiseCoding: false }).toBuffer(),
    'own tables': await source().jpeg({ quality: 100, chromaSubsampling: '4:4:4' }).toBuffer(),
    progressive: await source().jpeg({ progressive: true, quality: 95 }).toBuffer(),
    mozjpeg: await source().jpeg({ mozjpeg: true }).toBuffer(),
    cmyk,
    ycck: edit(cmyk, 0xee, (adobe) => adobe.fill(2, 11)),
    'progressive cmyk': await source().toColourspace('cmyk').jpeg({ progressive: true }).toBuffer(),
  };
}

const editFrame = (file, change) => FRAMES.reduce((so, marker) => edit(so, marker, change), file);
const isProgressive = (file) => places(file, 0xc2).length > 0;
const hasOneScan = (file) => places(file, 0xda).length === 1;

function withIds(file, rename) {
  const renameAt = (content, start, step) => {
    for (let i = 0; i < content[start - 1]; i++) content[start + i * step] = rename(content[start + i * step]);
    return content;
  };
  const renamed = editFrame(file, (frame) => renameAt(frame, 6, 3));
  return edit(renamed, 0xda, (scan) => renameAt(scan, 1, 2));
}

/** Each gives the same picture in another file, or nothing if it does not apply to that kind. */
function quirks(thumbnail) {
  const video = join(hex('00000018'), 'ftypmp42', hex('0000ffc4 0003ffda 12ffd0'), Buffer.alloc(300, 0x5a));
  const beforeEnd = (file, bytes) => insert(file, file.length - 2, bytes);
  const beforeRestarts = (file, bytes) => insert(file, places(file, ...RESTARTS), bytes);
  const isJfif = (file) => file.includes('JFIF');
  return {
    'fill bytes before every marker': (file) =>
      insert(file, places(file, ...FRAMES, ...RESTARTS, 0xc4, 0xd9, 0xda, 0xdb), hex('ffffff')),
    'stray bytes between segments': (file) => insert(file, places(file, 0xdb, ...FRAMES), hex('00 41 ff00 ff01 7f')),
    'a stray byte before each scan': (file) => insert(file, places(file, 0xda), [0]),
    'a restart marker in the header': (file) => insert(file, 2, hex('ffd3')),
    'two start markers': (file) => insert(file, 2, hex('ffd8')),
    'empty segments': (file) => insert(file, 2, hex('fffe0002 ffe50000 ffc40002')),
    'padding inside the tables': (file) => [0xc4, 0xdb].reduce((so, m) => edit(so, m, (it) => join(it, [0, 0])), file),
    'a thumbnail': (file) => insert(file, 2, segment(0xe1, 'Exif\0\0', hex('4d4d002a 00000008 0000'), thumbnail)),
    'zeros after the end': (file) => join(file, Buffer.alloc(999)),
    'a second picture after the end': (file) => join(insert(file, 2, segment(0xe2, 'MPF\0')), thumbnail),
    'a video after the end': (file) => join(file, video),
    'no end marker': (file) => file.subarray(0, -2),
    'half an end marker': (file) => file.subarray(0, -1),
    'zeros in place of the end marker': (file) => join(file.subarray(0, -2), Buffer.alloc(999)),
    'the next frame in place of the end marker': (file) => join(file.subarray(0, -2), thumbnail),
    'a video in place of the end marker': (file) => join(file.subarray(0, -2), video),
    'zeros before the end marker': (file) => beforeEnd(file, Buffer.alloc(64)),
    'old data before the end marker': (file) => beforeEnd(file, thumbnail.subarray(-200, -2)),
    'a comment before the end marker': (file) => beforeEnd(file, segment(0xfe, 'Edited')),
    'a restart before the end marker': (file) => beforeEnd(file, hex('ffd5')),
    'stray bytes before each restart': (file) => beforeRestarts(file, Buffer.alloc(12, 0x35)),
    'restarts that are all number 0': (file) =>
      places(file, ...RESTARTS).reduce((so, at) => so.fill(0xd0, at + 1, at + 2), Buffer.from(file)),
    'a restart interval of 0': (file) => insert(file, 2, segment(0xdd, [0, 0])),
    "zeros in the scan's unused fields": (file) =>
      !isProgressive(file) && edit(file, 0xda, (scan) => scan.fill(0, scan.length - 3)),
    "a webcam's frame, with no Huffman tables": (file, kind) =>
      ['standard tables', 'restarts', 'tall-422'].includes(kind) &&
      beforeRestarts(
        insert(
          edit(file, 0xc4, () => null),
          2,
          segment(0xe0, 'AVI1', Buffer.alloc(10)),
        ),
        [0, 0],
      ),
    'components numbered from 0': (file) => isJfif(file) && withIds(file, (id) => id - 1),
    'one number for all components': (file) => isJfif(file) && hasOneScan(file) && withIds(file, () => 1),
    'components named RGB in a JFIF file': (file) => isJfif(file) && withIds(file, (id) => ' RGB'.charCodeAt(id)),
    'an unknown JFIF version': (file) => edit(file, 0xe0, (jfif) => jfif.fill(0, 5, 7)),
    'no JFIF segment': (file) => edit(file, 0xe0, () => null),
    "Adobe's segment beside JFIF's": (file) => isJfif(file) && insert(file, 2, segment(0xee, 'Adobe', Buffer.alloc(7))),
    "an unknown transform in Adobe's segment": (file, kind) =>
      kind === 'ycck' && edit(file, 0xee, (adobe) => adobe.fill(1, 11)),
    "no segment of Adobe's": (file, kind) => kind !== 'ycck' && edit(file, 0xee, () => null),
    'the height after the first scan': (file) =>
      hasOneScan(file) &&
      beforeEnd(
        editFrame(file, (frame) => frame.fill(0, 1, 3)),
        segment(0xdc, [0, SIZE.height]),
      ),
  };
}

describe.skipIf(!canDecode).each(onGpu ? [true, false] : [true])('with hardware: %s', (hardware) => {
  // libjpeg-turbo gives the very same pixels. On a GPU a rewritten file may take another of nvJPEG's back ends.
  const allowed = onGpu ? TOLERANCE : 0;

  test('no quirk changes the picture of any kind of file', async () => {
    const cases = [];
    const all = Object.entries(quirks(await jpeg(40, 30, 2)));
    for (const [kind, file] of Object.entries(await kindsOfFile())) {
      const plain = cases.push({ name: kind, file, plain: cases.length }) - 1;
      for (const [quirk, apply] of all) {
        const changed = apply(file, kind);
        if (changed && !changed.equals(file)) cases.push({ name: `${kind}: ${quirk}`, file: changed, plain });
      }
    }
    expect(all.filter(([quirk]) => !cases.some(({ name }) => name.endsWith(quirk)))).toEqual([]);
    const files = cases.map(({ file }) => file);
    const { ok, images } = await decodeAll(files, { ...SIZE, hardware });
    const wrong = cases.flatMap(({ name, plain }, i) => {
      const difference = meanDifference(images[i], images[plain]);
      return ok[i] && difference <= allowed ? [] : [`${name}: ${ok[i] ? `off by ${difference}` : 'refused'}`];
    });
    expect(wrong).toEqual([]);
  }, 60_000);

  test('a picture that is cut short gets 0, wherever it is cut and whatever follows', async () => {
    const next = await jpeg(40, 30, 2);
    const endings = { nothing: [], zeros: Buffer.alloc(4000), 'erased flash': Buffer.alloc(99, 255), 'a frame': next };
    const cases = Object.entries(await kindsOfFile()).flatMap(([kind, file]) => {
      const scans = places(file, 0xda);
      const cuts = [scans[0] >> 1, ...scans, (scans[0] + file.length) >> 1, ...places(file, 0xd1), file.length - 12];
      const cut = (at, ending) => ({
        name: `${kind} at ${at}, then ${ending}`,
        file: join(file.subarray(0, at), endings[ending]),
      });
      return [cut(file.length - 3, 'nothing'), ...cuts.flatMap((at) => Object.keys(endings).map((it) => cut(at, it)))];
    });
    const files = cases.map(({ file }) => file);
    const { ok } = await decodeAll(files, { width: 4, height: 4, hardware });
    expect(cases.filter((_, i) => ok[i]).map(({ name }) => name)).toEqual([]);
  }, 60_000);

  // A GPU's engine would leave an earlier picture where the codes stop. A batch of over 100 takes other paths.
  test.each([1, 60])(
    'a cut picture that was given an end marker shows nothing of an earlier one, nor does an invalid code: %i of each',
    async (copies) => {
      const [file, small, restarts, scans] = [await jpeg(320, 240), ...['422', 'restarts', 'three-scans'].map(fixture)];
      const cut = (whole, at) => [join(whole.subarray(0, at), hex('ffd9')), 'cut short'];
      // No code is all ones. libjpeg-turbo looks for invalid ones only in a file's last kilobytes.
      const middle = (places(small, 0xda)[0] + small.length) >> 1;
      const kinds = [
        cut(file, file.length >> 1),
        cut(file, -4),
        cut(restarts, places(restarts, ...RESTARTS).at(-1)),
        cut(restarts, -6),
        cut(scans, -6),
        [insert(small, middle, hex('ff00'.repeat(8))), 'damaged'],
        [file, decodeReasons[0]],
      ];
      const cases = Array(copies).fill(kinds).flat();
      const options = { ...SIZE, hardware };
      const earlier = sharp({ create: { width: 320, height: 240, channels: 3, background: 'red' } }).jpeg();
      await decodeAll(Array(cases.length).fill(await earlier.toBuffer()), options);
      const files = cases.map(([bytes]) => bytes);
      const { ok, reasons, images } = await decodeAll(files, options);
      expect(reasons).toEqual(cases.map(([, reason]) => reason));
      expect(ok).toEqual(files.map((it) => Number(it === file)));
      expect(images.map((image) => Number(image.some(Boolean)))).toEqual(ok);
    },
    30_000,
  );

  test('a progressive picture too large to hold as coefficients decodes', async () => {
    const { ok, images } = await decodeAll([blank(4800, 4)], { width: 2, height: 2, hardware });
    expect([ok[0], meanDifference(images[0], Array(12).fill(64)) <= 1]).toEqual([1, true]);
  }, 30_000);
});

test.skipIf(!canDecode)(
  'a picture is turned as sharp turns it, however its EXIF is written',
  async () => {
    const tiff = (...entries) => `4d4d002a 00000008 000${entries.length} ${entries.join('')} 00000000`;
    const exif = (text, name = 'Exif\0\0') => segment(0xe1, name, hex(text));
    const turn = (n) => `0112 0003 00000001 000${n}0000`;
    const xmp = segment(0xe1, 'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="8"/>');
    const metadata = {
      'little-endian': exif('49492a00 08000000 0100 1201 0300 01000000 06000000 00000000'),
      'little-endian LONG': exif('49492a00 08000000 0100 1201 0400 01000000 08000000 00000000'),
      LONG: exif(tiff('0112 0004 00000001 00000006')),
      BYTE: exif(tiff('0112 0001 00000001 03000000')),
      SSHORT: exif(tiff('0112 0008 00000001 00050000')),
      RATIONAL: exif(`${tiff('0112 0005 00000001 0000001a')} 00000006 00000001`),
      ASCII: exif(tiff('0112 0002 00000002 36000000')),
      'a SHORT that is called a LONG': exif(tiff('0112 0004 00000001 00060000')),
      'three values': exif(`${tiff('0112 0003 00000003 0000001a')} 0006 0001 0001`),
      'no value, and then one': exif(tiff('0112 0003 00000000 00060000', turn(3))),
      'out of range': exif(tiff(turn(9))),
      twice: exif(tiff(turn(6), turn(3))),
      'after another tag': exif(tiff('0128 0003 00000001 00020000', turn(7))),
      "only the thumbnail's": exif(`4d4d002a 00000008 0000 0000000e 0001 ${turn(6)} 00000000`),
      'too many entries': exif(`4d4d002a 00000008 0009 ${turn(6)}`),
      'a cut entry': exif('4d4d002a 00000008 0001 0112 0003 00000001 0006'),
      'not TIFF': exif(tiff(turn(6)).replace('002a', '002b')),
      'two segments': join(exif(tiff(turn(6))), exif(tiff(turn(1)))),
      'a segment without it, and one with': join(exif(tiff()), exif(tiff(turn(6)))),
      'a misnamed segment, and a good one': join(exif(tiff(turn(6)), 'Exif\0!'), exif(tiff(turn(3)))),
      'only XMP': xmp,
      'after XMP': join(xmp, exif(tiff(turn(3)))),
    };
    const plain = await picture(60, 40).jpeg({ progressive: true }).toBuffer();
    const files = {
      ...Object.fromEntries(Object.entries(metadata).map(([name, bytes]) => [name, insert(plain, 2, bytes)])),
      'after the frame': insert(plain, places(plain, 0xda)[0], exif(tiff(turn(6)))),
      'after the first scan': insert(plain, places(plain, 0xda)[1], exif(tiff(turn(6)))),
      'in a file that is rewritten': insert(plain, 2, join(exif(tiff(turn(6))), segment(0xdd, [0, 0]), hex('ffff'))),
    };
    const options = { width: 20, height: 20, fit: 'fill' };
    const { images } = await decodeAll(Object.values(files), options);
    const wrong = [];
    for (const [i, [name, file]] of Object.entries(files).entries()) {
      if (meanDifference(images[i], await bySharp(file, options)) > TOLERANCE) wrong.push(name);
    }
    expect(wrong).toEqual([]);
  },
  30_000,
);
