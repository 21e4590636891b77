// The resize kernel alone, on layouts that no still picture has.
import { readFileSync } from 'node:fs';
import { array, internals, kernel } from 'pinring';
import { expect, test } from 'vitest';

const read = (name) => readFileSync(new URL(`../../lib/media/${name}`, import.meta.url), 'utf8');
const source = read('resize-abi.cuh') + read('resize.cu');

// A frame of 4 x 2 with rows of 8 samples, read one to one. Its matrix is BT.601's for limited range.
const DESCRIBE = `
__global__ void describe(Picture* picture, const unsigned char* y, int bytes) {
  const unsigned long long at = (unsigned long long)y, uv = at + 2 * 8 * bytes;
  const float unit = bytes == 1 ? 1 : 1 / 256.0f;
  *picture = {{{at, uv, uv + bytes}, {8 * bytes, 8 * bytes}, {bytes, 2 * bytes}, 1, bytes,
               {{1.164f * unit, 0, 1.596f * unit, -222.9f}, {1.164f * unit, -0.392f * unit, -0.813f * unit, 135.6f},
                {1.164f * unit, 2.017f * unit, 0, -276.8f}}},
              {{1, 0, 0}, {0, 1, 0}}, {1, 1}, {0, 0, 3, 1}, {0, 0, 3, 1}, {}, 0, 0};
}`;

test.each([
  ['NV12', Uint8Array, 1],
  ['P016', Uint16Array, 256],
])('it converts %s by a colour matrix', async (_, Sample, unit) => {
  const [resize, describe] = await Promise.all(['resize', 'describe'].map((name) => kernel(source + DESCRIBE, name)));
  // Red on the left. On the right, white above black, and beyond both.
  const rows = [81, 81, 235, 255, 9, 9, 9, 9, 81, 81, 16, 0, 9, 9, 9, 9, 90, 240, 128, 128, 9, 9, 9, 9];
  const samples = array(Sample.from(rows, (value) => value * unit)).view(Uint8Array);
  const [picture, pixels, flags] = [192, 24, 2].map((length) => array(Uint8Array, length));
  const target = Int32Array.of(4, 2, 0, 3, 1, 1, 0, ...Array(9).fill(0));
  new Float32Array(target.buffer).fill(1, 7, 10);
  describe({ threads: 1 }, picture, samples, Sample.BYTES_PER_ELEMENT);
  resize(
    { threads: 8 },
    picture,
    pixels,
    flags,
    flags.subarray(1),
    array(Float32Array, 6),
    new Uint8Array(target.buffer),
  );
  const red = [254, 0, 0];
  expect([...(await pixels.read())]).toEqual([
    ...red,
    ...red,
    ...Array(6).fill(255),
    ...red,
    ...red,
    ...Array(6).fill(0),
  ]);
});

test.skipIf(!internals.findNvrtc())(
  'it compiles for a GPU, with the sizes that the addon gives it',
  async () => {
    const request = internals.prepare(source, 'resize');
    const { parameters } = await internals.compile(request, { kind: 'cuda', architecture: 90 });
    expect(parameters.map(({ bytes }) => bytes)).toEqual([192, 1, 1, 1, 4, 64]); // a Picture, the results, the Target
  },
  30_000,
);
