import { existsSync, readFileSync } from 'node:fs';
import { array, type DeviceArray, decodeReasons, type ImageDecoder, imageDecoder, model, videoFrames } from 'pinring';
import sharp, { type Sharp } from 'sharp';
import { commandLine, fail, integer, isSameFile } from '../support/cli.ts';
import { readPicture } from '../support/pictures.ts';
import { draw, type Found } from './draw.ts';

const { values, positionals } = commandLine(
  `
Usage: npm run example -- detect MODEL FILE... [OPTIONS]

Finds objects in photos and videos. It prints a line for each, with tabs between: the file, the time in seconds (for a
video), the label, the score, and the box's left, top, width and height in the upright original's pixels.
\`python3 examples/detect/export.py detr.onnx\` makes a MODEL, with its labels beside it in detr.txt.

  --fps N          how many frames to look at in each second of a video (default 1)
  --least SCORE    leave out the objects that score less, from 0 to 1 (default 0.9)
  --batch N        frames in each run of the model (default 4)
  --draw OUT.jpg   draw the boxes into the photo or frame that has the most`,
  {
    fps: { type: 'string', default: '1' },
    least: { type: 'string', default: '0.9' },
    batch: { type: 'string', default: '4' },
    draw: { type: 'string' },
  },
);
const [modelPath, ...paths] = positionals;
if (paths.length === 0) fail('Name a model, and some photos or videos. Try --help.', 2);
const [fps, least] = [values.fps, values.least].map(Number);
const batch = integer('batch', values.batch, 1, 256);
if (!(fps > 0)) fail(`--fps takes a number above 0, not '${values.fps}'.`, 2);
if (!(least >= 0 && least <= 1)) fail(`--least takes a number from 0 to 1, not '${values.least}'.`, 2);
if (positionals.some((path) => isSameFile(path, values.draw ?? ''))) fail('--draw would replace an input.', 2);

const net = await model(modelPath);
const [, , height, width] = net.inputs.find(({ name }) => name === 'pixels')?.shape ?? [];
const hasOutputs = ['scores', 'labels', 'boxes'].every((name) => net.outputs.some((it) => it.name === name));
if (typeof width !== 'number' || typeof height !== 'number' || !hasOutputs) {
  fail(
    'A detector takes pixels [batch,3,h,w], and gives scores, labels and boxes. examples/detect/export.py makes one.',
  );
}
const labelsPath = modelPath.replace(/(\.\w+)?$/, '.txt');
const names = existsSync(labelsPath) ? new TextDecoder().decode(readFileSync(labelsPath)).split(/\r?\n/) : [];
// Stretched, since DETR's boxes come out too large in a padded picture.
const picture = { width, height, fit: 'fill' } as const;
const isVideo = (path: string): boolean => /\.(mp4|m4v|mov|mkv|webm)$/i.test(path);

/** The objects in each image of a batch. */
async function detect(pixels: DeviceArray, geometry: DeviceArray<Float32ArrayConstructor>): Promise<Found[][]> {
  const outputs = await net.run({ pixels });
  const read = async (name: string) => {
    using data = outputs[name].data;
    return (await data.read()) as Float32Array;
  };
  const [scores, labels, boxes, placed] = await Promise.all([
    read('scores'),
    read('labels'),
    read('boxes'),
    geometry.read(),
  ]);
  const [images, each] = outputs.scores.shape;
  return Array.from({ length: images }, (_, image) => {
    const [fullWidth, fullHeight, scaleX, scaleY, left, top] = placed.subarray(6 * image);
    const toX = (x: number) => Math.round(Math.min(Math.max((x - left) / scaleX, 0), fullWidth));
    const toY = (y: number) => Math.round(Math.min(Math.max((y - top) / scaleY, 0), fullHeight));
    const kept = Array.from({ length: each }, (_, i) => image * each + i).filter((i) => scores[i] >= least);
    return kept.map((i) => {
      const [x0, y0, x1, y1] = boxes.subarray(4 * i, 4 * i + 4);
      const box = { left: toX(x0), top: toY(y0), width: toX(x1) - toX(x0), height: toY(y1) - toY(y0) };
      return { label: names[labels[i]] || String(labels[i]), score: scores[i], ...box };
    });
  });
}

let busiest: { objects: Found[]; open(): Sharp | Promise<Sharp> } | undefined;

function report(path: string, time: number | undefined, objects: Found[], open: () => Sharp | Promise<Sharp>): void {
  for (const { label, score, left, top, width, height } of objects.sort((a, b) => b.score - a.score)) {
    console.log([path, time?.toFixed(3), label, score.toFixed(3), left, top, width, height].join('\t'));
  }
  if (!busiest || objects.length > busiest.objects.length) busiest = { objects, open };
}

function complain(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

let decode: ImageDecoder | undefined;

async function detectInPhoto(path: string): Promise<void> {
  const file = await readPicture(path).catch((error: Error) => complain(`${path}: ${error.message}`));
  if (!file) return;
  decode ??= await imageDecoder(picture);
  using bytes = array(file);
  using offsets = array(Int32Array.of(0, file.length));
  const { pixels, reasons, geometry } = decode({ length: 1, values: bytes, offsets });
  const [reason] = await reasons.read();
  if (reason !== 0) return complain(`${path} is ${decodeReasons[reason]}.`);
  report(path, undefined, (await detect(pixels, geometry))[0], () => sharp(path, { autoOrient: true }));
}

/** One frame at its full size. */
async function frameAt(path: string, from: number, [width, height]: Float32Array): Promise<Sharp> {
  const options = { width, height, from, batch: 1, type: Uint8Array, layout: 'nhwc' } as const;
  for await (const { pixels } of videoFrames(path, options)) {
    return sharp(await pixels.read(), { raw: { width, height, channels: 3 } });
  }
  throw new Error(`${path} no longer has a frame at ${from} s.`);
}

async function detectInVideo(path: string): Promise<void> {
  const steps = videoFrames(path, { ...picture, fps, batch, onError: ({ message }) => complain(message) });
  for await (const { pixels, geometry, times } of steps) {
    const [found, sizes] = await Promise.all([detect(pixels, geometry), geometry.read()]);
    for (const [i, time] of times.entries())
      report(path, time, found[i], () => frameAt(path, time, sizes.subarray(6 * i)));
  }
}

for (const path of paths) await (isVideo(path) ? detectInVideo : detectInPhoto)(path);
if (values.draw && busiest) await draw(await busiest.open(), busiest.objects, values.draw);
