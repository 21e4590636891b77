// jpeg-probe.ts MODEL FOLDER SECONDS SAMPLES [fuse]: the job of examples/classify, beside its model and its decoder alone.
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
import { BATCH, BATCHES, pathsIn } from './jpeg-files.ts';

/** Microseconds for each file, and the event loop's p99 delay. */
export type Figures = Record<'model' | 'decoder' | 'pipeline', number[]> & { delayMs: number; hardware: boolean };

type Job = typeof import('../../examples/classify/classify.job.ts');

const [modelPath, folder] = process.argv.slice(2);
const [seconds, samples] = process.argv.slice(4).map(Number);
const fuse = process.argv[6] === 'fuse';
const paths = pathsIn(folder);
const pathsOf = (batch: number): string[] => paths.slice((batch % BATCHES) * BATCH).slice(0, BATCH);
const [SIDE, CLASSES, WARM_UP] = [224, 1000, 8];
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

/** The two stages one at a time, and each batch's logits. Those come from a model with no options. */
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
  using timed = await model(modelPath, { cuda: { fuse_conv_bias: fuse } });
  return { model: await time(() => timed({ x }, { y })), decoder, hardware: decode.hardware, logits };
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

// One run, timed between results, so that each sample starts and ends with the pipeline equally full.
async function throughPipeline(logits: Float32Array[], count: number): Promise<{ times: number[]; delayMs: number }> {
  await using pipe = await pipeline<Job>(new URL('../../examples/classify/classify.job.ts', import.meta.url), {
    params: { model: modelPath, batch: BATCH, bytes: 32 << 20, size: SIDE, fuse, ...scaling },
    slots: 8,
  });
  const tasks = Array.from({ length: WARM_UP + samples * count + 1 }, (_, i) => pathsOf(i));
  const marks: number[] = [];
  let stopWatching = (): number => NaN;
  for await (const { index, output } of pipe.run(tasks)) {
    if (index === WARM_UP) stopWatching = watchLoop();
    if (index >= WARM_UP && (index - WARM_UP) % count === 0) marks.push(performance.now());
    check(logits[index % BATCHES], output);
  }
  const times = marks.slice(1).map((mark, i) => ((mark - marks[i]) * 1000) / (count * BATCH));
  return { times, delayMs: stopWatching() };
}

const { logits, ...alone } = await apart();
const { times, delayMs } = await throughPipeline(logits, batchesFor(alone.model[0]));
console.log(JSON.stringify({ ...alone, pipeline: times, delayMs } satisfies Figures));
