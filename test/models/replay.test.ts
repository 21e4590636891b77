// The inspector has the CPU device capture too, so these run everywhere. Only a GPU has the hazards that they meet.
import { describe, expect, test } from 'vitest';
import { runScript } from '../support/index.ts';
import { CASES } from './replay-cases.ts';
import { canRunModels } from './support.ts';

// One case waits for the device thousands of times, and on a busy machine each wait costs a time slice.
const timeoutMs = 170_000;

describe.skipIf(!canRunModels)('replay', () => {
  test.each(Object.keys(CASES))(
    '%s',
    async (name) => {
      const script = new URL('./replay.child.ts', import.meta.url);
      const { status, signal, stderr } = await runScript(script, [name], { env: { PINRING_INSPECT: '1' }, timeoutMs });
      expect([status, signal], stderr).toEqual([0, null]);
    },
    timeoutMs + 10_000,
  );
});
