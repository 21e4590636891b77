// A large slot's set() is a native copy, and must mean what TypedArray.prototype.set means.
import { pipeline } from 'pinring';
import { afterAll, expect, test } from 'vitest';

const LENGTH = 100_003;
const pipe = await pipeline({
  layout: { input: { words: [Uint32Array, LENGTH] }, output: { echo: [Uint32Array, LENGTH] } },
  async consumer(chunks) {
    for await (const { input, output } of chunks) await output.echo.write(input.words);
  },
});
afterAll(() => pipe.close());

const source = Uint32Array.from({ length: LENGTH }, (_, i) => Math.imul(i + 1, 2654435761));

test.each([
  ['all of it', (to) => to.set(source)],
  ['an odd part, to an odd place', (to) => to.set(source.subarray(3, 70_010), 17)],
  ['up to its very end', (to) => to.set(source.subarray(9), 9)],
  ['a small part', (to) => to.set(source.subarray(0, 5), 1)],
  ['another type, which is converted', (to) => to.set(Float32Array.from(source.subarray(0, 50_000), (x) => x % 999))],
  ['a plain array', (to) => to.set([1, 2, 3], 4)],
  ['itself, moved up', (to) => [to.set(source), to.set(to.subarray(0, 90_000), 7)]],
  ['itself, moved down', (to) => [to.set(source), to.set(to.subarray(7))]],
])('set() of %s reaches the device', async (_, write) => {
  const slot = await pipe.claim();
  const expected = new Uint32Array(LENGTH).fill(1);
  write(expected);
  write(slot.input.words.fill(1));
  const { echo } = (await slot.publish()).output;
  expect(echo.findIndex((word, i) => word !== expected[i])).toBe(-1);
});

test('set() of too much is a RangeError', async () => {
  const slot = await pipe.claim();
  for (const offset of [1, -1]) expect(() => slot.input.words.set(source, offset)).toThrow(RangeError);
  slot.skip();
});
