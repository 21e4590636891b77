// ONNX's own backend tests, from Debian's libonnx-testdata or the folder in PINRING_ONNX_TESTS.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { expect, test } from 'vitest';
import { lacks } from '../support/gpu.ts';
import { onGpu, runScript } from '../support/index.ts';
import { SUITE } from './backend-cases.ts';
import { canRunModels } from './support.ts';

const SHARDS = onGpu ? Math.min(8, availableParallelism()) : 1;

test.skipIf(!canRunModels || (await lacks(() => existsSync(SUITE))))(
  "passes ONNX's backend tests, and replays each with other inputs",
  async () => {
    const script = new URL('./backend.child.ts', import.meta.url);
    const shards = Array.from({ length: SHARDS }, (_, i) => runScript(script, [i, SHARDS], { timeoutMs: 200_000 }));
    const cases = { passed: [], refused: [], differs: [], replayDiffers: [] };
    for (const { status, signal, stdout, stderr } of await Promise.all(shards)) {
      expect([status, signal], stdout.slice(-200) + stderr.slice(-2000)).toEqual([0, null]);
      for (const [name, outcome] of stdout.matchAll(/^(\S+) (\w+)/gm).map((it) => it.slice(1)))
        cases[outcome].push(name);
    }
    console.log(`${cases.passed.length} passed, ${cases.refused.length} refused, and these differ: ${cases.differs}`);
    expect(cases.replayDiffers).toEqual([]);
    expect(cases.passed.length).toBeGreaterThanOrEqual(onGpu ? 955 : 959);
  },
  210_000,
);
