import { array, DeviceArray, devices, internals, PinringError, pin, pinned, Stream, synchronize, task } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import { failureOf, hasGpu, until } from '../support/index.ts';
import { latch, listOf, openLatches, scenario } from './support.ts';

afterEach(openLatches);

const here = Stream.current.device;
const isLocked = (view) =>
  internals.addon().isPageLocked(new Uint8Array(view.buffer), internals.findDevice(here).number);

describe('devices', () => {
  test('are listed with their capabilities', () => {
    const list = devices();
    expect(list.map(({ id }) => id)).toEqual(expect.arrayContaining([here, 'cpu:0', 'cpu:1']));
    for (const device of list) {
      expect(device.id.startsWith(`${device.kind}:`)).toBe(true);
      expect(device.name).not.toBe('');
      expect(device.memoryBytes).toBeGreaterThan(1 << 20);
      expect(device.computeCapability === null).toBe(device.kind === 'cpu');
      expect(Object.keys(device.capabilities)).toEqual(['waitValue64', 'waitValueNor']);
    }
  });

  test('are named by id, by kind or by their entry', async () => {
    const on = (device) => task(() => array(Uint8Array, 1).device, { device });
    expect(await on('cpu')).toBe('cpu:0');
    expect(await on(devices().find(({ id }) => id === 'cpu:1'))).toBe('cpu:1');
    expect(await failureOf(on('gpu'))).toMatchObject({ name: 'TypeError', message: expect.stringContaining("'gpu'") });
    for (const name of ['cpu:99', 'cuda:99']) {
      const error = await failureOf(on(name));
      expect(error).toBeInstanceOf(PinringError);
      expect(error).toMatchObject({ code: 'DEVICE_UNAVAILABLE', message: expect.stringContaining(name) });
    }
  });

  test('a wrong PINRING_DEVICE is named', async () => {
    const { value } = await scenario('defaultDevice', { PINRING_DEVICE: 'tpu' });
    expect(value.message).toMatch(/PINRING_DEVICE.*'tpu'/);
  });

  test.skipIf(hasGpu)("without a GPU, 'auto' says once that it takes the CPU, and 'cuda' fails", async () => {
    const auto = await scenario('defaultDevice', { PINRING_DEVICE: '' });
    expect(auto.value.code).toBe('ok');
    expect(auto.stderr.match(/CPU device is used/g)).toHaveLength(1);
    const { value } = await scenario('defaultDevice', { PINRING_DEVICE: 'cuda' });
    expect(value).toMatchObject({ code: 'DEVICE_UNAVAILABLE', message: expect.stringContaining('install the driver') });
  });
});

describe('an array', () => {
  const samples = [
    [Int8Array, -128],
    [Uint8Array, 255],
    [Uint8ClampedArray, 200],
    [Int16Array, -32767],
    [Uint16Array, 0xabcd],
    [Int32Array, -2],
    [Uint32Array, 0xfedcba98],
    [Float32Array, -1.5],
    [Float64Array, Math.PI],
    [BigInt64Array, -(2n ** 62n) - 3n],
    [BigUint64Array, 2n ** 64n - 2n],
  ].map(([Type, value]) => [Type.name, Type, value]);

  test.each(samples)('of %s is zeroed, filled, cut and read', async (name, Type, value) => {
    array(Type, 1001).fill(value).dispose(); // so that reused memory is dirty
    using values = array(Type, 1001);
    expect(values).toBeInstanceOf(DeviceArray);
    expect([values.type.name, values.length, values.device]).toEqual([name, 1001, here]);
    expect(values.byteLength).toBe(1001 * Type.BYTES_PER_ELEMENT);
    values.subarray(3, -5).fill(value);
    expect(await listOf(values)).toEqual([...new Type(1001).fill(value, 3, -5)]);
  });

  test('may be empty', async () => {
    for (const empty of [array(Int32Array, 0), array(new Int32Array(0)), array(Int32Array, 4).subarray(4)]) {
      await empty.fill(1).write(new Int32Array(0));
      expect(await listOf(empty)).toEqual([]);
    }
  });

  test('takes a view with an offset, and a Buffer', async () => {
    expect(await listOf(array(Int16Array.of(1, 2, 3, 4).subarray(1, 3)))).toEqual([2, 3]);
    expect(await listOf(array(Buffer.from('hi')))).toEqual([104, 105]);
    const into = new Int16Array(4);
    await array(Int16Array.of(7, 8)).read(into.subarray(1, 3));
    expect([...into]).toEqual([0, 7, 8, 0]);
  });

  test('shares memory with its subarrays', async () => {
    const values = array(Int32Array.of(0, 1, 2, 3, 4, 5));
    const inner = values.subarray(1).subarray(1, 3);
    expect(inner.pointer() - values.pointer()).toBe(8n);
    await inner.write(values.subarray(-2));
    expect(await listOf(values)).toEqual([0, 1, 4, 5, 4, 5]);
  });

  test('is DISPOSED in every method afterwards, as are its subarrays', async () => {
    const values = array(Int32Array, 4);
    const part = values.subarray(0);
    values.subarray(1).dispose();
    expect(await listOf(values)).toEqual([0, 0, 0, 0]);
    values.dispose();
    values.dispose();
    const uses = [
      (dead) => dead.read(),
      (dead) => dead.write(new Int32Array(4)),
      (dead) => array(Int32Array, 4).write(dead),
      (dead) => dead.fill(1),
      (dead) => dead.subarray(1),
      (dead) => dead.share(),
      (dead) => dead.pointer(),
    ];
    for (const dead of [values, part]) {
      for (const use of uses) expect((await failureOf(() => use(dead))).code).toBe('DISPOSED');
    }
  });

  test.each([
    ['its own stream', (fn) => fn()],
    ['another stream', task],
  ])('may be disposed with work queued on %s', async (_, within) => {
    const values = array(Int32Array, 1000).fill(5);
    const { open, reading } = await within(() => ({ open: latch(), reading: values.read() }));
    values.dispose();
    await task(() => {
      for (let i = 0; i < 8; i++) array(Int32Array, 1000).fill(-1);
      return synchronize();
    });
    open();
    expect(await reading).toEqual(new Int32Array(1000).fill(5));
  });

  const four = () => array(Int32Array, 4);
  const overlapping = (values) => values.subarray(0, 3).write(values.subarray(1));
  test.each([
    ['no source', () => array(), 'TypeError', /takes a type and a length/],
    ['a plain array', () => array([1, 2]), 'TypeError', /\[ 1, 2 \]/],
    ['a wrong type', () => array(Array, 1), 'TypeError', /type must be a typed array's constructor/],
    ['no length', () => array(Int32Array), 'TypeError', /length/],
    ['a negative length', () => array(Int32Array, -1), 'RangeError', /length.*-1/],
    ['a fractional length', () => array(Int32Array, 1.5), 'RangeError', /length.*1\.5/],
    ['a vast length', () => array(Float64Array, 2 ** 52), 'PinringError', /no room/],
    ['a read into another type', () => four().read(new Float32Array(4)), 'TypeError', /Int32Array.*Float32Array/],
    ['a read into another length', () => four().read(new Int32Array(5)), 'RangeError', /length 4, not 5/],
    ['a write of a plain array', () => four().write([1, 2, 3, 4]), 'TypeError', /write\(\) takes/],
    ['a write of another length', () => four().write(array(Int32Array, 3)), 'RangeError', /length 4, not 3/],
    ['an overlapping write', () => overlapping(four()), 'RangeError', /overlapping/],
    ['a resizable buffer', () => array(new Uint8Array(new ArrayBuffer(4, { maxByteLength: 8 }))), 'TypeError', /resiz/],
    ['a fill out of range', () => four().fill(2 ** 31), 'RangeError', /2147483647/],
    ['a fill with text', () => four().fill('1'), 'TypeError', /fill\(\)'s value/],
    ['a subarray past the end', () => four().subarray(0, 5), 'RangeError', /end/],
    ['a backward subarray', () => four().subarray(3, 1), 'RangeError', /before its begin/],
    ['an invented handle', () => array({ ...four().share(), token: 'x' }), 'PinringError', /names no array/],
    ['a stretched handle', () => array({ ...four().share(), length: 5 }), 'RangeError', /outside/],
    ['pinned() of a wrong type', () => pinned('f32', 1), 'TypeError', /'f32'/],
    ['pinned() of a negative length', () => pinned(Uint8Array, -1), 'RangeError', /length/],
    ['pin() of unshared memory', () => pin(new Uint8Array(4)), 'TypeError', /SharedArrayBuffer/],
  ])('refuses %s', async (_, attempt, name, message) => {
    expect(await failureOf(attempt)).toMatchObject({ name, message: expect.stringMatching(message) });
  });

  test('runs out of memory with a clear error, and recovers', async () => {
    const { value } = await scenario('outOfMemory', { PINRING_DEVICE: 'cpu', PINRING_CPU_MEMORY: String(64 << 20) });
    const refused = { code: 'OUT_OF_MEMORY', message: expect.stringMatching(/cpu:0 has no room.*Dispose/) };
    const ok = { code: 'ok' };
    expect(value).toMatchObject({ memoryBytes: 64 << 20, tooLarge: refused, full: refused });
    expect(value).toMatchObject({ otherDevice: ok, afterDispose: ok, dropped: ok });
  });

  test('a device fault rejects all that is pending, and all that follows', async () => {
    const { value } = await scenario('fault');
    expect(value).toHaveLength(5);
    for (const { code, cudaError } of value)
      expect([code, cudaError]).toEqual(['DEVICE_FAULT', 'CUDA_ERROR_ILLEGAL_ADDRESS']);
  });
});

describe('pinned memory', () => {
  test('pinned() is zeroed, shared and page-locked', () => {
    const view = pinned(Float32Array, 5000);
    expect(view.every((value) => value === 0)).toBe(true);
    expect(String(view.buffer)).toBe('[object SharedArrayBuffer]');
    expect(isLocked(view)).toBe(true);
    expect(pinned(Float32Array, 0)).toHaveLength(0);
  });

  test('pin() locks a buffer until its last pin is disposed, and can lock it again', async () => {
    const view = new Int32Array(new SharedArrayBuffer(1 << 16)).fill(9);
    expect(isLocked(view)).toBe(false);
    const [first, second] = [pin(view), pin(view.buffer)];
    first.dispose();
    first.dispose();
    expect(await array(view).read(view)).toBe(view);
    expect(isLocked(view)).toBe(true);
    second.dispose();
    await until(() => !isLocked(view));
    using _again = pin(view);
    expect(isLocked(view)).toBe(true);
    expect(view[100]).toBe(9);
  });

  test('stays locked while a queued copy needs it', async () => {
    const view = new Int32Array(new SharedArrayBuffer(64));
    const lock = pin(view);
    const open = latch();
    const reading = array(Int32Array, 16).fill(4).read(view);
    lock.dispose();
    await task(() => array(Int32Array, 1).read());
    expect(isLocked(view)).toBe(true);
    open();
    expect([...(await reading)]).toEqual(Array(16).fill(4));
    await until(() => !isLocked(view));
  });
});
