// What a detector needs: geometry, regions, padding, the order of channels, reasons and PPM.
import { array, imageDecoder } from 'pinring';
import { describe, expect, test } from 'vitest';
import {
  BYTES,
  canDecode,
  decodeAll,
  fixture,
  jpeg,
  meanDifference,
  onDevice,
  picture,
  sharp,
  TOLERANCE,
  toPpm,
} from './pictures.ts';
import { edit, hex, insert, join, places } from './segments.ts';

const FITS = ['cover', 'contain', 'fill'];
const ORIENTATIONS = [1, 2, 3, 4, 5, 6, 7, 8];

/** The centre of an image's brightness. */
function centroid(image, width) {
  let [x, y, total] = [0, 0, 0];
  for (let at = 0; at < image.length / 3; at++) {
    const weight = image[3 * at] > 8 ? image[3 * at] : 0;
    [x, y, total] = [x + weight * ((at % width) + 0.5), y + weight * (Math.floor(at / width) + 0.5), total + weight];
  }
  return [x / total, y / total];
}

async function upright(file) {
  const { data, info } = await sharp(file, { autoOrient: true }).raw().toBuffer({ resolveWithObject: true });
  return { data, ...info, image: () => sharp(data, { raw: info }) };
}

describe.skipIf(!canDecode)('pictures', () => {
  test.each(FITS)(
    "geometry says where a spot lands, in every orientation, with fit '%s'",
    async (fit) => {
      const spot = Buffer.from('<svg width="203" height="141"><circle cx="95" cy="65" r="7" fill="white"/></svg>');
      const write = (orientation) =>
        sharp(spot).flatten().withMetadata({ orientation }).jpeg({ quality: 100 }).toBuffer();
      const files = await Promise.all(ORIENTATIONS.map(write));
      const parts = files.map((_, image) => ({ image, left: 30.5, top: 41.25, width: 101.5, height: 90 }));
      for (const [options, regions] of [
        [{ width: 64, height: 51 }],
        [{ width: 300, height: 277 }],
        [{ width: 70, height: 81 }, parts],
      ]) {
        const { images, geometry } = await decodeAll(files, { ...options, fit }, regions);
        for (const [i, file] of files.entries()) {
          const original = await upright(file);
          const [width, height, scaleX, scaleY, left, top] = geometry[i];
          const [[x, y], found] = [centroid(original.data, original.width), centroid(images[i], options.width)];
          expect([width, height]).toEqual([original.width, original.height]);
          expect(Math.hypot(x * scaleX + left - found[0], y * scaleY + top - found[1])).toBeLessThan(0.1);
        }
      }
    },
    30_000,
  );

  test.each(FITS)(
    "regions are what sharp cuts from the upright picture, with fit '%s'",
    async (fit) => {
      const write = (orientation) => picture(240, 180, orientation).withMetadata({ orientation }).jpeg().toBuffer();
      const files = await Promise.all(ORIENTATIONS.map(write));
      const boxes = [
        { left: 20, top: 35, width: 150, height: 100 },
        { left: 99, top: 0, width: 81, height: 180 },
        { left: 61, top: 100, width: 48, height: 40 },
      ];
      const regions = boxes.flatMap((box) => files.map((_, i) => ({ image: (i * 3) % 8, ...box, score: 0.9 })));
      const { images, ok } = await decodeAll(files, { width: 48, height: 40, fit, background: [9, 99, 199] }, regions);
      expect(ok).toEqual(regions.map(() => 1));
      for (const [i, { image, ...box }] of regions.entries()) {
        const part = (await upright(files[image])).image().extract(box);
        const expected = part.resize(48, 40, { fit, kernel: 'linear', background: { r: 9, g: 99, b: 199 } });
        expect(meanDifference(images[i], await expected.raw().toBuffer()), `region ${i}`).toBeLessThan(TOLERANCE);
      }
    },
    30_000,
  );

  test('a region may be turned, and may reach past the edges', async () => {
    const file = await toPpm(picture(120, 90));
    const box = { left: 40, top: 30, width: 30, height: 30 };
    const regions = [
      box,
      { ...box, angle: 90 },
      { ...box, left: -10, top: 70 },
      { ...box, left: 1e6 },
      { ...box, angle: 30 },
    ];
    const options = { width: 30, height: 30, background: 7 };
    const { images, ok } = await decodeAll(
      [file],
      options,
      regions.map((region) => ({ image: 0, ...region })),
    );
    const cut = (part) => picture(120, 90).extract(part);
    const overhang = cut({ left: 0, top: 70, width: 20, height: 20 }).extend({
      left: 10,
      bottom: 10,
      background: '#070707',
    });
    const turned = sharp(await cut(box).png().toBuffer()).rotate(-90);
    const expected = await Promise.all([cut(box), turned, overhang].map((image) => image.raw().toBuffer()));
    expect(images.slice(0, 4).map((image) => Buffer.from(image))).toEqual([...expected, Buffer.alloc(2700, 7)]);
    expect(ok).toEqual([1, 1, 1, 1, 1]);

    // Green rises evenly down the picture, outside its disc and stripes. So it tells which row a pixel came from.
    const [x, y] = [27, 2];
    const row = 45 + (x + 0.5 - 15) * Math.sin(Math.PI / 6) + (y + 0.5 - 15) * Math.cos(Math.PI / 6) - 0.5;
    expect(Math.abs(images[4][3 * (30 * y + x) + 1] - (20 + (170 * row) / 90))).toBeLessThan(1.5);
  }, 30_000);

  test('thousands of regions keep their order, and share the fate of their files', async () => {
    const levels = Uint8Array.from({ length: 3 * 200 }, (_, i) => Math.floor(i / 3));
    const files = [join('P6 200 1 255\n', levels), Buffer.from('bad'), await jpeg(8, 8)];
    const regions = Array.from({ length: 4500 }, (_, i) => ({
      image: Number(i % 7 === 0),
      left: i % 200,
      top: 0,
      width: 1,
      height: 1,
    }));
    const { images, ok, reasons } = await decodeAll(files, { width: 1, height: 1 }, regions);
    expect(images.map(([red]) => red)).toEqual(regions.map(({ image, left }) => (image ? 0 : left)));
    expect(ok).toEqual(regions.map(({ image }) => 1 - image));
    expect(reasons.slice(0, 2)).toEqual(['neither JPEG nor binary PPM', 'decoded']);
    expect((await decodeAll(files, { width: 1, height: 1 }, [])).ok).toEqual([]);
  }, 30_000);

  test('a wrong region is refused by its place', async () => {
    using decode = await imageDecoder({ width: 4, height: 4 });
    const [files, good] = [onDevice([await jpeg(8, 8)]), { image: 0, left: 0, top: 0, width: 4, height: 4 }];
    const cutting = (change, out) => () => decode(files, { regions: [good, { ...good, ...change }], out });
    expect(cutting({ image: 1 })).toThrow(/regions\[1\].image must be an integer from 0 to 0/);
    expect(cutting({ left: NaN })).toThrow(/regions\[1\].left must be from/);
    expect(cutting({ width: 0 })).toThrow(RangeError);
    expect(cutting({ height: undefined })).toThrow(/regions\[1\].height must be a number/);
    expect(cutting({}, { geometry: array(Float32Array, 6) })).toThrow(/out.geometry must have a length of at least 12/);
    expect(() => decode(files, { regions: good })).toThrow(/regions must be an array/);
  }, 30_000);

  test("background, mean and std follow the channels' order", async () => {
    const files = onDevice([join('P6 2 1 255\n', [255, 51, 0, 255, 51, 0]), Buffer.alloc(0)]);
    const scaling = { mean: [0.5, 0, 0], std: [0.5, 1, 2], background: [255, 102, 51] };
    const run = async (channels) => {
      using decode = await imageDecoder({ width: 2, height: 3, fit: 'contain', channels, ...scaling });
      return Array.from(await decode(files).pixels.read(), (value) => Math.round(value * 1000) / 1000);
    };
    const planes = (inside) => [1, 0.4, 0.1].flatMap((pad, c) => [pad, pad, inside[c], inside[c], pad, pad]);
    expect(await run('rgb')).toEqual([...planes([1, 0.2, 0]), ...Array(18).fill(0)]);
    expect(await run('bgr')).toEqual([...planes([-1, 0.2, 0.5]), ...Array(18).fill(0)]);
  }, 30_000);

  test('PPM comes through with no loss, however its header is written', async () => {
    const raw = await picture(33, 21).raw().toBuffer();
    raw[0] = 10; // a line's end, which is not the header's
    const wide = Buffer.from(Uint16Array.from(raw, (value) => value * 257 - (value && 99)).buffer).swap16();
    const headers = [
      'P6\n33 21\n255\n',
      'P6 33\t21 255 ',
      'P6\n# Created by GIMP\n33 21 # size\n255\n',
      'P6\r\n33 21\r\n255\r\n',
      'P6\r33 21\r255\r',
    ];
    const files = [
      ...headers.map((header) => join(header, raw)),
      join(headers[0], raw, '\n', headers[0], raw),
      join('P6\n33 21\n65535\n', wide),
      join('P6\n33 21\n1020\n', Buffer.from(Uint16Array.from(raw, (value) => 4 * value).buffer).swap16()),
    ];
    const { images } = await decodeAll([...files, join('P6 1 1 3\n', [1, 2, 3])], { width: 33, height: 21 });
    expect(images.slice(0, -1).map((image) => meanDifference(image, raw))).toEqual(files.map(() => 0));
    expect([...images.at(-1).subarray(0, 3)]).toEqual([85, 170, 255]);
  }, 30_000);

  test('PPM files larger than a staging block lie beside JPEG files', async () => {
    const large = picture(1301, 1100);
    const raw = await large.raw().toBuffer();
    const wide = Buffer.from(Uint16Array.from(raw, (value) => value * 257 - (value && 99)).buffer).swap16();
    const files = [
      join('P6 1 1 255\n', [1, 2, 3]),
      await jpeg(64, 48),
      join('P6 1301 1100 65535\n', wide),
      await toPpm(large),
    ];
    const { images, ok } = await decodeAll(files, { width: 1301, height: 1100 });
    expect(ok).toEqual([1, 1, 1, 1]);
    expect(images.slice(2).map((image) => raw.equals(image))).toEqual([true, true]);
  }, 30_000);

  test('reasons say why a file gave no picture', async () => {
    const [good, progressive] = [await jpeg(64, 48), await picture(64, 48).jpeg({ progressive: true }).toBuffer()];
    const cases = {
      decoded: [good, await toPpm(picture(5, 4))],
      'neither JPEG nor binary PPM': [
        Buffer.alloc(0),
        await picture(9, 9).png().toBuffer(),
        Buffer.from('P3 1 1 255 0 0 0'),
      ],
      'cut short': [
        good.subarray(0, 100),
        good.subarray(0, -50),
        join(good.subarray(0, -50), Buffer.alloc(200)),
        progressive.subarray(0, places(progressive, 0xda)[3]),
        Buffer.from('P6 2 2'),
        Buffer.from('P6 2 2 255\n123'),
      ],
      damaged: [edit(good, 0xdb, () => null), insert(good, good.length - 90, hex('ff42')), Buffer.from('P6 2 x 255\n')],
      'of an unsupported kind': [fixture('arithmetic'), edit(good, 0xc0, (frame) => frame.fill(12, 0, 1))],
      'too large': [await jpeg(65, 48), await toPpm(picture(65, 48)), Buffer.from('P6 99999999999 1 255\n')],
    };
    const options = { ...BYTES, width: 4, height: 4, background: 9, maxPixels: 64 * 48 };
    const { reasons, ok, geometry, images } = await decodeAll(Object.values(cases).flat(), options);
    expect(reasons).toEqual(Object.entries(cases).flatMap(([reason, files]) => files.map(() => reason)));
    expect(ok).toEqual(reasons.map((reason) => Number(reason === 'decoded')));
    expect(new Set([...geometry.slice(2), ...images.slice(2)].flatMap((values) => [...values]))).toEqual(new Set([0]));
  }, 30_000);
});
