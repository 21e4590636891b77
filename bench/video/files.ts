// The videos of the benchmark, all made of one clip: 1080p H.264 at 9 Mbit/s, with a key frame every 2 s.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import {
  type EncodedPacket,
  EncodedPacketSink,
  EncodedVideoPacketSource,
  FilePathSource,
  FilePathTarget,
  Input,
  MP4,
  Mp4OutputFormat,
  Output,
} from 'mediabunny';

const RECIPE = `-v error -y -f lavfi -i testsrc2=1920x1080:r=30,noise=alls=12:allf=t -frames:v 600 -c:v libx264
  -preset veryfast -b:v 9M -maxrate 9M -bufsize 9M -g 60 -sc_threshold 0 -pix_fmt yuv420p -f mp4`;

export interface Clip {
  path: string;
  packets: EncodedPacket[];
  config: VideoDecoderConfig;
}

/** PINRING_BENCH_VIDEO names a ready one. Otherwise ffmpeg makes it, once. */
export async function readClip(): Promise<Clip> {
  const path = process.env.PINRING_BENCH_VIDEO ?? fileURLToPath(new URL('../../build/clip.mp4', import.meta.url));
  if (!process.env.PINRING_BENCH_VIDEO && !existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true });
    await promisify(execFile)('ffmpeg', [...RECIPE.split(/\s+/), `${path}.partial`]);
    renameSync(`${path}.partial`, path);
  }
  const input = new Input({ formats: [MP4], source: new FilePathSource(path) });
  const track = await input.getPrimaryVideoTrack();
  const config = await track?.getDecoderConfig();
  if (!track || !config?.codec.startsWith('avc1')) throw new Error(`${path} must be H.264 in MP4.`);
  const packets = [];
  for await (const packet of new EncodedPacketSink(track).packets()) packets.push(packet);
  input.dispose();
  return { path, packets, config };
}

/** Writes the clip this many times over, without encoding it again. */
export async function writeRepeated({ packets, config }: Clip, times: number, path: string): Promise<void> {
  const output = new Output({ format: new Mp4OutputFormat(), target: new FilePathTarget(path) });
  const source = new EncodedVideoPacketSource('avc');
  output.addVideoTrack(source);
  await output.start();
  const seconds = Math.max(...packets.map(({ timestamp, duration }) => timestamp + duration));
  for (let i = 0; i < times; i++) {
    for (const packet of packets) {
      await source.add(packet.clone({ timestamp: packet.timestamp + i * seconds }), { decoderConfig: config });
    }
  }
  await output.finalize();
}

/** For the bare loop: each packet with start codes in place of lengths, after four bytes that give its size. */
export function writeAnnexB({ packets, config }: Clip, path: string): void {
  const record = Buffer.from(config.description as Uint8Array);
  const spsEnd = 8 + record.readUInt16BE(6);
  const pps = record.subarray(spsEnd + 3, spsEnd + 3 + record.readUInt16BE(spsEnd + 1));
  const parts = packets.flatMap(({ data }, i) => {
    const bytes = Buffer.from(data);
    const units = i === 0 ? [record.subarray(8, spsEnd), pps] : [];
    for (let at = 0; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) {
      units.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at)));
    }
    const packet = Buffer.concat(units.flatMap((unit) => [Buffer.of(0, 0, 0, 1), unit]));
    return [new Uint8Array(Uint32Array.of(packet.length).buffer), packet];
  });
  writeFileSync(path, Buffer.concat(parts));
}
