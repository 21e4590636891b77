// Reads a file's video track, with mediabunny.
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import {
  CustomSource,
  type EncodedPacket,
  EncodedPacketSink,
  Input,
  type InputVideoTrack,
  Logging,
  LogLevel,
  MATROSKA,
  MP4,
  QTFF,
  WEBM,
} from 'mediabunny';
import { show } from '../../../check.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import { CODECS, type Codec } from '../codecs.ts';
import { damaged, unsupported } from './failures.ts';
import type { TrackHints } from './format.ts';
import { matroskaStructure, mp4Structure, type Structure } from './structure.ts';
import { MAX_REORDERED, type Packet } from './timeline.ts';

Logging.level = LogLevel.Silent;

export interface Track {
  codec: Codec;
  /** The codec's own record, such as avcC. */
  description: Uint8Array | undefined;
  hints: TrackHints;
  /** The smallest step of its times. */
  tick: number;
  /** The time at which a player stops. */
  end: number;
  /**
   * In the order of decoding, from the last key frame at or before a time. Times count from the first frame that a player
   * shows. With `isLazy`, a packet's bytes are read only if they are asked for.
   */
  packets(from: number, isLazy: boolean): AsyncGenerator<Packet>;
}

// By a quarter turn clockwise, and then the same with a mirroring after it.
const EXIF_ORIENTATIONS = [1, 6, 3, 8, 2, 5, 4, 7];

async function hintsOf(track: InputVideoTrack): Promise<TrackHints> {
  const { matrix, fullRange } = await track.getColorSpace();
  const { num, den } = await track.getPixelAspectRatio();
  return {
    matrix: matrix ?? undefined,
    isFullRange: fullRange === true,
    isHdr: await track.hasHighDynamicRange(),
    pixelAspect: num / den,
    orientation: EXIF_ORIENTATIONS[(await track.getRotation()) / 90 + ((await track.getFlip()) ? 4 : 0)],
  };
}

// Frames before the first key frame cannot be decoded, and those before 0 were cut off.
async function firstShownTime(sink: EncodedPacketSink, first: EncodedPacket): Promise<number> {
  const times = [];
  let packet: EncodedPacket | null = first;
  while (packet && times.length <= MAX_REORDERED) {
    if (packet.timestamp >= Math.max(first.timestamp, 0)) times.push(packet.timestamp);
    packet = await sink.getNextPacket(packet, { metadataOnly: true });
  }
  return Math.min(...times);
}

async function trackOf(input: Input, fd: number, size: number): Promise<Track> {
  if (!(await input.canRead())) throw unsupported('It is not MP4, MOV, MKV or WebM.');
  const track = await input.getPrimaryVideoTrack();
  if (!track) throw damaged('It has no video track.');
  const codec = (await track.getCodec()) as Codec;
  if (!Object.hasOwn(CODECS, codec)) {
    const name = codec ?? (await track.getInternalCodecId());
    throw unsupported(`Its codec is ${show(name)}. Encode it again as H.264, HEVC, VP9 or AV1.`);
  }
  const ticks = await track.getTimeResolution();
  const isMp4 = [MP4, QTFF].includes((await input.getFormat()) as typeof MP4);
  const structure: Structure = isMp4 ? mp4Structure(fd, size, track.id) : matroskaStructure(fd, size, ticks);
  const sink = new EncodedPacketSink(track);
  const first = await sink.getFirstKeyPacket();
  const origin = first ? await firstShownTime(sink, first) : Infinity;
  if (!first || origin === Infinity) {
    structure.checkUpTo(Infinity);
    throw damaged('It has no frame to show.');
  }

  async function* packets(from: number, isLazy: boolean): AsyncGenerator<Packet> {
    const found = from > 0 ? await sink.getKeyPacket(origin + from, { verifyKeyPackets: true }) : null;
    const start = found ?? (first as EncodedPacket);
    let previous: EncodedPacket | undefined;
    for (
      let next: EncodedPacket | null = start;
      next;
      next = await sink.getNextPacket(next, { metadataOnly: isLazy })
    ) {
      const [packet, before] = [next, previous];
      previous = packet;
      structure.checkUpTo(packet.timestamp);
      // In an open group, the frames that are shown before the key frame refer to the group before.
      if (packet.timestamp < start.timestamp) continue;
      yield {
        time: Math.round((packet.timestamp - origin) * ticks) / ticks,
        duration: packet.duration,
        isKey: packet.type === 'key',
        byteLength: packet.byteLength,
        load: async () =>
          (packet.isMetadataOnly && before ? await sink.getNextPacket(before) : packet)?.data ?? new Uint8Array(),
      };
    }
    structure.checkUpTo(Infinity);
  }

  const description = (await track.getDecoderConfig())?.description as Uint8Array | undefined;
  return { codec, description, hints: await hintsOf(track), tick: 1 / ticks, end: structure.end - origin, packets };
}

/** The file is open while `use` runs. */
export async function withTrack(path: string, use: (track: Track) => Promise<void>): Promise<void> {
  // Without the second flag, opening a named pipe would wait for a writer.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  let input: Input | undefined;
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile()) throw unsupported('It is not a regular file.');
    const read = (start: number, end: number): Uint8Array => {
      const bytes = Buffer.allocUnsafeSlow(end - start);
      if (readSync(fd, bytes, 0, bytes.length, start) < bytes.length) throw damaged('It has become shorter.');
      return bytes;
    };
    const source = new CustomSource({ getSize: () => stats.size, read, maxCacheSize: 1 << 20 });
    input = new Input({ formats: [MP4, QTFF, MATROSKA, WEBM], source });
    await use(await trackOf(input, fd, stats.size));
  } catch (error) {
    throw error instanceof PinringError ? error : damaged(`It is damaged (${messageOf(error)}).`);
  } finally {
    input?.dispose();
    closeSync(fd);
  }
}
