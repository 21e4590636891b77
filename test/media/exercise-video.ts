// The part of videoFrames() in the sanitizers' workload: with ffmpeg, and with the stand-in for a GPU's library.
import { deepStrictEqual, equal } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { task, videoFrames } from 'pinring';
import { scratchFolder } from '../support/index.ts';
import { buildMock } from './videos.ts';

const OPTIONS = { width: 12, height: 8, type: Uint8Array, batch: 5 };
const FRAMES = 60;

async function readAll(files, leaveAfter = Infinity) {
  const [errors, counts] = [[], files.map(() => 0)];
  for await (const step of videoFrames(files, { ...OPTIONS, onError: ({ index }) => errors.push(index) })) {
    equal((await step.pixels.read()).length, step.count * 3 * 12 * 8);
    for (const file of step.files) counts[file]++;
    if (counts[0] >= leaveAfter) break;
  }
  return { errors, counts };
}

export async function exerciseVideo() {
  const scratch = scratchFolder();
  const [even, odd, damaged] = ['even.mp4', 'odd.webm', 'damaged.mp4'].map((name) => join(scratch.path, name));
  // Other programs do not run under a sanitizer's library.
  const preloaded = process.env.LD_PRELOAD ?? '';
  process.env.LD_PRELOAD = '';
  const make = (path, recipe) =>
    execFileSync('ffmpeg', [
      ...`-v error -f lavfi -i testsrc2=64x48 -frames:v ${FRAMES} -g 25 ${recipe}`.split(' '),
      path,
    ]);
  make(even, '-c:v libx264 -movflags faststart');
  make(odd, '-vf scale=63x47 -c:v libvpx-vp9 -cpu-used 8 -pix_fmt yuv420p10le');
  const bytes = readFileSync(even);
  writeFileSync(damaged, bytes.fill(0, bytes.length >> 1, (bytes.length >> 1) + 2000));

  for (const library of ['', await buildMock(scratch.path)]) {
    process.env.PINRING_TEST_NVCUVID = library;
    const left = task(() => readAll([even, odd, even, odd], 10));
    const [{ errors, counts }] = await Promise.all([readAll([even, damaged, odd]), left]);
    deepStrictEqual([errors, counts[0], counts[2]], [[1], FRAMES, FRAMES]);
  }
  Object.assign(process.env, { LD_PRELOAD: preloaded, PINRING_TEST_NVCUVID: '' });
  scratch.remove();
}
