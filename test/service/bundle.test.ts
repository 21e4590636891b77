// A program with a service is one entry point for any bundler, and its child process needs no file either.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { internals } from 'pinring';
import { expect, test } from 'vitest';
import { canRunModels, linear } from '../models/support.ts';
import { onGpu, root, scratchFolder } from '../support/index.ts';

const APP = `import { service } from 'pinring';
(async () => {
  for (const isolate of [false, true]) {
    const served = await service(Buffer.from('${linear(1, 1, [2]).toString('base64')}', 'base64'), { isolate });
    if (isolate) process.kill(served.stats().pid, 'SIGKILL');
    const { y } = await served.run({ x: Float32Array.of(21) });
    console.log(\`\${y.data[0]} \${served.stats().restarts}\`);
    await served.close();
  }
})();`;

const bin = (name) => join(root, 'node_modules/.bin', name);
const bun = process.versions.bun ? process.execPath : bin('bun');

for (const [name, [bundler, ...flags], start] of [
  ['esbuild, minified', [bin('esbuild'), '--bundle', '--minify', '--platform=node'], [process.execPath, 'app']],
  ['bun build --compile', [bun, 'build', '--compile'], ['./app']],
]) {
  test.skipIf(!canRunModels || !existsSync(bundler))(name, async () => {
    const { path: cwd, remove } = scratchFolder();
    const { path: PINRING_ONNXRUNTIME } = await internals.openRuntime(onGpu);
    const env = { ...process.env, PINRING_ONNXRUNTIME, PINRING_CACHE_DIR: join(cwd, 'cache') };
    const run = (program, ...args) => promisify(execFile)(program, args, { cwd, env, timeout: 50_000 });
    try {
      mkdirSync(join(cwd, 'node_modules'));
      symlinkSync(root, join(cwd, 'node_modules/pinring'));
      writeFileSync(join(cwd, 'source.mjs'), APP);
      await run(bundler, ...flags, '--outfile=app', 'source.mjs');
      rmSync(join(cwd, 'node_modules'), { recursive: true });
      expect((await run(...start)).stdout).toBe('42 0\n42 1\n');
    } finally {
      remove();
    }
  });
}
