import { expect, test } from 'vitest';
import { canDecode } from '../media/pictures.ts';
import { canRunModels } from '../models/support.ts';
import { isStress, seed } from '../ring/seed.ts';
import { runScript } from '../support/index.ts';

const timeoutMs = isStress ? 900_000 : 150_000;
const COMMON = ['allocate', 'free', 'registerHost', 'unregisterHost', 'mapHost', 'copy', 'fill', 'launch', 'record'];

// A pipeline takes two new workers each time, so the quick form fails one call of each method.
const CASES = [
  ['arrays, tasks, copies and word waits', 'arrays', 'all', [...COMMON, 'wordOps', 'load']],
  ['a pipeline released by host functions', 'callback', isStress ? 'all' : 1, [...COMMON, 'hostFunction']],
  ['a pipeline released by written words', 'poll', isStress ? 'all' : 1, [...COMMON, 'wordOps']],
  ['a Fourier transform', 'transform', 'all', ['allocate', 'free', 'copy']],
  ['a model', 'model', 'all', ['allocate', 'callLibrary', 'capture', 'launchGraph'], !canRunModels],
  ['an image decoder', 'images', 'all', ['allocate', 'free', 'copy', 'launch'], !canDecode],
];

for (const [name, program, each, methods, lacksLibrary] of CASES) {
  test.skipIf(lacksLibrary)(
    `a failed driver call gives a clear error or the right result, and leaks nothing: ${name}`,
    async () => {
      const script = new URL('./fail-calls.child.ts', import.meta.url);
      const ran = await runScript(script, [program, each, seed], { env: { PINRING_INSPECT: '1' }, timeoutMs });
      const hint = `PINRING_SEED=${seed}\n${ran.stderr}`;
      expect([ran.status, ran.signal], hint).toEqual([0, null]);
      const { problems, failed, errors } = JSON.parse(ran.stdout);
      expect(problems, hint).toEqual([]);
      expect(Object.keys(failed), hint).toEqual(expect.arrayContaining(methods));
      expect(errors, hint).toBeGreaterThan(5);
    },
    timeoutMs + 10_000,
  );
}
