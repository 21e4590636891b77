import { spawnSync } from 'node:child_process';
import { internals } from 'pinring';
import { describe, expect, test } from 'vitest';
import { lacks, requiresGpu } from './gpu.ts';
import { root } from './index.ts';

// Tests that are about finding these skip by themselves where one is missing, so one run must say so.
describe.skipIf(!requiresGpu)('with PINRING_REQUIRE_GPU=1, this machine has', () => {
  test('NVRTC', () => expect(internals.findNvrtc()).toBeDefined());
  test("CUDA's headers", () => expect(internals.findCudaHeaders(internals.findNvrtc())).not.toEqual([]));
  test('cuBLAS', () => expect(internals.findCublas()).toBeDefined());
});

const broken = () => Promise.reject(Object.assign(new Error('It did not load.'), { code: 'DEVICE_UNAVAILABLE' }));

test('a missing or broken library skips a test, unless a GPU is required', async () => {
  const answers = [await lacks(() => undefined), await lacks(broken), await lacks(() => 'libcublas.so')];
  expect(answers).toEqual([!requiresGpu, !requiresGpu, false]);
});

test('PINRING_REQUIRE_GPU=1 fails a run on the CPU device', () => {
  const runner = process.versions.bun ? ['test'] : ['node_modules/vitest/vitest.mjs', 'run'];
  const { status, stdout, stderr } = spawnSync(process.execPath, [...runner, './test/docs/reference.test.ts'], {
    cwd: root,
    env: { ...process.env, PINRING_REQUIRE_GPU: '1', PINRING_DEVICE: 'cpu' },
    encoding: 'utf8',
  });
  expect([status, stdout + stderr]).toEqual([1, expect.stringContaining('the default device is cpu:0')]);
}, 60_000);
