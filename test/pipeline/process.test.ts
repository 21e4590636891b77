// What needs a process of its own.
import { expect, test } from 'vitest';
import { runScript } from '../support/index.ts';

test('pending work keeps the process alive, and an idle pipeline lets it exit', async () => {
  const { status, signal, stdout } = await runScript('test/pipeline/liveness.child.ts', [], { env: { NO_COLOR: '1' } });
  expect(stdout).toBe('submit 3000\nrun 6000\ncall undefined\ndeath PRODUCER_FAILED\nclone 0\n');
  expect([status, signal]).toEqual([0, null]);
});

test.each(['callback', 'poll'])('a device fault fails all that is pending, with release: %s', async (release) => {
  const { status, stdout } = await runScript('test/pipeline/fault.child.ts', [release]);
  const { ends, cudaError, later, closed } = JSON.parse(stdout.split('\n').find((line) => line.startsWith('{')));
  expect(ends.slice(0, 3)).toEqual(Array(3).fill('ok'));
  expect(ends.slice(5)).toEqual(Array(7).fill('DEVICE_FAULT'));
  expect(cudaError).toBe('CUDA_ERROR_ASSERT');
  expect([later, closed, status]).toEqual([Array(3).fill('DEVICE_FAULT'), [], 0]);
});

test('a claimed slot keeps its pipeline open only until it is dropped', async () => {
  const { status, stdout } = await runScript('test/pipeline/dropped-claim.child.ts');
  expect([stdout.trim().split('\n').at(-1), status]).toEqual(['published', 0]);
});

test("a device fault ends every thread's idle pipelines", async () => {
  const { status, stdout } = await runScript('test/pipeline/idle-fault.child.ts');
  expect([stdout.trim().split('\n').at(-1), status]).toEqual(['["DEVICE_FAULT","DEVICE_FAULT"]', 0]);
});
