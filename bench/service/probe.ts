// One part of the section on service(), in a process of its own: probe.ts PART MODEL EFFORT. Prints JSON.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { model, type Service, type ServiceOptions, service } from 'pinring';
import { percentile, watchLoop } from '../probes/timing.ts';
import { alone, type Case, callers, check, type Effort, expecting, sampled, type Timing } from './load.ts';
import { inPipeline, inService } from './lone.ts';

const CALLERS = 1000;
const BUCKETS = [16, 32, 48, 64, 96, 128, 192, 256, 384, 512];
const BUCKET_TOKENS = 32_768;

const [part, path] = process.argv.slice(2);
const effort: Effort = JSON.parse(process.argv[4]);

let seed = 1;
function random(): number {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return (seed + 1) / 2 ** 32;
}

async function open(options?: ServiceOptions): Promise<Service & { opened: string }> {
  const start = performance.now();
  const served = await service(path, options);
  if (served.batching.why) throw new Error(`Calls do not share runs: ${served.batching.why}`);
  return Object.assign(served, { opened: `; opened in ${((performance.now() - start) / 1000).toFixed(1)} s` });
}

async function under(served: Service & { opened: string }, cases: Case[], count: number): Promise<Timing> {
  const timing = await sampled(served, effort, callers(served, cases, count));
  return { ...timing, note: timing.note + served.opened };
}

/** With PyTorch's own answers. */
function encoderCases(): Case[] {
  const { ids, vectors }: Record<string, number[][]> = JSON.parse(readFileSync(path.replace(/onnx$/, 'json'), 'utf8'));
  return ids.map((row, at) => ({
    inputs: { ids: { data: Int32Array.from(row), shape: [1, row.length] } },
    expected: { values: vectors[at], tolerance: 0.05 },
  }));
}

/** A map that never runs dry, and beside it one normal call at a time. */
async function besideMap(served: Service, cases: Case[]) {
  async function mapAll(stop: AbortSignal): Promise<void> {
    function* inputs() {
      for (let at = 0; !stop.aborted; at++) yield cases[at % cases.length].inputs;
    }
    let at = 0;
    for await (const answer of served.map(inputs())) check(cases[at++ % cases.length], answer);
  }
  const { runMs } = await sampled(served, { ...effort, samples: 1 }, mapAll);
  const waitsMs: number[] = [];
  async function callAll(stop: AbortSignal): Promise<void> {
    for (let at = 0; !stop.aborted; at++) {
      // So that calls arrive at every point of a run.
      await sleep(random() * runMs);
      const start = performance.now();
      check(cases[at % cases.length], await served.run(cases[at % cases.length].inputs));
      waitsMs.push(performance.now() - start);
    }
  }
  const timing = await sampled(served, { ...effort, samples: 5 }, (stop) => Promise.all([mapAll(stop), callAll(stop)]));
  return { timing, runMs, p99Ms: percentile(waitsMs, 0.99) };
}

async function encoder() {
  const cases = encoderCases();
  const timings: Timing[] = [];
  {
    using net = await model(path);
    for (const rows of [1, 128, 256, 512]) timings.push(await alone(net, cases, rows, effort));
  }
  const bare = await inPipeline(path, cases);
  await using served = await open();
  const here = { busy: await under(served, cases, CALLERS), lone: await inService(served, cases) };
  return { alone: timings, bare, here, map: await besideMap(served, cases) };
}

async function isolated() {
  const cases = encoderCases();
  await using child = await open({ isolate: true });
  return { busy: await under(child, cases, CALLERS), lone: await inService(child, cases) };
}

async function padded() {
  // Log-normal, with a mean of 97 tokens.
  const cases = Array.from({ length: 2000 }, (): Case => {
    const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
    const length = Math.round(Math.max(4, Math.min(512, Math.exp(4.2 + 0.9 * normal))));
    const ids = BigInt64Array.from({ length }, () => BigInt(Math.floor(1 + random() * 30_000)));
    return {
      inputs: { ids: { data: ids, shape: [1, length] }, mask: { data: ids.map(() => 1n), shape: [1, length] } },
    };
  });
  const us: number[] = new Array(effort.samples).fill(0);
  {
    using net = await model(path);
    for (const length of BUCKETS.toReversed()) {
      const own = cases.filter(({ inputs }) => BUCKETS.find((size) => size >= inputs.ids.data.length) === length);
      const brief = { ...effort, seconds: effort.seconds / 3 };
      const timing = await alone(net, own, Math.floor(BUCKET_TOKENS / length), brief, length);
      for (const [at, each] of timing.us.entries()) us[at] += (each * own.length) / cases.length;
    }
  }
  await using served = await open({ pad: { length: BUCKETS } });
  return { alone: { us, note: `${BUCKET_TOKENS} tokens a run` }, served: await under(served, cases, CALLERS) };
}

async function pictures() {
  const SIDE = 224;
  const cases = Array.from({ length: 8 }, (_, at): Case => {
    const pixel = (_: unknown, i: number): number =>
      3.4 * (random() - 0.5) + Math.sin(((i % SIDE) * (at + 1)) / 40 + i / 9000);
    return {
      inputs: { x: { data: Float32Array.from({ length: 3 * SIDE * SIDE }, pixel), shape: [1, 3, SIDE, SIDE] } },
    };
  });
  async function measure(isolate: boolean): Promise<Timing> {
    await using served = await open({ isolate });
    // A row that runs alone has no neighbour to be mixed up with.
    for (const each of cases) each.expected ??= expecting((await served.run(each.inputs)).y.data as Float32Array);
    return await under(served, cases, 400);
  }
  return { isolated: await measure(true), here: await measure(false) };
}

async function fault() {
  // A child gets none of the application's flags, so a script stands in for the runtime.
  process.env.FAULT_RUNTIME = process.execPath;
  process.env.FAULT_FLAG = `--${process.versions.bun ? 'preload' : 'import'}=${fileURLToPath(new URL('./fault.ts', import.meta.url))}`;
  process.execPath = `${path}.runtime.sh`;
  const startsFile = `${process.execPath}.starts`;
  writeFileSync(startsFile, '');
  writeFileSync(process.execPath, '#!/bin/sh\necho >> "$0.starts"\nexec "$FAULT_RUNTIME" "$FAULT_FLAG" "$@"\n', {
    mode: 0o755,
  });
  const cases = encoderCases();
  const start = performance.now();
  await using served = await open({ isolate: true });
  const startMs = performance.now() - start;

  const stop = new AbortController();
  let [answeredAt, gapMs, gapAt] = [performance.now(), 0, 0];
  const load = callers(served, cases, CALLERS, () => {
    const time = performance.now();
    if (time - answeredAt > gapMs) [gapMs, gapAt] = [time - answeredAt, answeredAt];
    answeredAt = time;
  })(stop.signal);
  const until = async (condition: () => boolean): Promise<void> => {
    for (const end = performance.now() + 10_000 + 2 * startMs; !condition(); await Promise.race([load, sleep(5)]))
      if (performance.now() > end)
        throw new Error(`The service is stuck: ${served.state}, ${JSON.stringify(served.stats())}`);
  };
  await until(() => served.stats().answered > CALLERS);
  const stopWatching = watchLoop();
  async function outage(signal: NodeJS.Signals) {
    const { pid, restarts } = served.stats();
    const timeOf = (condition: () => boolean): Promise<number> => until(condition).then(() => performance.now());
    writeFileSync(startsFile, '');
    gapMs = 0;
    process.kill(pid as number, signal);
    const noticedAt = await timeOf(() => served.stats().restarts > restarts);
    const [goneAt, readyAt] = await Promise.all([
      timeOf(() => !existsSync(`/proc/${pid}`)),
      timeOf(() => served.state === 'ready'),
    ]);
    const { answered } = served.stats();
    await until(() => served.stats().answered > answered + 2 * CALLERS);
    const [noticed, gone, ready] = [noticedAt, goneAt, readyAt].map((time) => Math.round(time - gapAt));
    const tries = readFileSync(startsFile).length;
    return {
      gapMs,
      note: `noticed at ${noticed} ms, old child gone at ${gone}, new one ready at ${ready} on try ${tries}`,
    };
  }
  // A plain kill shows how much of the gap is the driver's recovery from the fault.
  const [faulted, killed] = [await outage('SIGUSR2'), await outage('SIGKILL')];
  stop.abort();
  await load;
  return { startMs, faulted, killed, lost: served.stats().failed, delayMs: stopWatching() };
}

const parts = { encoder, isolated, padded, pictures, fault };
export type Parts = typeof parts;
console.log(JSON.stringify(await parts[part as keyof Parts]()));
