import { array, bfloat16, float16, imageDecoder, kernel, pinned, pipeline, Stream, synchronize, task } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf, onGpu, runScript } from '../support/index.ts';
import { size } from './images.job.ts';
import {
  BYTES,
  bySharp,
  canDecode,
  decodeAll,
  fixture,
  jpeg,
  meanDifference,
  onDevice,
  picture,
  sharp,
  TOLERANCE,
} from './pictures.ts';

async function expectLikeSharp(named, options, tolerance = TOLERANCE) {
  const { ok, images } = await decodeAll(Object.values(named), options);
  const wrong = {};
  for (const [i, [name, file]] of Object.entries(named).entries()) {
    const difference = meanDifference(images[i], await bySharp(file, options));
    if (!ok[i] || difference > tolerance) wrong[name] = { ok: ok[i], difference };
  }
  expect(wrong).toEqual({});
}

/** The same file with other bytes at `offset` from a marker. */
function patched(file, marker, offset, bytes) {
  const copy = Buffer.from(file);
  copy.set(bytes, copy.indexOf(Uint8Array.of(0xff, marker)) + offset);
  return copy;
}

describe.skipIf(!canDecode).each(onGpu ? [true, false] : [true])('decoding, with hardware: %s', (hardware) => {
  test('every kind of file matches sharp', async () => {
    const source = () => picture(201, 150);
    const names = [
      '422',
      '440',
      '411',
      '410',
      'rgb',
      'restarts',
      'three-scans',
      'extended',
      'tall-422',
      'grey-2x2',
      'progressive-restarts',
    ];
    const files = {
      ...Object.fromEntries(names.map((name) => [name, fixture(name)])),
      420: await source().jpeg().toBuffer(),
      444: await source().jpeg({ chromaSubsampling: '4:4:4' }).toBuffer(),
      progressive: await source().jpeg({ progressive: true }).toBuffer(),
      grey: await source().toColourspace('b-w').jpeg().toBuffer(),
      'progressive grey': await source().toColourspace('b-w').jpeg({ progressive: true }).toBuffer(),
      'with a second image after it': Buffer.concat([await jpeg(160, 120), await jpeg(64, 64)]),
      tall: await jpeg(67, 333),
      large: await jpeg(1203, 901),
    };
    await expectLikeSharp(files, { width: 56, height: 40, hardware });
    await expectLikeSharp({ 420: files[420], 444: files[444] }, { width: 201, height: 150, hardware });
  }, 30_000);

  test('a batch of many files, and a few large ones with a damaged one among them, match sharp', async () => {
    const options = { width: 56, height: 40, hardware };
    const kinds = [await jpeg(1400, 1000), await jpeg(1000, 1100, 2), await jpeg(160, 120, 3), fixture('422')];
    const expected = await Promise.all(kinds.map((file) => bySharp(file, options)));
    const padded = Buffer.concat([kinds[0].subarray(0, -2), Buffer.alloc(999), kinds[0].subarray(-2)]);
    const spoilt = patched(kinds[1], 0xda, 999, Array(40).fill(0xfe));
    for (const picks of [[0, 1, 2, 0], Array.from({ length: 260 }, (_, i) => 2 + (i % 2))]) {
      const { images } = await decodeAll([spoilt, padded, ...picks.map((pick) => kinds[pick])], options);
      const differences = [0, ...picks].map((pick, i) => meanDifference(images[i + 1], expected[pick]));
      expect(Math.max(...differences)).toBeLessThan(TOLERANCE);
    }
  }, 30_000);

  test('the smallest files keep their colour', async () => {
    const background = { r: 200, g: 100, b: 50 };
    const flat = ([width, height]) =>
      sharp({ create: { width, height, channels: 3, background } })
        .jpeg()
        .toBuffer();
    const files = await Promise.all(
      [
        [1, 1],
        [2, 3],
        [1, 300],
        [300, 1],
        [17, 9],
      ].map(flat),
    );
    const { images } = await decodeAll(files, { width: 5, height: 4, hardware });
    const expected = Array(20).fill([200, 100, 50]).flat();
    for (const image of images) expect(meanDifference(image, expected)).toBeLessThan(TOLERANCE);
  }, 30_000);

  test('a CMYK file is converted without its profile', async () => {
    const file = await picture(64, 48).toColourspace('cmyk').jpeg({ chromaSubsampling: '4:4:4' }).toBuffer();
    const inks = await sharp(file).pipelineColourspace('cmyk').toColourspace('cmyk').raw().toBuffer();
    const { images } = await decodeAll([file], { width: 64, height: 48, hardware });
    const inkOf = (i, c) => inks[4 * Math.floor(i / 3) + c];
    const expected = images[0].map((_, i) => Math.round(((255 - inkOf(i, i % 3)) * (255 - inkOf(i, 3))) / 255));
    expect(meanDifference(images[0], expected)).toBeLessThan(TOLERANCE);
  }, 30_000);

  test('a bad file gets 0 and leaves the others as they are', async () => {
    const good = await jpeg(160, 120);
    const progressive = await picture(160, 120).jpeg({ progressive: true }).toBuffer();
    const bad = [
      Buffer.alloc(0),
      Buffer.from('<html>Not found</html>'),
      await picture(20, 20).png().toBuffer(),
      good.subarray(0, 3),
      good.subarray(0, 170),
      good.subarray(0, good.length >> 1),
      progressive.subarray(0, progressive.length >> 1),
      fixture('arithmetic'),
      patched(good, 0xc0, 5, [0, 0]), // no height
      patched(good, 0xc0, 5, [255, 220, 255, 220]), // 4 billion pixels
      patched(good, 0xc4, 5, Array(16).fill(255)), // an impossible Huffman table
      patched(good, 0xda, 300, [255, 0x42]), // a marker that does not exist
      await jpeg(161, 120), // past maxPixels
    ];
    const options = { width: 32, height: 32, maxPixels: 160 * 120, hardware };
    const [alone] = (await decodeAll([good], options)).images;
    const { ok, images } = await decodeAll(
      bad.flatMap((file) => [file, good]),
      options,
    );
    expect(ok).toEqual(bad.flatMap(() => [0, 1]));
    for (const [i, image] of images.entries()) {
      expect(meanDifference(image, i % 2 ? alone : alone.map(() => 0))).toBeLessThanOrEqual(i % 2);
    }
  }, 30_000);

  test('files with bytes changed at random harm no other', async () => {
    const goods = [
      await jpeg(160, 120),
      await picture(97, 61).withMetadata({ orientation: 6 }).jpeg({ progressive: true }).toBuffer(),
    ];
    let state = 1;
    const random = (below) => {
      state = (state * 48271) % 2147483647;
      return state % below;
    };
    const files = Array.from({ length: 400 }, (_, i) => {
      const file = Buffer.from(goods[(i >> 1) % 2]);
      if (i % 2) for (let n = 0; n <= i % 3; n++) file[random(i % 5 ? 900 : file.length)] = random(256);
      return file;
    });
    const options = { width: 16, height: 16, maxPixels: 1e6, hardware };
    const alone = (await decodeAll(goods, options)).images;
    const { ok, images } = await decodeAll(files, options);
    expect(ok).toContain(0);
    for (let i = 0; i < files.length; i += 2) expect(meanDifference(images[i], alone[(i >> 1) % 2])).toBeLessThan(1);
  }, 30_000);
});

describe.skipIf(!canDecode)('imageDecoder', () => {
  test.each(['cover', 'contain', 'fill'])(
    "fit '%s' matches sharp in every EXIF orientation",
    async (fit) => {
      const files = {};
      for (let orientation = 1; orientation <= 8; orientation++) {
        files[orientation] = await picture(171, 113).withMetadata({ orientation }).jpeg().toBuffer();
      }
      // Cameras write EXIF in either byte order, and sharp only in one.
      const exif = Buffer.from(
        'ffe10022457869660000' + '4d4d002a000000080001' + '011200030000000100080000' + '00000000',
        'hex',
      );
      files.bigEndian = Buffer.concat([files[1].subarray(0, 2), exif, (await jpeg(171, 113)).subarray(2)]);
      await expectLikeSharp(files, { width: 48, height: 41, fit });
      await expectLikeSharp({ enlarged: files[6] }, { width: 260, height: 300, fit }, 6);
    },
    30_000,
  );

  test('types, layouts, mean and std give the same image', async () => {
    const files = onDevice([await jpeg(90, 70), Buffer.from('bad'), await jpeg(40, 50, 1)]);
    const shape = { width: 20, height: 10 };
    const run = async (options) => {
      using decode = await imageDecoder({ ...shape, ...options });
      return await decode(files).pixels.read();
    };
    const [mean, std] = [
      [0.485, 0.456, 0.406],
      [0.229, 0.224, 0.225],
    ];
    const [bytes, plain, normal] = [await run(BYTES), await run({}), await run({ mean, std })];
    for (let i = 0; i < plain.length; i++) {
      const [image, c, at] = [Math.floor(i / 600), Math.floor(i / 200) % 3, i % 200];
      expect(Math.abs(plain[i] * 255 - bytes[image * 600 + at * 3 + c])).toBeLessThan(0.501);
      expect(normal[i]).toBeCloseTo(image === 1 ? 0 : (plain[i] - mean[c]) / std[c], 5);
    }
    for (const type of [float16, bfloat16])
      expect(await run({ mean, std, type })).toEqual(Uint16Array.from(normal, type.toBits));
  }, 30_000);

  test('a batch too large for one group keeps its order', async () => {
    const kinds = [await jpeg(8, 8), await jpeg(9, 7, 2), Buffer.from('bad')];
    const options = { width: 4, height: 4 };
    const alone = await decodeAll(kinds, options);
    const { ok, images } = await decodeAll(
      Array.from({ length: 4200 }, (_, i) => kinds[i % 3]),
      options,
    );
    expect(ok).toEqual(ok.map((_, i) => alone.ok[i % 3]));
    expect(Math.max(...images.map((image, i) => meanDifference(image, alone.images[i % 3])))).toBeLessThan(1);
  }, 30_000);

  test('a call leaves the results of the one before to the work that is queued on them', async () => {
    const files = [onDevice([await jpeg(40, 30, 0)]), onDevice([await jpeg(40, 30, 3)])];
    using decode = await imageDecoder({ ...size, ...BYTES });
    const expected = [await decode(files[0]).pixels.read(), await decode(files[1]).pixels.read()];
    const latch = pinned(Uint32Array, 1);
    await task(async () => {
      const first = decode(files[0]).pixels;
      Stream.current.waitValue(latch, 1);
      const reads = [first.read(), decode(files[1]).pixels.read()];
      Atomics.store(latch, 0, 1);
      expect(await Promise.all(reads)).toEqual(expected);
    });
  }, 30_000);

  test('its own arrays are disposed of by the call that reuses them, for every task and stream', async () => {
    const files = [onDevice([await jpeg(40, 30, 0)]), onDevice([await jpeg(40, 30, 3)])];
    const decode = await imageDecoder({ ...size, ...BYTES });
    const first = await task(() => decode(files[0]));
    const [expected, part] = [await first.pixels.read(), first.pixels.subarray(3).view(Int8Array)];

    expect(() => decode(files[1], { out: { ok: array(Int32Array, 1) } })).toThrow(TypeError);
    decode(files[1], { out: array(Uint8Array, expected.length) });
    expect(await first.pixels.read()).toEqual(expected);
    using stream = new Stream();
    const second = stream.run(() => decode(files[1]));
    const uses = [
      () => first.pixels.read(),
      () => task(() => first.ok.read()),
      () => stream.run(() => part.read()),
      () => array(Uint8Array, expected.length).write(first.pixels),
    ];
    for (const use of uses) expect((await failureOf(use)).code).toBe('DISPOSED');

    // Whoever has opened a shared one keeps its picture.
    const [opened, other] = [array(second.pixels.share()), await second.pixels.read()];
    const third = decode(files[0]);
    expect([await third.pixels.read(), await opened.read()]).toEqual([expected, other]);
    expect(other).not.toEqual(expected);
    decode.dispose();
    expect((await failureOf(() => third.ok.read())).code).toBe('DISPOSED');
  }, 30_000);

  test('a batch that is decoded beside a running kernel, a few files at a time, comes out the same', async () => {
    const kinds = await Promise.all([0, 1, 2, 3, 4, 5].map((seed) => jpeg(90 + seed, 70, seed)));
    kinds.push(kinds[0].subarray(0, -40));
    const files = onDevice(Array.from({ length: 71 }, (_, i) => kinds[i % 7]));
    const source = '__global__ void spin() { for (long long start = clock64(); clock64() - start < 200000000; ); }';
    const spin = await kernel(source, 'spin');
    using decode = await imageDecoder({ ...size, ...BYTES });
    const alone = await decode(files).pixels.read();
    const out = array(Uint8Array, alone.length);
    await synchronize();
    spin({ grid: 1, block: 1 });
    const { pixels, ok } = decode(files, { out });
    expect([...(await ok.read())]).toEqual(Array.from({ length: 71 }, (_, i) => Number(i % 7 < 6)));
    expect(await pixels.read()).toEqual(alone);
  }, 30_000);

  test('an untracked stream orders a call like any other work of its own', async () => {
    using decode = await imageDecoder({ ...size, ...BYTES });
    const files = onDevice([await jpeg(400, 300)]);
    await decode(onDevice([Buffer.from('bad')])).ok.read();
    const [late, latch] = [array(Uint8Array, files.values.length), pinned(Uint32Array, 1)];
    await synchronize();
    using stream = new Stream({ track: false });
    stream.waitValue(latch, 1);
    const ok = stream.run(() => {
      late.write(files.values);
      return decode({ ...files, values: late }).ok.read();
    });
    Atomics.store(latch, 0, 1);
    expect([...(await ok)]).toEqual([1]);
  }, 30_000);

  test.each([true, false])(
    "a pipeline's chunks, into the decoder's own arrays: %s",
    async (own) => {
      const kinds = [Buffer.alloc(0), ...(await Promise.all([1, 2, 3, 4].map((seed) => jpeg(60 + seed, 45, seed))))];
      const alone = await decodeAll(kinds, size);
      const picks = Array.from({ length: 40 }, (_, i) => Array.from({ length: i % 9 }, (_, j) => (i * 4 + j + 1) % 5));
      await using pipe = await pipeline(new URL('./images.job.ts', import.meta.url), {
        params: { own },
        producers: 1,
        slots: 4,
      });
      for await (const { index, output } of pipe.run(picks.map((pick) => pick.map((kind) => kinds[kind])))) {
        expect([...output.ok]).toEqual(picks[index].map((kind) => alone.ok[kind]));
        const expected = Buffer.concat(picks[index].map((kind) => alone.images[kind]));
        expect(meanDifference(output.pixels, expected) || 0).toBeLessThan(1);
      }
    },
    30_000,
  );

  test("a chunk whose decoding fails is not given the last chunk's pixels", async () => {
    const options = { params: { failsAt: 1 }, producers: 1, slots: 2 };
    const pipe = await pipeline(new URL('./images.job.ts', import.meta.url), options);
    const file = await jpeg(40, 30);
    await pipe.submit([file]);
    const error = await failureOf(pipe.submit([file])).finally(() => pipe.abort());
    expect(`${error.message} ${error.cause?.message}`).toContain('offsets must rise');
  }, 30_000);

  test('a wrong call is refused, and the decoder still works', async () => {
    const decode = await imageDecoder({ width: 4, height: 4 });
    const files = onDevice([await jpeg(8, 8)]);
    expect(() => decode([Buffer.alloc(1)])).toThrow(/ragged field/);
    expect(() => decode({ ...files, values: array(Int32Array, 1) })).toThrow(/values a DeviceArray of Uint8Array/);
    expect(() => decode({ ...files, length: 2 })).toThrow(/offsets must have a length of at least 3/);
    expect(() => decode(files, { out: new Float32Array(48) })).toThrow(/out.pixels a DeviceArray of Float32Array/);
    expect(() => decode(files, { out: array(Float32Array, 47) })).toThrow(/at least 48, not 47/);
    const outside = { ...files, offsets: array(Int32Array.of(0, 1 << 20)) };
    expect(await failureOf(() => decode(outside).ok.read())).toBeInstanceOf(RangeError);

    const out = array(Float32Array, 50).fill(7);
    const { pixels, ok } = decode(files, { out });
    expect([pixels.length, ...(await ok.read())]).toEqual([48, 1]);
    decode(files, { out });
    decode.dispose();
    expect([...(await out.read())].map((value) => value === 7).indexOf(true)).toBe(48);
    expect((await failureOf(() => decode(files))).code).toBe('DISPOSED');
    await synchronize();
  }, 30_000);

  test("a call that fails shows none of the last call's pixels", async () => {
    using decode = await imageDecoder({ ...size, ...BYTES });
    const files = onDevice([await jpeg(40, 30)]);
    const expected = await decode(files).pixels.read();
    const mine = array(Uint8Array, expected.length);
    decode({ ...files, offsets: array(Int32Array.of(0, 1 << 20)) }, { out: mine });
    expect(await failureOf(synchronize())).toBeInstanceOf(RangeError);
    for (let i = 0; i < 2; i++) expect(await failureOf(mine.read())).toBeInstanceOf(RangeError);
    expect(await decode(files, { out: mine }).pixels.read()).toEqual(expected);
  }, 30_000);

  test("a damaged size takes none of its batch's memory", async () => {
    const env = { PINRING_CPU_MEMORY: String(100 << 20) };
    const { stdout, stderr } = await runScript(new URL('./images-size.child.ts', import.meta.url), [], { env });
    expect(stdout, stderr).toBe('0,1\n');
  }, 30_000);

  // On a GPU the coefficients would lie in nvJPEG's buffers, which the bound leaves out.
  test.skipIf(onGpu).each([
    ['one large CMYK picture', 1, 6000, 4],
    ['many smaller ones', 8, 3000, 3],
  ])(
    "progressive files stay within the manual's memory: %s",
    async (_, ...args) => {
      const { stdout, stderr } = await runScript(new URL('./images-memory.child.ts', import.meta.url), args);
      expect(stdout, stderr).not.toBe('');
      const { levels, grownMiB } = JSON.parse(stdout);
      expect(levels).toEqual([args[2] === 4 ? 64 : 128]);
      expect(grownMiB).toBeLessThanOrEqual(256 + 16); // the runtime's own memory varies too
    },
    30_000,
  );

  test('the process exits while a batch is being decoded', async () => {
    const ran = await runScript(new URL('./images-exit.child.ts', import.meta.url));
    expect(ran).toMatchObject({ status: 7, signal: null });
  }, 30_000);
});

test.each([
  [{ width: undefined }, /width must be a number/],
  [{ height: 0 }, /height must be an integer from 1/],
  [{ fit: 'inside' }, /fit must be one of/],
  [{ channels: 'grey' }, /channels must be one of/],
  [{ background: 256 }, /background must be from 0 to 255/],
  [{ background: 'white' }, /background must be a number, or three/],
  [{ layout: 'NCHW' }, /layout must be one of/],
  [{ type: Float64Array }, /type must be Float32Array, float16/],
  [{ mean: [0, 0] }, /mean must be a number, or three/],
  [{ mean: NaN }, /mean must be finite/],
  [{ std: [1, 0, 1] }, /std must be above 0/],
  [{ type: Uint8Array, mean: 0.5 }, /need a float type/],
  [{ size: 3 }, /no option 'size'/],
])('the options %o are refused', async (options, message) => {
  expect((await failureOf(imageDecoder({ width: 4, height: 4, ...options }))).message).toMatch(message);
});

test.skipIf(!sharp)(
  'a missing library is named, with its remedy',
  async () => {
    const env = { PINRING_NVJPEG: 'none', PINRING_TURBOJPEG: 'none' };
    const { stderr } = await runScript(new URL('./images-exit.child.ts', import.meta.url), [], { env });
    expect(stderr).toMatch(onGpu ? /nvJPEG.*not found.*npx pinring install/ : /libjpeg-turbo.*not found.*apt install/);
    expect(stderr).toContain('DEVICE_UNAVAILABLE');
  },
  30_000,
);
