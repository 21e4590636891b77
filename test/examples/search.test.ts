import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { canRunModels } from '../models/support.ts';
import { runScript, scratchFolder } from '../support/index.ts';
import { lacksHub } from '../text/support.ts';

const folder = scratchFolder();
afterAll(folder.remove);

test.skipIf(!canRunModels || (await lacksHub()))(
  'finds the passage that answers each query',
  async () => {
    mkdirSync(join(folder.path, 'in here'));
    writeFileSync(join(folder.path, 'a.md'), '# Animals\n\nOtters eat fish and crabs.\n\nThe train leaves at noon.\n');
    writeFileSync(
      join(folder.path, 'in here/b.TXT'),
      '\ufeffBread needs an hour\r\nin the oven.\r\n\r\nOslo is in Norway.\r\n',
    );
    const input = 'How long do I bake a loaf?\r\n\nwhat do sea mammals feed on\n';
    const options = { input, timeoutMs: 280_000 };
    const { stdout, stderr } = await runScript('examples/search/main.ts', [folder.path, '--top', 1], options);
    expect(stderr).toContain('Embedded 5 passages.');
    expect(stdout.match(/[\w.]+: .*/g)).toEqual([
      'b.TXT: Bread needs an hour in the oven.',
      'a.md: Otters eat fish and crabs.',
    ]);
  },
  300_000,
);
