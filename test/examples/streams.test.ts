import { internals } from 'pinring';
import { expect, test } from 'vitest';
import { onGpu, runScript } from '../support/index.ts';

async function outputOf(script, ...args) {
  const { status, stdout, stderr } = await runScript(script, args);
  expect(status, stderr).toBe(0);
  return stdout;
}

test.each(['stream-order', 'tasks', 'signal', 'external'])('%s has help, and names a bad flag', async (name) => {
  const script = `examples/${name}/main.ts`;
  expect(await outputOf(script, '--help')).toContain(`Usage: npm run example -- ${name}`);
  expect(await runScript(script, ['--fast'])).toMatchObject({ status: 2, stderr: expect.stringContaining('--fast') });
});

test('stream-order prints the host lines first, then 1, 2 or 2, 1', async () => {
  const host = ['host: before the launches', 'host: after the launches'];
  expect((await outputOf('examples/stream-order/main.ts', '--cycles', '512M')).trim().split('\n')).toEqual([
    ...['A blocking stream:', ...host, 'kernel 1', 'kernel 2'],
    ...['A non-blocking stream:', ...host, 'kernel 2', 'kernel 1'],
  ]);
});

test('tasks times three variants', async () => {
  const { variants } = JSON.parse(await outputOf('examples/tasks/main.ts', '--size', 96, '--rounds', 1, '--json'));
  expect(variants.map(({ variant }) => variant)).toEqual(['pageable', 'pinned', 'workers']);
  for (const { taskMs, overlapMs } of variants) {
    expect(Math.min(...taskMs)).toBeGreaterThan(0);
    expect(overlapMs).toBeLessThanOrEqual(Math.min(...taskMs));
  }
});

test('signal runs 1,000 rounds across the wrap', async () => {
  expect(await outputOf('examples/signal/main.ts')).toMatch(/^1000 rounds .* right\.\n.* from 4294967286 to 990\./);
});

test.skipIf(!process.versions.bun || (onGpu && !internals.findCublas()))('external checks every norm', async () => {
  const flags = ['--chunks', 40, ...(onGpu ? ['--cublas', internals.findCublas()] : [])];
  expect(await outputOf('examples/external/main.ts', ...flags)).toBe('40 norms are right.\n');
});
