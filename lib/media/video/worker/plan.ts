// Cuts a file into segments, which can be decoded at the same time, and leaves out the packets that no wanted frame needs.
import type { Selection } from '../messages.ts';
import { bitstreamOf } from './bitstream.ts';
import type { Track } from './container.ts';
import { type Format, formatOf } from './format.ts';
import type { Frame } from './segment.ts';
import { type RankedPacket, Timeline } from './timeline.ts';

export interface PlanOutput {
  /** A segment is cut no shorter than this many packets, unless it must be. */
  leastPackets: number;
  /** The index of the next wanted frame, counted over all files. */
  nextIndex: number;
  /** Ends the segment before, if any. */
  startSegment(format: Format): Promise<void>;
  addPacket(bytes: Uint8Array, frame: Frame): Promise<void>;
  /** Called for every packet, wanted or not. Tells whether to go on. */
  isWanted(): boolean | Promise<boolean>;
}

// Packets that are not wanted are held back in case a later one needs them. Past this, they are decoded anyway.
const MAX_HELD_BYTES = 32 << 20;

export async function plan(track: Track, selection: Selection, output: PlanOutput): Promise<void> {
  const bitstream = bitstreamOf(track.codec, track.description);
  const isSparse = selection.fps !== undefined;
  const tolerance = 0.6 * Math.min(track.tick, 0.001);
  const timeline = new Timeline({ ...selection, to: Math.min(selection.to, track.end) }, tolerance, output.nextIndex);
  let firstSignature: string | undefined;
  let format: Format | undefined;
  let held: RankedPacket[] = [];
  let heldBytes = 0;
  /** Of the segment that is open, or 0. */
  let length = 0;

  async function hold(packet: RankedPacket): Promise<void> {
    held.push(packet);
    heldBytes += packet.byteLength + 256;
    if (packet.copies === 0 && heldBytes < MAX_HELD_BYTES) return;
    for (const { load, time, until, rank, copies, index } of held) {
      const bytes = bitstream.convert(await load(), length === 0);
      if (length++ === 0) await output.startSegment(format as Format);
      await output.addPacket(bytes, { time, until, rank, copies, index });
    }
    [held, heldBytes] = [[], 0];
  }

  // The leading frames of an open group refer both to its key frame and to the group before. So they end the segment
  // before, and the key frame is decoded in both.
  async function startGroup(key: RankedPacket, bytes: Uint8Array, leading: number): Promise<void> {
    if (leading > 0) await hold({ ...key, copies: 0 });
    for (let i = 0; i < leading; i++) await hold(timeline.take()?.packet as RankedPacket);
    const header = bitstream.headerOf(bytes);
    firstSignature ??= header.signature;
    const isNew = header.signature !== format?.signature;
    if (isNew) format = formatOf(track.codec, header, track.hints, header.signature === firstSignature);
    if (isNew || leading > 0 || held.length > 0 || length >= output.leastPackets)
      [held, heldBytes, length] = [[], 0, 0];
  }

  async function placeRanked(): Promise<void> {
    for (let next = timeline.take(); next; next = timeline.take()) {
      const { packet, leading } = next;
      if (leading !== undefined) {
        const bytes = await packet.load();
        const start = format ? bitstream.startOf(bytes) : 'key';
        // Every player starts at a recovery point to skip frames, but to do so only for speed is not worth a risk.
        const isWorthCutting = isSparse || (start === 'key' && (leading === 0 || length >= output.leastPackets));
        if (start && isWorthCutting) await startGroup(packet, bytes, leading);
      }
      await hold(packet);
    }
  }

  // Damage to the container still leaves the packets before it to be placed.
  const packets = track.packets(selection.from, isSparse);
  let failure: { error: unknown } | undefined;
  try {
    while (!timeline.isOver && (await output.isWanted())) {
      try {
        const next = await packets.next();
        if (next.done) break;
        timeline.add(next.value);
      } catch (error) {
        failure = { error };
        break;
      }
      await placeRanked();
    }
    timeline.end(!failure);
    await placeRanked();
    if (failure && !timeline.isOver) throw failure.error;
  } finally {
    output.nextIndex = timeline.nextIndex;
  }
}
