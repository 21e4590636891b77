import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { canDecode, sharp } from '../media/pictures.ts';
import { hasFfmpeg } from '../media/videos.ts';
import { canRunModels, onnx } from '../models/support.ts';
import { runScript, scratchFolder } from '../support/index.ts';

const folder = scratchFolder();
const at = (name) => join(folder.path, name);
afterAll(folder.remove);

// It finds one object for each colour, whose score is that colour's mean. The box is the top right quarter.
const DETECTOR = onnx({
  inputs: { pixels: ['float', ['batch', 3, 16, 16]] },
  outputs: { scores: ['float', ['batch', 3]], labels: ['int32', ['batch', 3]], boxes: ['float', ['batch', 3, 4]] },
  weights: {
    zero: [Float32Array.of(0)],
    last: [BigInt64Array.of(2n)],
    colours: [Float32Array.of(0, 1, 2)],
    box: [Float32Array.of(8, 0, 16, 8)],
  },
  nodes: [
    ['ReduceMean', ['pixels'], ['scores'], { axes: [2, 3], keepdims: 0 }],
    ['Mul', ['scores', 'zero'], ['zeros']],
    ['Add', ['zeros', 'colours'], ['numbers']],
    ['Cast', ['numbers'], ['labels'], { to: 6 }],
    ['Unsqueeze', ['zeros', 'last'], ['column']],
    ['Add', ['column', 'box'], ['boxes']],
  ],
});

test.skipIf(!canDecode || !canRunModels || !hasFfmpeg)(
  "it prints boxes in the original's pixels, draws them, and goes on after a bad file",
  async () => {
    writeFileSync(at('model.onnx'), DETECTOR);
    writeFileSync(at('model.txt'), '\uFEFFred\r\ngreen\r\nblue\r\n');
    const blue = sharp({ create: { width: 60, height: 40, channels: 3, background: 'blue' } });
    await blue.withMetadata({ orientation: 6 }).toFile(at('photo.jpg'));
    const colours = 'color=red:256x160:d=1[a];color=cyan:256x160:d=1[b];[a][b]concat';
    execFileSync('ffmpeg', ['-v', 'error', '-filter_complex', colours, '-pix_fmt', 'yuv420p', at('video.mp4')]);

    const args = [...['model.onnx', 'photo.jpg', 'gone.mp4', 'video.mp4'].map(at), '--draw', at('drawn.png')];
    const { status, stdout, stderr } = await runScript('examples/detect/main.ts', args);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/gone\.mp4 cannot be read/)]);
    const lines = stdout.trim().split('\n');
    expect(lines.map((line) => line.split('\t').toSpliced(3, 1).join(' ')).sort()).toEqual([
      `${at('photo.jpg')}  blue 20 0 20 30`,
      `${at('video.mp4')} 0.000 red 128 0 128 80`,
      `${at('video.mp4')} 1.000 blue 128 0 128 80`,
      `${at('video.mp4')} 1.000 green 128 0 128 80`,
    ]);
    const { data, info } = await sharp(at('drawn.png')).raw().toBuffer({ resolveWithObject: true });
    const isCyan = (x, y) => data[(y * info.width + x) * info.channels + 2] > 200;
    expect([info.width, isCyan(200, 60), isCyan(200, 80), isCyan(60, 80)]).toEqual([256, true, false, true]);
  },
);
