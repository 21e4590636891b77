import { copyFileSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { internals, pipeline } from 'pinring';
import { afterAll, describe, expect, test } from 'vitest';
import { buildFfi } from '../device/library.ts';
import { onGpu, runScript, scratchFolder } from '../support/index.ts';
import { canRunModels, linear, onnx } from './support.ts';

const folder = scratchFolder();
afterAll(folder.remove);
const child = (args, env) => runScript(new URL('./models.child.ts', import.meta.url), args, { env });

describe.skipIf(!canRunModels)('models', () => {
  test('run in several consumers, between kernels and allocations, over many slots and lengths', async () => {
    const options = { params: { file: linear(1, 1, [2]) }, producers: 1, consumers: 2, slots: 128 };
    const pipe = await pipeline(new URL('./linear.job.ts', import.meta.url), options);
    let count = 0;
    for await (const { task, output } of pipe.run(1000)) {
      expect([...output.y]).toEqual(Array(1 + (task % 32)).fill(2 * (task + 1) + 1));
      count++;
    }
    await pipe.close();
    expect(count).toBe(1000);
  }, 60_000);

  test('are found by a consumer when the addon is linked or bundled, and so lies outside the project', async () => {
    const addon = join(folder.path, 'pinring.node');
    copyFileSync(internals.addon().path, addon);
    const { stdout, stderr } = await child(['consumer'], { PINRING_ADDON: addon });
    expect(stdout, stderr).toBe('3\n');
  }, 60_000);

  test.each(['running', 'loading', 'terminated'])(
    'let the process exit with its own status: %s',
    async (scenario) => {
      const { status, signal, stderr } = await child([scenario]);
      expect([status, signal], stderr).toEqual([7, null]);
    },
    60_000,
  );

  test('leave memory and threads flat over 200 loads', async () => {
    const { stdout, stderr } = await child(['memory']);
    const [early, late] = JSON.parse(stdout || `["${stderr}"]`);
    // Keeping the models would add over 150 MiB, and on the CPU device a thread or more for each.
    expect(late.mib - early.mib).toBeLessThan(50);
    expect(late.threads - early.threads).toBeLessThan(availableParallelism() * 3 + 10);
  }, 60_000);

  test.each([
    [undefined, '1'],
    ['2', '2'],
  ])('have telemetry off unless the user has chosen: %s', async (chosen, expected) => {
    const { stdout, stderr } = await child(['telemetry', buildFfi(folder.path)], { ORT_DISABLE_TELEMETRY: chosen });
    expect(stdout.trim(), stderr).toBe(expected);
  });

  test('collect dropped outputs before they refuse memory', async () => {
    const { stdout, stderr } = await child(['droppedArrays'], {
      PINRING_DEVICE: 'cpu',
      PINRING_CPU_MEMORY: String(16 << 20),
    });
    expect(stdout, stderr).toBe('60\n');
  });

  test('are collected when dropped', async () => {
    const { stdout, stderr } = await child(['droppedModels'], { PINRING_INSPECT: '1' });
    expect(stdout, stderr).toBe('freed\n');
  });

  test.skipIf(!onGpu)(
    'say once which nodes run on the CPU',
    async () => {
      const path = join(folder.path, 'det.onnx');
      writeFileSync(
        path,
        onnx({ inputs: { x: ['float', [2, 2]] }, outputs: { y: ['float', []] }, nodes: [['Det', ['x'], ['y']]] }),
      );
      const { stderr } = await child(['load', path]);
      expect(stderr.match(/det\.onnx on the CPU/g)).toHaveLength(1);
    },
    60_000,
  );
});
