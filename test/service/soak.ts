// Calls an isolated service while its child is killed again and again. No call may be lost, and memory must stay flat.
import { readdirSync, readFileSync } from 'node:fs';
import { service } from 'pinring';
import { median } from '../../bench/median.ts';
import { commandLine, fail } from '../../examples/support/cli.ts';
import { onnx } from '../models/models.ts';

const { values } = commandLine(
  `
Usage: node test/service/soak.ts [OPTIONS]

  --calls N    how many calls to make (default 1000000)
  --kill-ms N  how long a child may answer before it is killed (default 2000)`,
  { calls: { type: 'string' }, 'kill-ms': { type: 'string' } },
);
const [calls, killMs] = [Number(values.calls ?? 1e6), Number(values['kill-ms'] ?? 2000)];
if (!(calls > 0 && killMs > 0)) fail('--calls and --kill-ms take numbers above 0.', 2);

const CALLERS = 500;
const WIDTH = 64;
/** How much more the last quarter of the soak may hold than the second. */
const MAX_GROWTH_MIB = 48;

const file = onnx({
  inputs: { x: ['int32', ['batch', WIDTH]] },
  outputs: { y: ['int32', ['batch', WIDTH]] },
  nodes: [['Add', ['x', 'x'], ['y']]],
});
await using served = await service(file, { isolate: true });

const samples: { mib: number; files: number }[] = [];
let [sent, kills] = [0, 0];
let killAt = performance.now() + killMs;
const killer = setInterval(() => {
  if (served.state !== 'ready') killAt = performance.now() + killMs;
  if (performance.now() < killAt) return;
  killAt = performance.now() + killMs;
  kills++;
  process.kill(served.stats().pid as number, 'SIGKILL');
}, 10);

function nextCall(): { x: Int32Array } {
  if (sent % Math.ceil(calls / 100) === 0) {
    const kib = Number(/VmRSS:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1]);
    samples.push({ mib: kib / 1024, files: readdirSync('/proc/self/fd').length });
  }
  return { x: new Int32Array(WIDTH * (1 + (sent % 3))).fill(sent++) };
}

async function caller(priority: 'normal' | 'low'): Promise<void> {
  while (sent < calls) {
    const { x } = nextCall();
    const { y } = await served.run({ x }, { priority });
    if (y.data.length !== x.length || (y.data as Int32Array).some((value) => value !== 2 * x[0]))
      fail(`Call ${x[0]} got a wrong answer.`);
  }
}

const start = performance.now();
await Promise.all(Array.from({ length: CALLERS }, (_, at) => caller(at % 4 ? 'normal' : 'low')));
clearInterval(killer);

const quarter = (index: number, key: 'mib' | 'files'): number =>
  median(samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4).map((it) => it[key]));
const quarters = (key: 'mib' | 'files'): number[] => [0, 1, 2, 3].map((index) => Math.round(quarter(index, key)));
const { answered, failed, restarts, meanBatch } = served.stats();
const seconds = Math.round((performance.now() - start) / 100) / 10;
console.log(
  JSON.stringify({
    device: served.device,
    seconds,
    answered,
    failed,
    kills,
    restarts,
    meanBatch,
    mib: quarters('mib'),
    files: quarters('files'),
  }),
);
if (answered !== sent) fail(`${sent - answered} calls were lost.`);
if (kills === 0) fail('No child was killed. Raise --calls, or lower --kill-ms.');
if (quarter(3, 'mib') > quarter(1, 'mib') + MAX_GROWTH_MIB) fail('Memory grew.');
if (quarter(3, 'files') > quarter(1, 'files') + 4) fail('Files were left open.');
