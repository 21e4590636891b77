import { array, kernel, pinned, synchronize, task } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { listOf, loadAdd } from './support.ts';

const source = `
__global__ void shape(uint32_t* out) {
  atomicAdd(&out[6], 1u);
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}
struct Pair { int a; float b; };
__global__ void scalars(double* out, int8_t a, uint64_t b, uint16_t c, double d, bool e, float f,
                        Pair g, const float4* h) {
  out[0] = a, out[1] = b >> 40, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g.a, out[7] = g.b;
  out[8] = h ? h->w : -1;
}`;
const [shape, scalars, add] = await Promise.all([kernel(source, 'shape'), kernel(source, 'scalars'), loadAdd()]);
const one = { grid: 1, block: 1 };

describe('a shape', () => {
  test.each([
    [{ threads: 1 }, [1, 1, 1, 256, 1, 1, 256]],
    [{ threads: 257 }, [2, 1, 1, 256, 1, 1, 512]],
    [{ threads: 65, block: 32 }, [3, 1, 1, 32, 1, 1, 96]],
    [{ threads: [17, 33] }, [2, 3, 1, 16, 16, 1, 1536]],
    [{ grid: [2, 3, 4], block: [4, 3, 2], sharedBytes: 64 }, [2, 3, 4, 4, 3, 2, 576]],
    [{ threads: 0 }, [0, 0, 0, 0, 0, 0, 0]],
    [{ grid: [2, 0], block: 1 }, [0, 0, 0, 0, 0, 0, 0]],
  ])('%j runs its threads', async (given, expected) => {
    const out = array(Uint32Array, 7);
    shape(given, out);
    expect(await listOf(out)).toEqual(expected);
  });

  test.each([
    [256, 'TypeError', /begins with \{ threads \}/],
    [{}, 'TypeError', /begins with/],
    [{ threads: 1, grid: 1 }, 'TypeError', /begins with/],
    [{ grid: 1 }, 'TypeError', /block must be a number/],
    [{ threads: 1, shared: 4 }, 'TypeError', /no option 'shared'/],
    [{ threads: -1 }, 'RangeError', /threads/],
    [{ threads: 1.5 }, 'RangeError', /threads/],
    [{ grid: [1, 1, 1, 1], block: 1 }, 'RangeError', /1 to 3/],
    [{ grid: [1, 65536], block: 1 }, 'RangeError', /grid.*65535/],
    [{ grid: 1, block: 0 }, 'RangeError', /block/],
    [{ grid: 1, block: [64, 64] }, 'RangeError', /4096 threads/],
    [{ threads: 1, sharedBytes: 1 << 30 }, 'RangeError', /sharedBytes/],
  ])('%j is refused', async (given, name, message) => {
    const error = await failureOf(() => shape(given, array(Uint32Array, 7)));
    expect(error).toMatchObject({ name, message: expect.stringMatching(message) });
  });
});

describe('arguments', () => {
  const pair = new DataView(new ArrayBuffer(8));
  pair.setInt32(0, -9, true);
  pair.setFloat32(4, 0.25, true);
  const good = () => [array(Float64Array, 9), -128, 2n ** 63n, 65535, Math.E, true, 0.1, pair, null];

  test('of every kind arrive', async () => {
    const args = good();
    scalars(one, ...args);
    expect(await listOf(args[0])).toEqual([-128, 2 ** 23, 65535, Math.E, 1, Math.fround(0.1), -9, 0.25, -1]);
    scalars(one, ...args.with(8, array(Float32Array.of(1, 2, 3, 4, 5, 6, 7, 8)).subarray(4)));
    expect((await args[0].read())[8]).toBe(8);
  });

  test('may be pinned views and raw pointers', async () => {
    const host = pinned(Int32Array, 4);
    const from = array(Int32Array.of(1, 2, 3));
    add({ threads: 2 }, host.subarray(1), from.pointer() + 4n, 10, 2);
    await synchronize();
    expect([...host]).toEqual([0, 12, 13, 0]);
  });

  test('may be empty arrays of either kind', () => {
    expect(() => add({ threads: 0 }, pinned(Int32Array, 0), array(Int32Array, 0), 1, 0)).not.toThrow();
  });

  test.each([
    [1, 'a number for a pointer', () => 5, 'TypeError', /must be a DeviceArray/],
    [1, 'undefined for a pointer', () => undefined, 'TypeError', /must be a DeviceArray/],
    [1, 'pageable memory', () => new Float64Array(9), 'TypeError', /pageable.*pinned\(\)/],
    [1, 'another element type', () => array(Float32Array, 18), 'TypeError', /double\*.*Float32Array/],
    [1, "another device's array", () => task(() => array(Float64Array, 9), { device: 'cpu:1' }), 'TypeError', /cpu:1/],
    [2, 'a number out of range', () => 128, 'RangeError', /-128 to 127/],
    [2, 'a fraction', () => 0.5, 'RangeError', /integer/],
    [2, 'an array for a number', () => array(Int8Array, 1), 'TypeError', /must be a number/],
    [3, 'an inexact number', () => 2 ** 60, 'RangeError', /bigint/],
    [4, 'a negative unsigned', () => -1, 'RangeError', /0 to 65535/],
    [5, 'text', () => '1', 'TypeError', /must be a number/],
    [6, 'a number for a bool', () => 1, 'TypeError', /true or false/],
    [8, 'a struct of another size', () => new Uint8Array(7), 'TypeError', /8 bytes/],
    [9, 'a misaligned array', () => array(Float32Array, 8).subarray(1), 'RangeError', /multiple of 16/],
  ])('in place %d: %s is refused', async (place, _, make, name, message) => {
    const args = good().with(place - 1, await make());
    const error = await failureOf(() => scalars(one, ...args));
    expect(error).toMatchObject({ name, message: expect.stringMatching(message) });
    expect(error.message).toContain(`Argument ${place} of scalars`);
  });

  test('are counted, and must be alive', async () => {
    const values = array(Int32Array, 1);
    expect(() => add(one, values)).toThrow(/add takes 4 arguments \(int32_t\*, const int32_t\*, .*not 1/);
    values.dispose();
    expect((await failureOf(() => add(one, values, values, 1, 1))).code).toBe('DISPOSED');
  });
});

test('a kernel follows a task to another device', async () => {
  const run = () => {
    const values = array(Int32Array.of(1, 2));
    add({ threads: 2 }, values, values, 5, 2);
    return listOf(values);
  };
  expect(await task(run, { device: 'cpu:1' })).toEqual([6, 7]);
});
