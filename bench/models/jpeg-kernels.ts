// bun bench/models/jpeg-kernels.ts MODEL [CUPTI_FOLDER]: the kernels of one run of the benchmark's ResNet-50, once it is
// fused, by their share of the time. It needs g++, and CUPTI from the CUDA toolkit or from PyTorch's packages.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { array, float16, model, synchronize } from 'pinring';
import { runUntilFused } from './fused.ts';

const BATCH = 256;
const [path, given] = process.argv.slice(2);

async function runModel(): Promise<void> {
  const net = await model(path);
  const [x, y] = [array(float16, BATCH * 3 * 224 * 224), array(float16, BATCH * 1000)];
  await runUntilFused(net, () => net({ x }, { y }));
  for (let i = 0; i < 3; i++) net({ x }, { y });
  await synchronize();
  console.log(net.stats());
  await sleep(600); // until the log has them
}

function buildTracer(output: string): void {
  const cuda = process.env.CUDA_HOME ?? '/usr/local/cuda';
  const roots = [...(given ? [given] : []), join(cuda, 'extras/CUPTI'), cuda];
  const inside = (names: string[]) => roots.flatMap((root) => names.map((it) => join(root, it))).filter(existsSync);
  const files = inside(['lib', 'lib64']).flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
  const library = files.find((file) => /\/libcupti\.so\.\d+$/.test(file));
  if (!library) throw new Error(`There is no libcupti in ${roots.join(', ')}. Name its folder after the model.`);
  const source = fileURLToPath(new URL('./jpeg-kernels.cc', import.meta.url));
  const flags = [...inside(['include']).map((it) => `-I${it}`), `-Wl,-rpath,${join(library, '..')}`];
  execFileSync('g++', ['-shared', '-fPIC', '-pthread', ...flags, source, library, '-o', output]);
}

/** One call launches a whole graph, so the last run is the last call with many kernels. */
function printLastRun(log: string): void {
  const kernels = log.split('\n').map((line) => line.split('\t'));
  const calls = [...Map.groupBy(kernels, ([call]) => Number(call))].filter(([, each]) => each.length > 20);
  const last = calls.sort(([a], [b]) => a - b).at(-1)?.[1];
  if (!last) throw new Error(`No graph was among the ${kernels.length - 1} kernels that were traced.`);
  const msOf = (some: string[][]) => some.reduce((sum, [, ns]) => sum + Number(ns) / 1e6, 0);
  const total = msOf(last);
  for (const [name, each] of [...Map.groupBy(last, ([, , it]) => it)].sort(([, a], [, b]) => msOf(b) - msOf(a))) {
    const share = `${((100 * msOf(each)) / total).toFixed(1)}%`.padStart(6);
    console.log(`${share} ${msOf(each).toFixed(2)} ms ${String(each.length).padStart(3)} x ${name.slice(0, 200)}`);
  }
  console.log(`${last.length} kernels take ${total.toFixed(2)} ms for ${BATCH} images.`);
}

if (process.env.KERNEL_LOG) {
  await runModel();
} else {
  const folder = mkdtempSync(join(tmpdir(), 'pinring-kernels-'));
  try {
    const env = { ...process.env, CUDA_INJECTION64_PATH: join(folder, 'tracer.so'), KERNEL_LOG: join(folder, 'log') };
    buildTracer(env.CUDA_INJECTION64_PATH);
    spawnSync(process.execPath, [fileURLToPath(import.meta.url), path], { env, stdio: 'inherit', timeout: 60_000 });
    printLastRun(readFileSync(env.KERNEL_LOG, 'utf8'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
