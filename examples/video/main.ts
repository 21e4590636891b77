// Filters a video at a frame rate, and says whether it held that rate.
import { existsSync, writeFileSync } from 'node:fs';
import { pace, pipeline } from 'pinring';
import { fail, isSameFile, progress } from '../support/cli.ts';
import { meanRate, openInput, openOutput } from './files.ts';
import { readOptions } from './options.ts';
import { check, testFrame } from './reference.ts';

const options = readOptions();
const { inputPath, outputPath, size, fps, deadlineMs, trace } = options;

if (options.make) {
  if (existsSync(inputPath)) fail(`${inputPath} exists. --make writes a new file.`, 2);
  const made = size ?? { width: 1920, height: 1080 };
  const file = openOutput(inputPath, made, 30);
  try {
    for (let index = 0; index < options.make; index++) writeFileSync(file.descriptor, testFrame(index, made));
  } finally {
    await file.close();
  }
  process.exit(0);
}

const input = openInput(inputPath, size);
const { descriptor, width, height } = input;
const count = options.frames ?? input.count ?? Infinity;
if (outputPath && isSameFile(inputPath, outputPath)) fail('The input is also the output. Write to another file.', 2);
const output =
  outputPath === undefined ? undefined : openOutput(outputPath, input, meanRate(inputPath, input.fps) || fps || 30);

// At a camera's rate the frames do not overlap, so the cores go to making each one quick.
const oneByOne = input.count && fps && fps <= 120 && !options.producers;
const pipe = await pipeline<typeof import('./video.job.ts')>(new URL('./video.job.ts', import.meta.url), {
  params: { descriptor, width, height, parts: oneByOne ? 8 : undefined, sink: output?.descriptor },
  finishers: 1,
  producers: input.count && !oneByOne ? options.producers : 1,
  release: oneByOne ? 'poll' : 'auto',
  slots: options.slots ?? Math.max(12, Math.min(128, Math.ceil((fps ?? 0) / 10))),
  zeroOutput: false,
  trace,
});

const latenciesMs: number[] = [];
const seen = new Map<number, number>();
const bar = progress(count < Infinity ? count : undefined);
let [frames, startMs, endMs] = [count, 0, 0];
// A tick is asked for only while a slot is free, so a full pipeline makes the camera wait, or drop.
const ticks = pace(fps ?? Infinity, { count, whenBusy: options.drop ? 'drop' : 'wait' });
try {
  for await (const { task, meta: end, value } of pipe.run(ticks)) {
    if (end) {
      frames = end.frames;
      await input.ended();
      break;
    }
    startMs ||= task.dueMs;
    endMs = performance.now();
    latenciesMs.push(endMs - task.dueMs);
    if (options.check) seen.set(task.index, value);
    bar.update(task.index + 1, `frame ${task.index + 1}`);
  }
} finally {
  bar.end();
  input.stop();
  await output?.close(); // what came before any damage stays playable
}
await pipe.close();
const done = latenciesMs.length;
if (done === 0) fail(`${inputPath} has no frames.`);

let checks: Awaited<ReturnType<typeof check>> | undefined;
if (options.check) {
  const again = openInput(inputPath, size);
  checks = await check(again, seen, options.check).finally(again.stop);
}

latenciesMs.sort((a, b) => a - b);
const [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1].map((share) => latenciesMs[Math.ceil(share * done) - 1]);
const seconds = Math.max((endMs - startMs) / 1000, frames / (fps ?? Infinity));
const missed = fps ? latenciesMs.filter((ms) => ms > deadlineMs).length : 0;
const dropped = frames - done;
const held = dropped === 0 && missed <= done / 100;
const [device] = pipe.devices;
if (options.json) {
  const rate = { frames: done, seconds, fps: done / seconds, targetFps: fps, dropped, deadlineMs, missed, held };
  const latencyMs = { p50, p90, p99, max };
  console.log(JSON.stringify({ device, width, height, ...rate, latencyMs, ...checks, stats: pipe.stats() }));
} else {
  const fixed = (value: number): string => value.toFixed(2);
  console.log(`${done} frames of ${width}x${height} in ${fixed(seconds)} s on ${device}: ${fixed(done / seconds)} fps`);
  console.log(`Latency in ms: p50 ${fixed(p50)}, p90 ${fixed(p90)}, p99 ${fixed(p99)}, max ${fixed(max)}`);
  if (checks) {
    console.log(`Plain JavaScript, one thread: ${fixed(checks.referenceFps)} fps; ${checks.checked} frames match it`);
  }
  const verdict = `${held ? 'held' : 'MISSED'}: ${dropped} dropped, ${missed} later than ${deadlineMs} ms`;
  if (fps) console.log(`Target of ${fps} fps ${verdict}`);
}
process.exitCode = held ? 0 : 3;
