// A decoder for the CPU device: an ffmpeg process for each segment, whose frames go through the same kernel as a GPU's.
import { spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { addon } from '../../../device/addon/load.ts';
import type { FrameResizer } from '../../../device/addon/media.ts';
import { createArray } from '../../../device/array.ts';
import { currentStream } from '../../../device/scope.ts';
import { Stream } from '../../../device/stream.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import type { Codec } from '../codecs.ts';
import { damaged } from './failures.ts';
import { appearanceOf, type Format } from './format.ts';
import type { Decoder, Schedule, Segment } from './segment.ts';

// VP9 and AV1 have no start codes, so they travel in IVF, which puts a length before each packet.
const IVF_NAMES: Partial<Record<Codec, string>> = { vp9: 'VP90', av1: 'AV01' };
const PIXEL_FORMATS = ['420', '444'].flatMap((it) => [`yuv${it}p`, `yuvj${it}p`, `yuv${it}p10le`, `yuv${it}p12le`]);

function argumentsFor({ codec, bits }: Format): string[] {
  // ffmpeg cuts each row of chroma short if its samples are wide and its width is odd, as in these codecs it may be.
  const filter =
    IVF_NAMES[codec] && bits > 8
      ? `scale=in_range=tv:out_range=tv,format=yuv444p${bits}le`
      : `format=${PIXEL_FORMATS.join('|')}`;
  const container = IVF_NAMES[codec] ? 'ivf' : codec === 'avc' ? 'h264' : 'hevc';
  return [
    // It must stop at damage, which it notices for sure only with one thread.
    '-nostdin -v error -xerror -threads 1',
    // H.264's decoder marks a damaged frame. With this, it would also refuse to start at a recovery point.
    `-err_detect ${codec === 'avc' ? '0' : 'explode'}`,
    // It must neither drop nor repeat a frame, as it does while it guesses the order of display, or to keep a rate.
    '-strict strict -r 25',
    `-noautorotate -probesize 32 -f ${container} -i pipe:0`,
    `-vf ${filter} -strict unofficial -flush_packets 1 -f yuv4mpegpipe pipe:1`,
  ].flatMap((part) => part.split(' '));
}

function ivfHeader(name: string): Buffer {
  const header = Buffer.alloc(32);
  header.write(`DKIF\0\0\x20\0${name}`, 'latin1');
  header.writeUInt32LE(25, 16);
  header.writeUInt32LE(1, 20);
  return header;
}

async function feed(schedule: Schedule, segment: Segment, input: Writable): Promise<void> {
  const write = (bytes: Uint8Array) => new Promise((resolve) => input.write(bytes, resolve));
  const ivfName = IVF_NAMES[segment.format.codec];
  if (ivfName) await write(ivfHeader(ivfName));
  const hasWork = () => segment.packets.length > 0 || segment.isComplete || segment.isDecoded;
  for (let count = 0; (await schedule.until(segment, hasWork)) && segment.packets.length > 0; count++) {
    const { bytes } = schedule.takePacket(segment);
    if (ivfName) await write(new Uint8Array(Uint32Array.of(bytes.length, count, 0).buffer));
    if (await write(bytes)) return;
  }
  input.end();
}

/** Reads YUV4MPEG2: a line that gives the format, and then each frame after a line of its own. */
async function* framesOf(output: Readable) {
  const MARK = 'FRAME\n'.length;
  let pending = Buffer.alloc(0);
  let shape: { width: number; height: number; bits: number; isSubsampled: boolean } | undefined;
  let filled = 0;
  for await (let chunk of output as AsyncIterable<Buffer>) {
    if (!shape) {
      pending = Buffer.concat([pending, chunk]);
      const end = pending.indexOf('\n');
      if (end < 0) continue;
      const found = / W(\d+) H(\d+) .*\bC(420|444)(?:p(\d+))?/.exec(pending.toString('latin1', 0, end));
      if (!found) throw damaged('ffmpeg gave its frames in an unknown format.');
      const [width, height, chroma, bits] = [found[1], found[2], found[3], found[4] ?? 8].map(Number);
      shape = { width, height, bits, isSubsampled: chroma === 420 };
      const chromaArea = shape.isSubsampled ? Math.ceil(width / 2) * Math.ceil(height / 2) : width * height;
      chunk = pending.subarray(end + 1);
      pending = Buffer.alloc(MARK + (width * height + 2 * chromaArea) * Math.ceil(bits / 8));
    }
    while (chunk.length > 0) {
      const copied = chunk.copy(pending, filled);
      chunk = chunk.subarray(copied);
      filled = (filled + copied) % pending.length;
      if (filled === 0) yield { ...shape, samples: pending.subarray(MARK) };
    }
  }
}

export function ffmpegDecoder(schedule: Schedule, resizer: FrameResizer): Decoder {
  const stream = new Stream();

  async function resizeAll(segment: Segment, output: Readable): Promise<void> {
    for await (const { samples, bits, ...shape } of framesOf(output)) {
      const frame = segment.unshown[0];
      if (!frame) throw damaged('ffmpeg found more frames than packets.');
      if (frame.copies > 0) {
        if (!(await schedule.until(segment, () => schedule.hasRoomFor(segment, frame)))) return;
        const slot = await schedule.takeSlot();
        frame.slot = slot;
        await stream.run(async () => {
          using onDevice = createArray(Uint8Array, samples.length, samples);
          const appearance = appearanceOf(segment.format, bits, 0);
          const planes = { ...shape, sampleBytes: Math.ceil(bits / 8), samples: onDevice, appearance, slot };
          addon().resizeVideoFrame(currentStream().handle, resizer, planes);
          await stream.synchronize();
        });
      }
      segment.markShown();
      schedule.notify();
    }
  }

  return async (segment) => {
    const child = spawn('ffmpeg', argumentsFor(segment.format));
    let log = '';
    const ended = new Promise<Error | number | string | null>((resolve) => {
      child.on('error', resolve).on('close', (status, signal) => resolve(status ?? signal));
    });
    if (child.pid === undefined) {
      const remedy = 'Install it, as with `apt install ffmpeg`.';
      const reason = messageOf(await ended);
      throw new PinringError('DEVICE_UNAVAILABLE', `The CPU device decodes video with ffmpeg (${reason}). ${remedy}`);
    }
    child.stderr.on('data', (text) => (log ||= String(text)));
    child.stdin.on('error', () => {}); // its exit status tells why it stopped reading
    void schedule.until(segment, () => segment.isDecoded).then(() => child.kill('SIGKILL'));
    void feed(schedule, segment, child.stdin);

    await resizeAll(segment, child.stdout);
    const status = await ended;
    if (status === 0 && segment.unshown.length === 0) return;
    const reason =
      log.split('\n')[0].replace(/^\[.*\] /, '') || `${segment.unshown.length} frames lost, status ${status}`;
    throw damaged(`ffmpeg could not decode it (${reason}).`);
  };
}
