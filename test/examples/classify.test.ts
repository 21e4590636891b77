import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canDecode, sharp } from '../media/pictures.ts';
import { canRunModels, linear, onnx } from '../models/support.ts';
import { runScript, scratchFolder } from '../support/index.ts';

const COLOURS = {
  red: [1, 0, 0],
  yellow: [1, 1, 0],
  green: [0, 1, 0],
  cyan: [0, 1, 1],
  blue: [0, 0, 1],
  pink: [1, 0, 1],
};
const FILES = { 'a.jpg': 'blue', 'b.JPEG': 'yellow', 'd.jpg': 'pink', 'more/e.jpg': 'red', 'more/f.jpg': 'green' };

const folder = scratchFolder();
const at = (name) => join(folder.path, name);
const classify = (model, ...flags) => runScript('examples/classify/main.ts', [at(model), at('pictures'), ...flags]);
afterAll(folder.remove);

/** A model that scores each colour by its likeness to the picture's mean. */
function colourModel(shape, axes) {
  const weights = [0, 1, 2].flatMap((c) => Object.values(COLOURS).map((colour) => 2 * colour[c] - 1));
  return onnx({
    inputs: { image: ['float', shape] },
    outputs: { scores: ['float', [shape[0], 6]] },
    weights: { w: [Float32Array.from(weights), [3, 6]] },
    nodes: [
      ['ReduceMean', ['image'], ['mean'], { axes, keepdims: 0 }],
      ['MatMul', ['mean', 'w'], ['scores']],
    ],
  });
}

describe.skipIf(!canDecode || !canRunModels)('classify', () => {
  beforeAll(async () => {
    mkdirSync(at('pictures/more'), { recursive: true });
    for (const [name, colour] of Object.entries(FILES)) {
      const [r, g, b] = COLOURS[colour].map((each) => 255 * each);
      const create = { width: 50, height: 37, channels: 3, background: { r, g, b } };
      await sharp({ create })
        .jpeg()
        .toFile(at(`pictures/${name}`));
    }
    writeFileSync(at('pictures/c.jpg'), 'not a picture');
    writeFileSync(at('pictures/large.jpg'), Buffer.alloc(5000));
    symlinkSync('nowhere', at('pictures/lost.jpg'));
    writeFileSync(at('labels.txt'), `\ufeff${Object.keys(COLOURS).join('\r\n')}\r\n`);
  });

  test.each([
    ['batches of planes', ['batch', 3, 'height', 'width'], [2, 3]],
    ['one picture of pixels', [1, 8, 12, 3], [1, 2]],
  ])(
    'a model that takes %s gets each file its labels',
    async (_, shape, axes) => {
      writeFileSync(at('colours.onnx'), colourModel(shape, axes));
      const ran = await classify('colours.onnx', '--labels', at('labels.txt'), '--batch', 3, '--bytes', '4K');
      expect(ran.status, ran.stderr).toBe(0);
      const rows = ran.stdout
        .trim()
        .split('\n')
        .map((line) => line.split('\t'));
      expect(rows.map((row) => [row[0], row[1].split(' ')[0], row.length])).toEqual(
        Object.entries(FILES).map(([name, colour]) => [at(`pictures/${name}`), colour, 6]),
      );
      expect(ran.stderr).toMatch(
        /c.jpg: .* not a whole JPEG.*\n.*large.jpg: it is larger.*\n.*lost.jpg: it cannot be read/,
      );
      expect(ran.stderr).toContain('3 skipped');
    },
    60_000,
  );

  test('odd names are classified, and what is no file is passed over', async () => {
    writeFileSync(at('colours.onnx'), colourModel(['batch', 3, 8, 8], [2, 3]));
    const run = () => runScript('examples/classify/main.ts', [at('colours.onnx'), at('odd')]);
    mkdirSync(at('odd/folder.jpg'), { recursive: true });
    execFileSync('mkfifo', [at('odd/pipe.jpg')]);
    symlinkSync('.', at('odd/loop'));
    expect(await run()).toMatchObject({ status: 1, stderr: expect.stringContaining('There is no .jpg') });

    symlinkSync('self.jpg', at('odd/self.jpg'));
    symlinkSync('../pictures/a.jpg', at('odd/link.jpg'));
    const notUtf8 = Buffer.concat([Buffer.from(at('odd/z')), Buffer.from('\xff.jpg', 'latin1')]);
    for (const path of [at('odd/two\nlines.jpg'), at('odd/é b.Jpg'), notUtf8]) copyFileSync(at('pictures/a.jpg'), path);
    const { stdout, stderr } = await run();
    expect(stdout.match(/^[^\t\n]+/gm), stderr).toEqual([
      at('odd/link.jpg'),
      JSON.stringify(at('odd/two\nlines.jpg')),
      at('odd/z\ufffd.jpg'),
      at('odd/é b.Jpg'),
    ]);
    expect(stderr).toContain('1 skipped');
  }, 60_000);

  test('a model that takes no pictures is refused', async () => {
    writeFileSync(at('linear.onnx'), linear(1, 1, [1]));
    const ran = await classify('linear.onnx');
    expect(ran.stderr).toMatch(/A classifier takes .* This has x \[batch,1\]/);
    expect(ran.status).toBe(1);
  }, 60_000);
});
