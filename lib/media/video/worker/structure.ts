// What mediabunny passes over in silence: a file that is cut short or broken, and where an MP4's edit ends.
import { readSync } from 'node:fs';
import { damaged, unsupported } from './failures.ts';

export interface Structure {
  /** The time at which a player stops. */
  end: number;
  /** Throws if packets before one of this time may have been lost. Infinity stands for the end of the packets. */
  checkUpTo(time: number): void;
}

const cutShort = () => damaged('It is cut short.');

/** What lies past the file's end reads as zeros. */
function bytesAt(fd: number, at: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  readSync(fd, bytes, 0, length, at);
  return bytes;
}

type Box = { type: string; start: number; end: number };

function* boxesIn(fd: number, parent: Omit<Box, 'type'>): Generator<Box> {
  for (let at = parent.start; at + 8 <= parent.end; ) {
    const header = bytesAt(fd, at, 16);
    const short = header.readUInt32BE();
    const size = short === 1 ? Number(header.readBigUInt64BE(8)) : short || parent.end - at;
    const type = header.toString('latin1', 4, 8);
    if (size < 8) return;
    yield { type, start: at + (short === 1 ? 16 : 8), end: at + size };
    at += size;
  }
}

function findBox(fd: number, parent: Omit<Box, 'type'>, [type, ...rest]: string[]): Box | undefined {
  for (const box of boxesIn(fd, parent)) if (box.type === type) return rest.length > 0 ? findBox(fd, box, rest) : box;
}

/** The number after the two dates: a movie's ticks in a second, or a track's id. */
function numberIn(fd: number, box: Box | undefined): number | undefined {
  const bytes = box && bytesAt(fd, box.start, 24);
  return bytes?.readUInt32BE(bytes[0] === 1 ? 20 : 12);
}

// A file that was trimmed without encoding again keeps frames on both sides of its edit.
function editEnd(fd: number, movie: Box, trackId: number): number {
  const isOurs = (box: Box) => box.type === 'trak' && numberIn(fd, findBox(fd, box, ['tkhd'])) === trackId;
  const track = [...boxesIn(fd, movie)].find(isOurs);
  const list = track && findBox(fd, track, ['edts', 'elst']);
  const ticks = numberIn(fd, findBox(fd, movie, ['mvhd']));
  if (!list || !ticks || findBox(fd, movie, ['mvex'])) return Infinity;

  const bytes = bytesAt(fd, list.start, 1024);
  const width = bytes[0] === 1 ? 8 : 4;
  const numberAt = (at: number) => (width === 8 ? Number(bytes.readBigInt64BE(at)) : bytes.readInt32BE(at));
  const edits = Array.from({ length: Math.min(bytes.readUInt32BE(4), 32) }, (_, i) => 8 + i * (2 * width + 4)).map(
    (at) => ({ length: numberAt(at), isPause: numberAt(at + width) === -1, rate: bytes.readInt16BE(at + 2 * width) }),
  );
  const shown = edits.filter(({ isPause }) => !isPause);
  if (shown.length > 1 || shown.some(({ rate }) => rate !== 1)) {
    throw unsupported('It is played from a list of several edits. Encode it again, as `ffmpeg -i IN OUT.mp4` does.');
  }
  return shown[0]?.length > 0 ? edits.reduce((sum, { length }) => sum + length, 0) / ticks : Infinity;
}

export function mp4Structure(fd: number, size: number, trackId: number): Structure {
  const file = { start: 0, end: size };
  const movie = findBox(fd, file, ['moov']);
  return {
    end: movie ? editEnd(fd, movie, trackId) : Infinity,
    checkUpTo(time) {
      if (time < Infinity) return;
      let last: Box | undefined;
      // Phones append data of their own, which need not be in boxes.
      for (const box of boxesIn(fd, file)) if (['moov', 'moof', 'mdat'].includes(box.type)) last = box;
      if (last && (last.end > size || last.type === 'moof')) throw cutShort();
    },
  };
}

const [SEGMENT, CLUSTER, CLUSTER_TIME, BLOCK_GROUP, BLOCK, SIMPLE_BLOCK] = [
  0x18538067, 0x1f43b675, 0xe7, 0xa0, 0xa1, 0xa3,
];
// All else that Matroska allows beside those, in a file, a segment, a cluster or a group.
const OTHER_ELEMENTS = new Set([
  0x1a45dfa3, 0x114d9b74, 0x1549a966, 0x1654ae6b, 0x1c53bb6b, 0x1941a469, 0x1043a770, 0x1254c367, 0xec, 0xbf, 0x5854,
  0xa7, 0xab, 0xaf, 0xa2, 0x75a1, 0x9b, 0xfa, 0xfb, 0xfd, 0xa4, 0x75a2, 0x8e,
]);

/** The bytes of a number whose leading zeros tell its length. */
const lengthOf = (first: number): number => Math.min(Math.clz32(first) - 23, 8);

/** The time of each block, in ticks. It skips the clusters that end before `fromTick`. */
function* blockTimes(fd: number, fileSize: number, fromTick: number): Generator<number> {
  let [at, segmentEnd, clusterEnd, clusterTime] = [0, Infinity, Infinity, 0];
  while (at < Math.min(segmentEnd, fileSize)) {
    const header = bytesAt(fd, at, 32);
    const idBytes = Math.min(lengthOf(header[0]), 4);
    const id = header.readUIntBE(0, idBytes);
    const data = idBytes + lengthOf(header[idBytes]);
    const digits = [header[idBytes] & (0xff >> (data - idBytes)), ...header.subarray(idBytes + 1, data)];
    const size = digits.reduce((sum, digit) => sum * 256 + digit);
    const isUnknown = size >= 2 ** (7 * (data - idBytes)) - 1;
    const end = isUnknown ? Infinity : at + data + size;

    if (id === SEGMENT) segmentEnd = end;
    if (id === CLUSTER) clusterEnd = end;
    if (id === SEGMENT || id === CLUSTER || id === BLOCK_GROUP) {
      at += data;
      continue;
    }
    if (![CLUSTER_TIME, BLOCK, SIMPLE_BLOCK].includes(id) && !OTHER_ELEMENTS.has(id)) {
      throw damaged(`It is damaged at byte ${at}.`);
    }
    if (end > fileSize) throw cutShort();
    at = end;
    if (id === BLOCK || id === SIMPLE_BLOCK) yield clusterTime + header.readInt16BE(data + lengthOf(header[data]));
    if (id === CLUSTER_TIME) {
      clusterTime = header.subarray(data, data + size).reduce((sum, digit) => sum * 256 + digit, 0);
      if (clusterTime + 2 ** 15 < fromTick && clusterEnd > at && clusterEnd <= fileSize) at = clusterEnd;
    }
  }
  if (at > fileSize || (at < segmentEnd && segmentEnd < Infinity)) throw cutShort();
}

/** After damage, mediabunny goes on at the next cluster. So this reads the elements' headers just ahead of it. */
export function matroskaStructure(fd: number, size: number, ticksPerSecond: number): Structure {
  let blocks: Generator<number> | undefined;
  let latest = -Infinity;
  return {
    end: Infinity,
    checkUpTo(time) {
      const tick = Math.round(time * ticksPerSecond);
      blocks ??= blockTimes(fd, size, tick);
      while (latest < tick) latest = Math.max(latest, blocks.next().value ?? Infinity);
    },
  };
}
