import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ffprobe } from '../../examples/support/ffmpeg.ts';
import { openInput } from '../../examples/video/files.ts';
import { blur, check, fingerprint, paint, testFrame } from '../../examples/video/reference.ts';
import { runScript, scratchFolder } from '../support/index.ts';

const hasFfmpeg = ['ffmpeg', 'ffprobe'].every((program) => spawnSync(program, ['-version']).status === 0);
const folder = scratchFolder();
afterAll(folder.remove);
const at = (name) => join(folder.path, name);
const video = (...args) => runScript('examples/video/main.ts', args);

// Odd sides, and a frame that is larger than a pipe.
const size = { width: 161, height: 103 };
const SIZE = ['--size', '161x103'];
const RAW = ['-f', 'rawvideo', '-pix_fmt', 'rgba'];
const COUNT = 20;
const ffmpeg = (...args) => execFileSync('ffmpeg', ['-v', 'error', ...args], { maxBuffer: 64 << 20 });

function expected(count) {
  const blurred = Array.from({ length: count }, (_, i) => blur(testFrame(i % COUNT, size), size));
  return blurred.map((frame, i) => paint(frame, blurred[Math.max(0, i - 1)], size));
}
const bytesOf = (frames) => Buffer.concat(frames.map(({ buffer }) => new Uint8Array(buffer)));

async function report(status, ...args) {
  const run = await video('--json', ...args);
  expect(run.status, run.stderr).toBe(status);
  return JSON.parse(run.stdout);
}

beforeAll(async () => {
  expect((await video('--make', COUNT, ...SIZE, at('in.rgba'))).status).toBe(0);
}, 60_000);

describe('the video example, on raw frames', () => {
  test('filters a looped file in order, at a pace, and writes its trace', async () => {
    const paced = ['--fps', 200, '--seconds', 0.25, '--deadline', 50_000, '--producers', 3];
    const figures = await report(0, ...SIZE, ...paced, '--trace', at('t.json'), at('in.rgba'), at('out.rgba'));
    expect(figures).toMatchObject({ frames: 50, checked: 50, dropped: 0, missed: 0, held: true });
    expect(readFileSync(at('out.rgba')).equals(bytesOf(expected(50)))).toBe(true);
    expect(readFileSync(at('t.json'), 'utf8')).toMatch(/copy in.*kernel/s);
  });

  test('counts drops, and exits with 3, at a rate that nothing can hold', async () => {
    const figures = await report(3, ...SIZE, '--fps', 1e7, '--frames', 1e5, '--drop', '--slots', 2, at('in.rgba'));
    expect(figures.dropped).toBeGreaterThan(0);
    expect(figures.frames + figures.dropped).toBe(1e5);
  });

  test('waits for a writer that stalls for longer than leaseTimeoutMs, and counts missed deadlines', async () => {
    execFileSync('mkfifo', [at('slow.rgba')]);
    const running = report(3, ...SIZE, '--fps', 100, '--slots', 1, at('in.rgba'), at('slow.rgba'));
    const pipe = await open(at('slow.rgba'));
    const { buffer: first } = await pipe.read(Buffer.alloc(1));
    await new Promise((resolve) => setTimeout(resolve, 4300));
    const rest = await pipe.readFile().finally(() => pipe.close());
    expect(Buffer.concat([first, rest]).equals(bytesOf(expected(COUNT)))).toBe(true);
    expect(await running).toMatchObject({ frames: COUNT, dropped: 0, held: false });
  });

  test('has a check that notices a wrong frame', async () => {
    const seen = new Map(expected(45).map((frame, i) => [i, fingerprint(frame)]));
    const source = openInput(at('in.rgba'), size);
    expect((await check(source, seen, 24)).checked).toBe(45);
    seen.set(43, seen.get(42));
    expect(await check(source, seen, 24).catch(String)).toMatch(/frame 43 differs/);
  });

  test.each([
    [[], /Add --size/],
    [['--size', '160x103'], /truncated, or --size is wrong/],
    [['--size', 'big'], /such as 1920x1080/],
    [[...SIZE, '--drop'], /needs --fps/],
    [[...SIZE, at('in.rgba')], /also the output/],
    [['--make', 1], /exists/],
  ])('refuses bad arguments (%#)', async (args, message) => {
    const { status, stderr } = await video(...args, at('in.rgba'));
    expect(status).not.toBe(0);
    expect(stderr).toMatch(message);
  });
});

describe.skipIf(!hasFfmpeg)('the video example, through ffmpeg (needs ffmpeg)', () => {
  const clip = at('a: clip.mkv');
  beforeAll(() => void ffmpeg(...RAW, '-s', '161x103', '-i', at('in.rgba'), '-c:v', 'ffv1', clip), 60_000);

  test('decodes, filters and encodes every frame in order', async () => {
    expect(await report(0, clip, at('out.apng'))).toMatchObject({ ...size, frames: COUNT, checked: COUNT });
    expect(ffmpeg('-i', at('out.apng'), ...RAW, '-').equals(bytesOf(expected(COUNT)))).toBe(true);
  });

  const streamOf = (path) => ffprobe(path, 'V:0', 'stream=sample_aspect_ratio,avg_frame_rate').streams[0];

  test('takes a variable frame rate, and keeps the duration and the shape of the pixels', async () => {
    // At 25 frames a second, frame 5 comes 30 ms early, and a pause before frame 10 doubles the length.
    const times = 'settb=1/1000,setpts=40*N-30*eq(N\\,5)+760*gte(N\\,10),setsar=64/45';
    const exact = ['-fps_mode', 'passthrough', '-enc_time_base', '1/1000'];
    ffmpeg('-i', clip, '-vf', times, ...exact, '-c:v', 'ffv1', at('uneven.mkv'));
    expect(await report(0, at('uneven.mkv'), at('even.mp4'))).toMatchObject({ frames: COUNT, checked: COUNT });
    expect(streamOf(at('even.mp4'))).toMatchObject({ sample_aspect_ratio: '64:45', avg_frame_rate: '25/2' });
  });

  test('turns the shape of the pixels with a video that is turned', async () => {
    ffmpeg('-i', clip, '-vf', 'setsar=4/3', '-frames:v', 3, at('wide.mp4'));
    const turn = spawnSync('ffmpeg', ['-h', 'full'], { maxBuffer: Infinity }).stdout.includes('-display_rotation');
    const [before, after] = turn ? [['-display_rotation', 90], []] : [[], ['-metadata:s:v', 'rotate=90']];
    ffmpeg(...before, '-i', at('wide.mp4'), '-c', 'copy', ...after, at('turned.mp4'));
    expect(await report(0, at('turned.mp4'), at('upright.mp4'))).toMatchObject({ width: 103, height: 161 });
    expect(streamOf(at('upright.mp4'))).toMatchObject({ sample_aspect_ratio: '3:4', avg_frame_rate: '25/1' });
  });

  test('passes over the frames that it drops', async () => {
    const figures = await report(3, '--fps', 1e6, '--drop', '--slots', 2, clip);
    expect([figures.frames + figures.dropped, figures.checked]).toEqual([COUNT, figures.frames]);
  });

  test('stops early when asked to', async () => {
    expect(await report(0, '--frames', 3, '--size', '320x200', clip)).toMatchObject({ frames: 3, width: 320 });
  });

  test.each([
    ['truncated', (bytes) => bytes.subarray(0, bytes.length >> 1), /ffmpeg: .*File ended prematurely/],
    ['corrupt', (bytes) => bytes.fill(7, 0, 200), /ffprobe: .*Invalid data/s],
  ])('ends a %s video with ffmpeg’s message', async (_, damage, message) => {
    writeFileSync(at('damaged.mkv'), damage(readFileSync(clip)));
    const { status, stderr } = await video(at('damaged.mkv'));
    expect(stderr).toMatch(message);
    expect(status).toBe(1);
  });

  test('ends with the encoder’s message', async () => {
    const { status, stderr } = await video(clip, at('out.nonsense'));
    expect(stderr).toMatch(/ffmpeg: .*out.nonsense/s);
    expect(status).toBe(1);
  });
});
