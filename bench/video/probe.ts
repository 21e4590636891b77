// probe.ts CLIP_FRAMES PART LONG [MODEL]: videoFrames() with its defaults. Each time is of a whole call, with its start.
import { array, type DeviceArray, float16, model, type PixelType, synchronize, videoFrames } from 'pinring';
import { runUntilFused } from '../models/fused.ts';
import { watchLoop } from '../probes/timing.ts';

export type Run = Record<'frames' | 'seconds' | 'firstMs' | 'cores' | 'delayMs', number>;
export type Figures = Record<'seven' | 'long', Run> & { intoModel?: Run; isFused?: boolean };

const [clipFrames, [part, long, modelPath]] = [Number(process.argv[2]), process.argv.slice(3)];
const [SIDE, BATCH] = [224, 32];
const LENGTH = 3 * SIDE * SIDE;
const picture = { width: SIDE, height: SIDE, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

/** The files repeat one clip, so some rows of each repeat's first frame must be equal, and unlike its second frame's. */
async function checkRepeats(reads: Promise<ArrayBufferView>[][]): Promise<void> {
  for (const [i, samples] of reads.entries()) {
    const found = (await Promise.all(samples)).map(({ buffer }) => Buffer.from(buffer).toString('latin1'));
    if (new Set(found).size !== 1) throw new Error(`Frame ${i} of the clip differs among its repeats.`);
  }
  const [first, second] = await Promise.all(reads.map(async ([read]) => Buffer.from((await read).buffer)));
  if (first.equals(second)) throw new Error("The clip's first two frames are the same.");
}

async function run(paths: string[], type: PixelType, use?: (pixels: DeviceArray) => void): Promise<Run> {
  const [start, cpuBefore, stopWatching] = [performance.now(), process.cpuUsage(), watchLoop()];
  const reads: Promise<ArrayBufferView>[][] = [[], []];
  let [frames, firstMs, lastFile, lastTime] = [0, 0, 0, -1];
  for await (const { pixels, times, files } of videoFrames(paths, { ...picture, type })) {
    firstMs ||= performance.now() - start;
    use?.(pixels);
    for (const [i, time] of times.entries()) {
      if (files[i] === lastFile ? time <= lastTime : time !== 0) throw new Error(`Frame ${frames} is out of order.`);
      [lastFile, lastTime] = [files[i], time];
      reads[frames++ % clipFrames]?.push(pixels.subarray(i * LENGTH, i * LENGTH + 64 * SIDE).read());
    }
  }
  await synchronize();
  const [seconds, { user, system }] = [(performance.now() - start) / 1000, process.cpuUsage(cpuBefore)];
  const delayMs = stopWatching();
  await checkRepeats(reads);
  return { frames, seconds, firstMs, cores: (user + system) / 1e6 / seconds, delayMs };
}

async function intoModel() {
  using net = await model(modelPath);
  using x = array(float16, BATCH * LENGTH);
  using y = array(float16, BATCH * 1000);
  await runUntilFused(net, () => net({ x }, { y }));
  return { intoModel: await run([long], float16, (pixels) => net({ x: pixels }, { y })), isFused: !!net.stats().fused };
}

// This starts the device and compiles the kernel, as the bare loop does before its clock starts.
for await (const _ of videoFrames(part, { ...picture, to: 0.01 }));
const seven = await run(Array(7).fill(part), Float32Array);
const figures: Figures = { seven, long: await run([long], Float32Array), ...(modelPath && (await intoModel())) };
console.log(JSON.stringify(figures));
