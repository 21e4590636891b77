// Only a handle that share() made, unchanged, opens an array.
import fc from 'fast-check';
import { array } from 'pinring';
import { expect, test } from 'vitest';
import { check, junk, outcomeOf } from './support.ts';

const LENGTH = 32;
const whole = array(Int32Array.from({ length: LENGTH }, (_, i) => i));
const part = fc.tuple(fc.nat(LENGTH), fc.nat(LENGTH)).map((ends) => ends.sort((a, b) => a - b));
const type = fc.constantFrom('Uint8Array', 'Int32Array', 'Float32Array', 'Float64Array', 'Array', 'Object');
const expectRefused = async (handle) =>
  expect(['TypeError', 'RangeError', 'DISPOSED']).toContain(await outcomeOf(() => array(handle)));

test('a handle opens its own elements, also after cloning or JSON', () =>
  check(50, part, fc.boolean(), async ([begin, end], asJson) => {
    const handle = whole.subarray(begin, end).share();
    using opened = array(asJson ? JSON.parse(JSON.stringify(handle)) : structuredClone(handle));
    expect([...(await opened.read())]).toEqual(Array.from({ length: end - begin }, (_, i) => begin + i));
  }));

test('a handle with any field changed is refused', () => {
  const change = fc.tuple(fc.constantFrom('token', 'type', 'byteOffset', 'length'), fc.oneof(junk, fc.nat(140), type));
  return check(500, part, change, async (ends, [field, value]) => {
    const handle = whole.subarray(...ends).share();
    fc.pre(handle[field] !== value);
    await expectRefused({ ...handle, [field]: value });
  });
});

test('a handle with a mangled token is refused', () =>
  check(500, part, fc.nat(60), fc.nat(3), fc.string({ unit: 'binary', maxLength: 2 }), async (ends, at, cut, put) => {
    const handle = whole.subarray(...ends).share();
    const token = handle.token.slice(0, at) + put + handle.token.slice(at + cut);
    fc.pre(token !== handle.token);
    await expectRefused({ ...handle, token });
  }));

test('a forgery with a token to match cannot reach outside the allocation', () => {
  const [allocation] = whole.share().token.split('/');
  const size = fc.oneof(fc.nat(200), fc.maxSafeNat());
  return check(500, type, size, size, async (type, byteOffset, length) => {
    const handle = { token: [allocation, type, byteOffset, length].join('/'), type, byteOffset, length };
    const bytes = globalThis[type].BYTES_PER_ELEMENT;
    if (byteOffset % bytes === 0 && byteOffset + length * bytes <= whole.byteLength) array(handle).dispose();
    else await expectRefused(handle);
  });
});

test('a handle is refused once every holder has let go', async () => {
  const first = array(Int32Array, 1);
  const handle = first.share();
  const second = array(handle);
  first.dispose();
  array(handle).dispose();
  second.dispose();
  expect(await outcomeOf(() => array(handle))).toBe('DISPOSED');
});

test('two openings of one handle cannot copy between overlapping parts', async () => {
  using again = array(whole.share());
  expect(await outcomeOf(() => whole.subarray(0, 4).write(again.subarray(2, 6)))).toBe('RangeError');
});
