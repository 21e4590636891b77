import { deepStrictEqual, doesNotMatch, ok, rejects } from 'node:assert';
import { existsSync, readFileSync, rmdirSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { internals, kernel, service } from 'pinring';
import { linear } from '../models/models.ts';

const [, , name] = process.argv;
if (name === 'preloading') {
  const script = join(process.cwd(), 'preload.cjs');
  writeFileSync(script, 'process.exit(7);');
  writeFileSync('bunfig.toml', 'preload = ["./preload.cjs"]');
  Object.assign(process.env, { NODE_OPTIONS: `--require "${script}"`, BUN_OPTIONS: '--preload ./preload.cjs' });
}
let served = await service(linear(1, 1, [2]), {
  isolate: name !== 'warm' && name !== 'fault',
  maxRows: name === 'warm' ? undefined : 1,
});

if (name === 'warm') {
  const captures = () => internals.addon().inspectReport().calls.capture;
  const before = captures();
  // On a busy machine the warm-up may stop at 8 rows, which is six sizes.
  ok(before >= 6, `${before} captures`);
  for (const rows of [1, 5, 5, 40, 40, 300, 300]) {
    const answers = await Promise.all(Array.from({ length: rows }, (_, at) => served.run({ x: Float32Array.of(at) })));
    for (const [at, { y }] of answers.entries()) deepStrictEqual([...y.data], [2 * at]);
  }
  deepStrictEqual(captures(), before);
} else if (name === 'fault') {
  (await kernel('__global__ void fault() { __trap(); }', 'fault'))({ threads: 1 });
  writeSync(2, 'The kernel has been launched.\n');
  while (served.state !== 'failed') await sleep(1);
  writeSync(2, 'The service has failed.\n');
  await rejects(served.run({ x: Float32Array.of(3) }), { code: 'DEVICE_FAULT' });
  await served.close();
  writeSync(2, 'The service has closed.\n');
} else if (name === 'homeless') {
  rmdirSync(process.cwd());
  process.kill(served.stats().pid, 'SIGKILL');
  while (served.stats().restarts === 0) await sleep(1);
  deepStrictEqual([...(await served.run({ x: Float32Array.of(3) })).y.data], [6]);
} else if (name === 'dropped') {
  const { pid } = served.stats();
  served = undefined;
  for (; existsSync(`/proc/${pid}`); await sleep(10)) (globalThis.Bun?.gc ?? internals.addon().collectV8Garbage)(true);
} else {
  deepStrictEqual([...(await served.run({ x: Float32Array.of(3) })).y.data], [6]);
  doesNotMatch(readFileSync('/proc/self/maps', 'utf8'), /libcuda\.|libonnxruntime/);
  const { pid } = served.stats();
  writeSync(1, String(pid));
  // A stopped child cannot notice anything by itself.
  if (name === 'killed') process.kill(pid, 'SIGSTOP');
  if (name === 'killed') process.kill(process.pid, 'SIGKILL');
}
