import { bfloat16, float16, ragged } from 'pinring';
import { expect, test } from 'vitest';
import { opener } from './support.ts';

const open = opener();
async function consumer(chunks) {
  for await (const _ of chunks);
}

test.each([
  ['float16', float16, [0x3e00, 0xc000]],
  ['bfloat16', bfloat16, [0x3fc0, 0xc000]],
])('a %s field converts numbers, and takes a Uint16Array as bits', async (_, type, bits) => {
  const layout = { input: { flat: [type, 1 << 16], items: ragged(type, { elements: 8, items: 4 }) } };
  const slot = await (await open({ producers: 0 }, { layout, consumer })).claim({ lease: true });
  const { flat, items } = slot.input;
  flat.set([1.5, -2]);
  flat.set(Float32Array.of(1.5, -2), 2);
  flat.subarray(4).set([1.5, -2]);
  flat.set(Uint16Array.from(bits), 6);
  items.push(Uint16Array.from(bits));
  items.push([1.5, -2]);
  items.push(Uint16Array.from(bits));
  items.append(2).set([1.5, -2]);
  const { input } = await slot.publish({ flat: 8 });
  const expected = [...bits, ...bits, ...bits, ...bits];
  expect([[...input.flat], [...input.items.values]]).toEqual([expected, expected]);
});
