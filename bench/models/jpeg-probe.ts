// jpeg-probe.ts MODEL FOLDER SECONDS SAMPLES: the job of examples/classify, beside its model and its decoder alone.
// jpeg-probe.ts MODEL FOLDER: only the ms from the start of the process to that job's first result.
import { readFileSync } from 'node:fs';
import {
  array,
  cast,
  type DeviceArray,
  float16,
  type ImageFiles,
  imageDecoder,
  model,
  pipeline,
  type Result,
  synchronize,
} from 'pinring';
import sharp from 'sharp';
import { watchLoop } from '../probes/timing.ts';
import { runUntilFused } from './fused.ts';
import { BATCH, BATCHES, pathsIn } from './jpeg-files.ts';

/** Microseconds for each file, and the event loop's p99 delay. */
export type Figures = Record<'model' | 'decoder' | 'pipeline', number[]> & {
  delayMs: number;
  hardware: boolean;
  /** Null if the model was never fused. */
  fusedAfterSeconds: number | null;
};

type Job = typeof import('../../examples/classify/classify.job.ts');

const [modelPath, folder] = process.argv.slice(2);
const [seconds, samples] = process.argv.slice(4).map(Number);
const paths = pathsIn(folder);
const pathsOf = (batch: number): string[] => paths.slice((batch % BATCHES) * BATCH).slice(0, BATCH);
const [SIDE, CLASSES] = [224, 1000];
const scaling = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

async function sample(queue: () => void, count: number): Promise<number> {
  const start = performance.now();
  for (let i = 0; i < count; i++) queue();
  await synchronize();
  return ((performance.now() - start) * 1000) / (count * BATCH);
}

const batchesFor = (us: number): number => Math.ceil((seconds * 1e6) / (us * BATCH));

async function time(queue: () => void): Promise<number[]> {
  await sample(queue, 3);
  const count = batchesFor(await sample(queue, 3));
  const times = [];
  for (let i = 0; i < samples; i++) times.push(await sample(queue, count));
  return times;
}

function onDevice(batch: number): ImageFiles {
  const contents = pathsOf(batch).map((path) => readFileSync(path));
  const offsets = new Int32Array(BATCH + 1);
  for (const [i, { length }] of contents.entries()) offsets[i + 1] = offsets[i] + length;
  return { length: BATCH, values: array(Buffer.concat(contents)), offsets: array(offsets) };
}

/** Every 16th image must be within two levels of what sharp makes of its file. */
async function checkPixels(pixels: DeviceArray, batch: number): Promise<void> {
  const area = SIDE * SIDE;
  for (let image = 0; image < BATCH; image += 16) {
    const path = pathsOf(batch)[image];
    const rgb = await sharp(path).resize(SIDE, SIDE, { kernel: 'linear', fastShrinkOnLoad: false }).raw().toBuffer();
    const found = await cast(pixels.subarray(image * 3 * area, (image + 1) * 3 * area), Float32Array).read();
    const levels = found.reduce((sum, value, i) => {
      const c = Math.floor(i / area);
      return sum + Math.abs(255 * (value * scaling.std[c] + scaling.mean[c]) - rgb[3 * (i % area) + c]);
    }, 0);
    if (!(levels / found.length <= 2)) throw new Error(`${path} is ${levels / found.length} levels from sharp's.`);
  }
}

/** The two stages one at a time, and each batch's logits. Those come from the model before it is fused. */
async function apart() {
  using net = await model(modelPath);
  using decode = await imageDecoder({ width: SIDE, height: SIDE, type: float16, ...scaling });
  using y = array(float16, BATCH * CLASSES);
  const logits = [];
  for (let batch = 0; batch < BATCHES; batch++) {
    const { pixels } = decode(onDevice(batch));
    net({ x: pixels }, { y });
    await checkPixels(pixels, batch);
    logits.push(await cast(y, Float32Array).read());
  }
  const files = onDevice(0);
  const decoder = await time(() => decode(files));
  const x = decode(files).pixels;
  const run = () => net({ x }, { y });
  const fusedAfterSeconds = await runUntilFused(net, run);
  return { model: await time(run), decoder, hardware: decode.hardware, logits, fusedAfterSeconds };
}

// Random weights magnify rounding, so the scores need only be far nearer to their own file's than to the next one's.
function check(logits: Float32Array, { ok, labels, scores }: Result<Job>['output']): void {
  let [own, next] = [0, 0];
  for (let i = 0; i < BATCH * 5; i++) {
    const at = Math.floor(i / 5) * CLASSES + labels[i];
    own += Math.abs(scores[i] - logits[at]);
    next += Math.abs(scores[i] - logits[(at + CLASSES) % logits.length]);
  }
  if (ok.includes(0) || !(own < next / 4)) throw new Error(`The scores are wrong: off by ${own}, against ${next}.`);
}

const open = () =>
  pipeline<Job>(new URL('../../examples/classify/classify.job.ts', import.meta.url), {
    params: { model: modelPath, batch: BATCH, bytes: 32 << 20, size: SIDE, ...scaling },
    slots: 8,
  });

// One run, timed between results, so that each sample starts and ends with the pipeline equally full.
async function throughPipeline(logits: Float32Array[], warmUp: number, count: number) {
  await using pipe = await open();
  const tasks = Array.from({ length: warmUp + samples * count + 1 }, (_, i) => pathsOf(i));
  const marks: number[] = [];
  let stopWatching = (): number => NaN;
  for await (const { index, output } of pipe.run(tasks)) {
    if (index === warmUp) stopWatching = watchLoop();
    if (index >= warmUp && (index - warmUp) % count === 0) marks.push(performance.now());
    check(logits[index % BATCHES], output);
  }
  const times = marks.slice(1).map((mark, i) => ((mark - marks[i]) * 1000) / (count * BATCH));
  return { pipeline: times, delayMs: stopWatching() };
}

if (samples) {
  const { logits, ...alone } = await apart();
  // The job loads the model again, so it is given at least as long to fuse it.
  const warmUp = 32 + Math.ceil(((alone.fusedAfterSeconds || 0) * 1e6) / (alone.model[0] * BATCH));
  const through = await throughPipeline(logits, warmUp, batchesFor(alone.model[0]));
  console.log(JSON.stringify({ ...alone, ...through } satisfies Figures));
} else {
  await using pipe = await open();
  await pipe.submit(pathsOf(0));
  console.log(performance.now());
}
