import { readFileSync } from 'node:fs';
import { batches, pipeline } from 'pinring';
import { commandLine, fail, integer, progress } from '../support/cli.ts';
import { findJpegs, shown, toOpen } from './files.ts';

const { values, positionals } = commandLine(
  `
Usage: npm run example -- classify MODEL FOLDER [OPTIONS]

Runs an ONNX image classifier on every JPEG file under FOLDER. Each line of the output is a path and its five best
labels, each with the model's score, separated by tabs. A path with a tab or a line break is quoted as in JSON. A file
that cannot be decoded is reported and skipped. Links to folders are not followed.

  --labels FILE   the classes' names, one a line (default: their numbers)
  --batch N       files in a batch (default 256)
  --bytes N       the most bytes in a batch, and so in a file (default 32M)
  --size N        the side of the model's input, if the model leaves it open (default 224)
  --mean R,G,B    subtracted from colours of 0 to 1 (default: ImageNet's)
  --std R,G,B     what they are then divided by (default: ImageNet's)`,
  {
    labels: { type: 'string' },
    batch: { type: 'string', default: '256' },
    bytes: { type: 'string', default: '32M' },
    size: { type: 'string', default: '224' },
    mean: { type: 'string', default: '0.485,0.456,0.406' },
    std: { type: 'string', default: '0.229,0.224,0.225' },
  },
);
if (positionals.length !== 2) fail('Name a model and a folder. Try --help.', 2);
const [model, folder] = positionals;
const [batch, bytes, size] = (['batch', 'bytes', 'size'] as const).map((flag) => integer(flag, values[flag]));
const [mean, std] = (['mean', 'std'] as const).map((flag) => {
  const numbers = values[flag].split(',').map(Number.parseFloat);
  if (numbers.length === 3 && numbers.every(Number.isFinite)) return numbers;
  return fail(`--${flag} takes three numbers with commas between, not '${values[flag]}'.`, 2);
});
const names = values.labels ? new TextDecoder().decode(readFileSync(values.labels)).split(/\r?\n/) : [];

const sizes = findJpegs(folder);
const paths = [...sizes.keys()].sort();
if (paths.length === 0) fail(`There is no .jpg or .jpeg file under ${folder}.`);
const sizeOf = (path: string): number => sizes.get(path) ?? 0;

await using pipe = await pipeline<typeof import('./classify.job.ts')>(new URL('./classify.job.ts', import.meta.url), {
  params: { model, batch: Math.min(batch, paths.length), bytes, size, mean, std },
  slots: 8,
});

let [done, skipped] = [0, 0];
const groups: string[][] = [];
for await (const group of batches(paths, { maxItems: batch, size: bytes, sizeOf })) groups.push(group);
const bar = progress(paths.length);
const start = performance.now();
for await (const { index, output } of pipe.run(groups.map((group) => group.map(toOpen)))) {
  const task = groups[index];
  const k = output.labels.length / task.length;
  let lines = '';
  if (process.stdout.isTTY || output.ok.includes(0)) bar.end();
  for (const [i, path] of task.entries()) {
    if (output.ok[i]) {
      const labels = output.labels.subarray(i * k, (i + 1) * k);
      const best = Array.from(labels, (label, j) => `${names[label] || label} ${output.scores[i * k + j].toFixed(3)}`);
      lines += `${shown(path)}\t${best.join('\t')}\n`;
    } else {
      const why = sizeOf(path) > bytes ? 'it is larger than --bytes' : 'it cannot be read, or is not a whole JPEG file';
      console.error(`Skipped ${shown(path)}: ${why}.`);
      skipped++;
    }
  }
  await new Promise((written) => process.stdout.write(lines, written));
  done += task.length;
  bar.update(done, `${done} files`);
}
bar.end();
if (done === skipped) fail('No file could be decoded.');
const perSecond = ((done * 1000) / (performance.now() - start)).toFixed(0);
console.error(`${done - skipped} classified on ${pipe.devices[0]}, ${skipped} skipped; ${perSecond} files a second.`);
