// videoFrames() against ffmpeg. On the CPU device each test runs twice: with ffmpeg, and with the code for a GPU's engines
// on a stand-in for the driver's library.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { float16, internals, Stream, task, videoFrames } from 'pinring';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { lacks } from '../support/gpu.ts';
import { failureOf, onGpu, runScript, scratchFolder } from '../support/index.ts';
import { buildMock, canMock, hasFfmpeg, makeVideos, referenceOf, SIZE } from './videos.ts';

const scratch = scratchFolder();
afterAll(scratch.remove);
const folder = process.env.PINRING_TEST_VIDEOS ?? scratch.path;
const isMissing = await lacks(() => hasFfmpeg || (onGpu && process.env.PINRING_TEST_VIDEOS));
const [mock] = await Promise.all([
  !isMissing && !onGpu && canMock && buildMock(scratch.path),
  !isMissing && !process.env.PINRING_TEST_VIDEOS && makeVideos(folder),
]);

const pathOf = (name) => join(folder, name);
const BYTES = { ...SIZE, type: Uint8Array, layout: 'nhwc', fit: 'fill' };
const LENGTH = 3 * SIZE.width * SIZE.height;
// In levels of 255, as the manual states it. A wrong matrix or range is off by more than 6.
const TOLERANCE = 3.5;
const enginesNow = () => internals.videoEnginesOf(internals.findDevice(Stream.current.device));

async function collect(files, options = {}, frames = []) {
  for await (const step of videoFrames(files, { ...BYTES, ...options })) {
    const [pixels, geometry] = await Promise.all([step.pixels.read(), step.geometry.read()]);
    expect([pixels.length, step.times.length]).toEqual([step.count * LENGTH, step.count]);
    for (const [i, time] of step.times.entries()) {
      const part = (all, length) => all.subarray(i * length, (i + 1) * length);
      frames.push({ time, file: step.files[i], pixels: part(pixels, LENGTH), geometry: [...part(geometry, 6)] });
    }
  }
  return frames;
}

const distance = (a, b) => a.reduce((sum, value, i) => sum + Math.abs(value - b[i]), 0) / a.length;

function expectSame(frames, expected) {
  const differences = frames.flatMap(({ time, pixels }, i) => {
    const off = expected[i] && distance(pixels, expected[i].pixels);
    const isSame = off <= TOLERANCE && Math.abs(time - expected[i].time) < 1e-4;
    return isSame ? [] : `frame ${i} at ${time}, expected at ${expected[i]?.time}, is off by ${off}`;
  });
  expect({ count: frames.length, differences: differences.slice(0, 4) }).toEqual({
    count: expected.length,
    differences: [],
  });
}

/** A changed copy of a video. */
function spoil(name, change) {
  const path = join(scratch.path, `spoiled-${name}`);
  writeFileSync(path, change(readFileSync(pathOf(name))));
  return path;
}

/** Where a packet lies in an MP4 file that holds only video. */
function packetIn(bytes, index) {
  const sizeOf = (i) => bytes.readUInt32BE(bytes.indexOf('stsz') + 16 + 4 * i);
  let start = bytes.indexOf('mdat') + 4;
  for (let i = 0; i < index; i++) start += sizeOf(i);
  return { start, end: start + sizeOf(index) };
}

const ways = onGpu ? ['the GPU'] : ['ffmpeg', 'a stand-in for the GPU'];
for (const way of ways) {
  const isMock = way.includes('stand-in');
  describe.skipIf(isMissing || (isMock && !mock))(`with ${way}`, () => {
    beforeAll(() => {
      if (isMock) process.env.PINRING_TEST_NVCUVID = mock;
    });
    afterAll(() => {
      delete process.env.PINRING_TEST_NVCUVID;
    });

    const SIZES = [
      ['b-frames.mp4', 256, 160],
      ['b-frames.mkv', 256, 160],
      ['fragments.mp4', 256, 160],
      ['open-groups.mp4', 256, 160],
      ['one-key.mkv', 256, 160],
      ['all-keys.mov', 256, 160],
      ['variable-rate.mp4', 256, 160],
      ['cut.mp4', 256, 160],
      ['cut-open-groups.mp4', 256, 160],
      ['trimmed.mp4', 256, 160],
      ['wide-pixels.mp4', 384, 160],
      ['cropped.mp4', 250, 150],
      ['turned-90.mp4', 160, 384],
      ['turned-180.mp4', 250, 150],
      ['turned-270.mp4', 150, 250],
      ['mirrored.mp4', 150, 250],
      ['bt601-full.mp4', 256, 160],
      ['bt709.mp4', 256, 160],
      ['bt709-full.mp4', 320, 192],
      ['hevc-open-groups.mp4', 256, 160],
      ['hevc-10-bit.mkv', 256, 160],
      ['hevc-444.mp4', 256, 160],
      ['vp9-hidden-frames.webm', 256, 160],
      ['vp9-odd-size.webm', 255, 161],
      ['vp9-odd-10-bit.mp4', 255, 161],
    ];
    // One call for all, which is quicker, and makes each decoder serve several kinds.
    let decoded;
    const failures = new Map();
    const noteFailure = (error) => failures.set(error.task, error.message);

    test.each(SIZES)('%s gives every frame once, as ffmpeg does', async (name, width, height) => {
      decoded ??= collect(
        SIZES.map(([each]) => pathOf(each)),
        { onError: noteFailure },
      );
      const frames = (await decoded).filter(({ file }) => SIZES[file][0] === name);
      expect(failures.get(pathOf(name))).toBeUndefined();
      expectSame(frames, referenceOf(pathOf(name)));
      expect(frames.at(-1).geometry).toEqual(
        [width, height, SIZE.width / width, SIZE.height / height, 0, 0].map(Math.fround),
      );
    });

    test('the size and the colours may change midway', async () => {
      const frames = await collect(pathOf('size-change.mkv'));
      // ffmpeg keeps the first part's colours for all, so its pixels come from the parts.
      const parts = ['bt601-full.mp4', 'bt709-full.mp4', 'bt709.mp4'].flatMap((name) => referenceOf(pathOf(name)));
      expectSame(
        frames,
        referenceOf(pathOf('size-change.mkv')).map(({ time }, i) => ({ ...parts[i], time })),
      );
      expect(frames.map(({ geometry }) => geometry[0])).toEqual([256, 320, 256].flatMap((it) => Array(6).fill(it)));
    });

    test('AV1 is decoded where the device has it, and else refused by name', async () => {
      const engines = await enginesNow();
      if (!engines || engines.AV1) return expectSame(await collect(pathOf('av1.mp4')), referenceOf(pathOf('av1.mp4')));
      const error = await failureOf(collect(pathOf('av1.mp4')));
      expect([error.code, error.message]).toEqual(['UNSUPPORTED', expect.stringMatching(/It is AV1\. .* only H\.264/)]);
    });

    test.each([
      ['b-frames.mp4', { from: 2.5, to: 4 }],
      ['b-frames.mkv', { from: 6.2 }],
      ['open-groups.mp4', { from: 1.75, to: 3 }],
      ['hevc-open-groups.mp4', { from: 1.75 }],
      ['cut.mp4', { from: 0.5, to: 0.6 }],
      ['b-frames.mp4', { from: 99 }],
      ['b-frames.mp4', { fps: 0.4 }],
      ['b-frames.mkv', { fps: 3, from: 1, to: 4 }],
      ['open-groups.mp4', { fps: 7 }],
      ['hevc-open-groups.mp4', { fps: 1.7 }],
      ['vp9-hidden-frames.webm', { fps: 2, from: 1.11 }],
      ['variable-rate.mp4', { fps: 45, from: 0.25, to: 2, batch: 5 }],
    ])('%s with %o gives the frames that show then', async (name, options) => {
      const { from = 0, to = Infinity, fps } = options;
      const all = referenceOf(pathOf(name));
      const moments = [];
      for (let i = 0; fps && from + i / fps < Math.min(to, all.at(-1).time + 0.03); i++) moments.push(from + i / fps);
      const expected = fps
        ? moments.map((moment) => all.findLast(({ time }) => time <= moment + 5e-4))
        : all.filter(({ time }) => time >= from - 1e-5 && time < to - 1e-5);
      expectSame(await collect(pathOf(name), options), expected);
    });

    test('groups that are not needed are not decoded', async () => {
      const path = spoil('b-frames.mp4', (it) => it.fill(0, packetIn(it, 35).start, packetIn(it, 85).end));
      const all = referenceOf(pathOf('b-frames.mp4'));
      expectSame(await collect(path, { fps: 1 / 3.5 }), [all[0], all[105], all[210]]);
      expectSame(await collect(path, { from: 7 }), all.slice(210));
    });

    test('files follow each other, and share steps', async () => {
      const names = ['bt709.mp4', 'hevc-10-bit.mkv', 'variable-rate.mp4', 'vp9-odd-size.webm', 'bt709.mp4'];
      const references = names.map((name) => referenceOf(pathOf(name)));
      const frames = await collect(
        names.map((name) => pathToFileURL(pathOf(name))),
        { batch: 7 },
      );
      expectSame(frames, references.flat());
      expect(frames.map(({ file }) => file)).toEqual(references.flatMap((each, i) => each.map(() => i)));
    });

    test.each([
      ['is cut short', 'b-frames.mp4', (it) => it.subarray(0, packetIn(it, 131).start + 9)],
      ['is cut short', 'b-frames.mkv', (it) => it.subarray(0, it.length * 0.55)],
      ['has a hole', 'b-frames.mp4', (it) => it.fill(0, packetIn(it, 131).start, packetIn(it, 133).end)],
      ['has a hole', 'b-frames.mkv', (it) => it.fill(0, Math.floor(it.length * 0.55), Math.floor(it.length * 0.57))],
      // A real engine conceals this damage, and reports nothing.
      ...(onGpu
        ? []
        : [
            [
              'has a damaged frame',
              'b-frames.mp4',
              (it) => it.fill(0, packetIn(it, 129).start + 40, packetIn(it, 129).end),
            ],
          ]),
    ])('a file that %s (%s) gives the frames before that, and then an error', async (_, name, change) => {
      const [path, frames] = [spoil(name, change), []];
      const error = await failureOf(collect(path, {}, frames));
      expectSame(frames, referenceOf(pathOf(name)).slice(0, frames.length));
      expect(frames.length > 120 && frames.length < 135, `${frames.length} frames`).toBe(true);
      expect(error).toMatchObject({ code: 'VIDEO_FAILED', task: path, index: 0 });
      expect(error.message).toContain(`${path} cannot be read from ${Number((frames.length / 30).toFixed(3))} s on.`);
    });

    test('with onError, each bad file is told in its turn, and the others go on', async () => {
      const cases = [
        [join(scratch.path, 'missing.mp4'), 'VIDEO_FAILED', /ENOENT/],
        [scratch.path, 'UNSUPPORTED', /not a regular file/],
        [pathOf('parts.txt'), 'UNSUPPORTED', /not MP4, MOV, MKV or WebM/],
        [spoil('bt709.mp4', (it) => it.subarray(0, 2000)), 'VIDEO_FAILED', /incomplete/],
        [pathOf('hdr.mp4'), 'UNSUPPORTED', /It is HDR/],
        [pathOf('mpeg4.mp4'), 'UNSUPPORTED', /Its codec is 'mp4v'/],
      ];
      const [good, frames, errors] = [pathOf('cropped.mp4'), [], []];
      const onError = ({ index, code, message }) => errors.push([index, frames.length, code, message]);
      await collect([...cases.flatMap(([path]) => [good, path]), good], { onError }, frames);
      expect(errors).toEqual(
        cases.map(([, code, text], i) => [2 * i + 1, 6 * i + 6, code, expect.stringMatching(text)]),
      );
      expectSame(frames, Array(7).fill(referenceOf(good)).flat());
    });

    test('it takes the options of pictures', async () => {
      const options = {
        width: 96,
        height: 96,
        fit: 'contain',
        background: [255, 0, 51],
        channels: 'bgr',
        type: float16,
      };
      await using steps = videoFrames(pathOf('turned-90.mp4'), { ...options, mean: 0.5, std: 0.5, batch: 2 });
      const { pixels, geometry } = (await steps.next()).value;
      expect([...(await geometry.read())].slice(6)).toEqual([160, 384, 0.25, 0.25, 28, 0]);
      const bits = await pixels.read();
      expect([0, 1, 2].map((c) => bits[c * 96 * 96])).toEqual([0x3c00, 0xbc00, 0xb8cd]); // 1, -1 and -0.6
    });

    test("a step's arrays last until the next step", async () => {
      const steps = [];
      for await (const step of videoFrames(pathOf('bt709.mp4'), { ...BYTES, batch: 4 })) {
        if (steps.length > 0) expect((await failureOf(steps[0].pixels.read())).code).toBe('DISPOSED');
        steps.push(step);
      }
      expect(steps.map(({ count }) => count)).toEqual([4, 2]);
      expect((await failureOf(steps[1].geometry.read())).code).toBe('DISPOSED');
    });

    test('work that is queued on a step sees that step, in any task', async () => {
      const run = async () => {
        const reads = [];
        for await (const { pixels } of videoFrames(pathOf('one-key.mkv'), { ...BYTES, batch: 1 }))
          reads.push(pixels.read());
        return Promise.all(reads);
      };
      const expected = referenceOf(pathOf('one-key.mkv'));
      for (const found of await Promise.all([task(run), task(run)])) {
        expectSame(
          found.map((pixels, i) => ({ pixels, time: expected[i].time })),
          expected,
        );
      }
    });

    test('frames too large to wait in numbers still come in order', async () => {
      const [path, times] = [pathOf('hevc-open-groups.mp4'), []];
      const options = { width: onGpu ? 8192 : 2400, height: 2400, batch: 1, fit: 'contain', from: 0.3, to: 0.7 };
      for await (const step of videoFrames(path, options)) times.push(Math.round(step.times[0] * 30));
      expect(times).toEqual(Array.from({ length: 12 }, (_, i) => 9 + i));
    });

    test('a signal ends the loop with its reason', async () => {
      const controller = new AbortController();
      const steps = videoFrames(Array(50).fill(pathOf('b-frames.mp4')), { ...BYTES, signal: controller.signal });
      await steps.next();
      const pending = steps.next();
      controller.abort('enough');
      expect(await failureOf(pending)).toBe('enough');
      expect(await steps.next()).toEqual({ done: true, value: undefined });
    });

    const child = async (mode, env = {}) => {
      const ran = await runScript(new URL('./video.child.ts', import.meta.url), [mode, pathOf('one-key.mkv')], {
        env: { PINRING_DEVICE: Stream.current.device, ...env },
      });
      expect({ status: ran.status, stderr: ran.stderr }).toEqual({ status: 0, stderr: '' });
      return ran.stdout.trim();
    };

    test.each(['drop', 'exit', 'terminate'])('the process ends after a %s in the middle', async (mode) => {
      expect(await child(mode)).toBe('read');
    });

    test('a slow reader holds bounded memory, and leaving the loop frees it', async () => {
      const { held, limit, left } = JSON.parse(await child('slow', { PINRING_INSPECT: '1' }));
      expect(held > limit / 2 && held < limit * 1.3, `${held} bytes, for a limit of ${limit}`).toBe(true);
      expect(left).toBe(0);
    });

    if (isMock) {
      test('while a stream is parked, a new loop is refused, and a running one can be left', async () => {
        expect(await child('park')).toBe('read');
      });

      test('decoders serve many files, skip what is not wanted, and close with the loop', async () => {
        const log = join(scratch.path, 'log.txt');
        const count = (word) =>
          readFileSync(log, 'utf8')
            .split('\n')
            .filter((line) => line === word).length;
        await child('reuse', { PINRING_TEST_NVCUVID_LOG: log });
        expect(count('close')).toBe(count('open'));
        expect(count('open')).toBeLessThanOrEqual(4);
        expect(count('packet')).toBe(20);
      });
    }
  });
}

test.skipIf(isMissing || onGpu)('without ffmpeg, the CPU device says what to install', async () => {
  for (const tool of ['c++', 'g++', 'as', 'ld']) symlinkSync(`/usr/bin/${tool}`, join(scratch.path, tool));
  const script = new URL('./video.child.ts', import.meta.url);
  const { stderr } = await runScript(script, ['drop', pathOf('bt709.mp4')], { env: { PATH: scratch.path } });
  expect(stderr).toMatch(/decodes video with ffmpeg .*apt install ffmpeg/);
});

test.each([
  [7, {}, TypeError, /takes a path or a file URL/],
  [[new URL('https://example.com/a.mp4')], {}, TypeError, /takes a path or a file URL/],
  ['a.mp4', { batch: 0 }, RangeError, /batch must be/],
  ['a.mp4', { fps: 0 }, RangeError, /fps must be above 0/],
  ['a.mp4', { from: Number.NaN }, RangeError, /from must be/],
  ['a.mp4', { from: 2, to: 1 }, RangeError, /to must be no earlier/],
  ['a.mp4', { to: '1' }, TypeError, /to must be a number/],
  ['a.mp4', { onError: true }, TypeError, /onError must be/],
  ['a.mp4', { hardware: true }, TypeError, /has no option 'hardware'/],
])('videoFrames(%o, %o) is refused at once', async (files, options, Type, text) => {
  const error = await failureOf(() => void videoFrames(files, { ...SIZE, ...options }));
  expect([error.constructor, error.message]).toEqual([Type, expect.stringMatching(text)]);
});
