// How pinring treats CUDA's driver, in cases that need two GPUs, another system or a refusal. It uses a stand-in.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pinned } from 'pinring';
import { afterAll, expect, test } from 'vitest';
import { buildFfi } from '../device/library.ts';
import { root, runScript, scratchFolder } from '../support/index.ts';

const scratch = scratchFolder();
afterAll(scratch.remove);

function write(name, text) {
  const path = join(scratch.path, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

const callers = ['native/cuda/api.cc', 'native/math/cublas.cc'].map((path) => readFileSync(join(root, path), 'utf8'));
const names = [...new Set(callers.join('').match(/(?<=")cu\w+(?=")/g))];
const rest = write('rest.cc', names.map((it) => `extern "C" [[gnu::weak]] int ${it}() { return 0; }\n`).join(''));
const [driver, cublas] = ['libcuda.so.1', 'libcublas.so.13'].map((name) => join(scratch.path, name));
const sources = [join(root, 'test/native/driver.cc'), rest];
execFileSync('g++', ['-shared', '-fPIC', '-Wl,-soname,libcuda.so.1', '-o', driver, ...sources, '-ldl']);
symlinkSync(driver, cublas);
const ffi = buildFfi(scratch.path);

async function run(name, more = {}) {
  const preload = `${process.env.LD_PRELOAD ?? ''} ${driver}`;
  const env = { LD_PRELOAD: preload, PINRING_CUBLAS: cublas, PINRING_DEVICE: 'cuda', CUDA_VISIBLE_DEVICES: '0,1' };
  const ran = await runScript('test/native/driver.child.ts', [name, ffi], { env: { ...env, ...more } });
  expect(ran.status, ran.stderr).toBe(0);
  return { value: JSON.parse(ran.stdout), told: ran.stderr.trim().split('\n') };
}

test('the driver sees CUDA_VISIBLE_DEVICES as process.env has it', async () => {
  expect((await run('hidden')).value).toBe(0);
});

test("a thread keeps its own context, or none, and has pinring's only inside external()", async () => {
  expect((await run('contexts')).value).toEqual([0, 101, 101, 0, 7, 101, 101, 7]);
});

test("two GPUs reach each other, and one does not adopt the other's memory", async () => {
  const { value, told } = await run('twoGpus');
  expect(told.sort()).toEqual(['peer: 100 101', 'peer: 101 100']);
  expect(value).toEqual([expect.stringContaining('memory of cuda:1'), 'ok']);
});

test('all tasks share one cuBLAS handle', async () => {
  expect((await run('handles')).told).toEqual(['cublasCreate: 0']);
});

test("a library's error is DEVICE_FAULT if the device has faulted, and only then", async () => {
  const { value } = await run('libraryErrors');
  expect(value.map((outcome) => outcome.split(' ')[0])).toEqual(['DRIVER_ERROR', 'DEVICE_FAULT']);
});

test("a refused pin names WSL 2's cap there", async () => {
  expect((await run('refusedPin', { AS_WSL: '1' })).value).toMatch(/^OUT_OF_MEMORY .* WSL 2 caps/);
});

test('pages that the driver would not unlock are kept, and unlocked before they are pinned again', async () => {
  const { value, told } = await run('stuckPin');
  expect(value).toEqual([7, expect.stringMatching(/^DRIVER_ERROR cuMemHostUnregister/), 'ok']);
  expect(told.slice(-3)).toEqual(['unregister: 1', 'unregister: 0', 'register: 0']);
});

test("the CPU device keeps to the CPU quota of a version 1 control group's parent", async () => {
  write('proc/self/cgroup', '5:cpuset:/\n4:cpu,cpuacct:/pod/app\n');
  for (const [group, quota] of Object.entries({ 'pod/app': -1, pod: 50_000 })) {
    write(`sys/fs/cgroup/cpu/${group}/cpu.cfs_quota_us`, `${quota}\n`);
    write(`sys/fs/cgroup/cpu/${group}/cpu.cfs_period_us`, '100000\n');
  }
  expect((await run('cores', { GROUPS_ROOT: scratch.path })).value).toBe(1);
});

test('a soft memory limit, which the runtime reports like a hard one, refuses nothing', () => {
  const { constrainedMemory } = process;
  process.constrainedMemory = () => 1 << 20;
  try {
    expect(pinned(Uint8Array, 16 << 20)).toHaveLength(16 << 20);
  } finally {
    process.constrainedMemory = constrainedMemory;
  }
});
