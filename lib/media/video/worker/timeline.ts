// Packets come in the order of decoding. This finds their order of display, and which of them the caller wants.
import type { Selection } from '../messages.ts';
import { damaged } from './failures.ts';

/** In H.264 and HEVC, at most this many frames are decoded before a frame and shown after it. */
export const MAX_REORDERED = 16;
// How far a frame may be decoded ahead of its turn. Encoders stay far below this.
const MAX_AHEAD = 256;

/** One frame's compressed bytes. */
export interface Packet {
  time: number;
  duration: number;
  isKey: boolean;
  byteLength: number;
  load(): Promise<Uint8Array>;
}

export interface RankedPacket extends Packet {
  /** Its place in the order of display. */
  rank: number;
  /** How often the caller gets its frame. That is above 1 only if `fps` is above the file's rate. */
  copies: number;
  /** Its place among the wanted frames of all files, or that of the next wanted one. */
  index: number;
  /** When the next frame is shown. */
  until: number;
}

export class Timeline {
  /** Whether every wanted frame has been ranked. */
  isOver = false;
  nextIndex: number;
  readonly #selection: Selection;
  readonly #tolerance: number;
  /** In the order of decoding. */
  readonly #queue: (Packet | RankedPacket)[] = [];
  /** By time. */
  readonly #unranked: Packet[] = [];
  #last: RankedPacket | undefined;
  #mostReordered = 0;
  #latestTaken = -Infinity;

  /** Times that differ by less than `tolerance` are equal, since containers round them. */
  constructor(selection: Selection, tolerance: number, firstIndex: number) {
    this.#selection = selection;
    this.#tolerance = tolerance;
    this.nextIndex = firstIndex;
  }

  add(packet: Packet): void {
    if ((this.#last && packet.time < this.#last.time) || this.#queue.length > MAX_AHEAD) {
      throw damaged('The times of its frames are out of order.');
    }
    const at = this.#unranked.findLastIndex(({ time }) => time <= packet.time) + 1;
    this.#mostReordered = Math.max(this.#mostReordered, this.#unranked.length - at);
    this.#unranked.splice(at, 0, packet);
    this.#queue.push(packet);
    // The earliest is then sure to be next, and so is the one after it.
    if (this.#unranked.length > MAX_REORDERED + 1) this.#rankNext(true);
  }

  /** If the packets were cut off, the latest frames are not wanted, since frames between them may be missing. */
  end(isWhole: boolean): void {
    const doubtful = isWhole || this.#mostReordered === 0 ? 0 : this.#mostReordered + 1;
    while (this.#unranked.length > 0) this.#rankNext(this.#unranked.length > doubtful);
  }

  /**
   * The next packet to decode, once it has its rank. For a key frame, `leading` counts the packets after it that are shown
   * before it, as in an open group. It is undefined if the packets on its two sides cannot be parted.
   */
  take(): { packet: RankedPacket; leading?: number } | undefined {
    if (!(this.#queue[0] && 'rank' in this.#queue[0])) return undefined;
    const packet = this.#queue.shift() as RankedPacket;
    const isAfterAll = packet.time >= this.#latestTaken;
    this.#latestTaken = Math.max(this.#latestTaken, packet.time);
    if (!packet.isKey || !isAfterAll) return { packet };
    const leading = this.#queue.findLastIndex(({ time }) => time < packet.time) + 1;
    return this.#queue.slice(0, leading).every(({ time }) => time < packet.time) ? { packet, leading } : { packet };
  }

  #rankNext(isSure: boolean): void {
    const packet = this.#unranked.shift() as Packet;
    const { time } = packet;
    // A file need not say how long its last frame lasts.
    const lastDuration = () => packet.duration || time - (this.#last?.time ?? time) || 2 * this.#tolerance;
    const until = this.#unranked[0]?.time ?? time + lastDuration();
    const copies = isSure ? this.#copiesOf(time, until) : 0;
    this.#last = Object.assign(packet, { rank: (this.#last?.rank ?? -1) + 1, copies, index: this.nextIndex, until });
    if (copies > 0) this.nextIndex++;
    if (isSure && (this.#unranked[0] ?? packet).time - this.#tolerance >= this.#selection.to) this.isOver = true;
  }

  #copiesOf(time: number, until: number): number {
    const { from, to, fps } = this.#selection;
    if (fps === undefined) return Number(time + this.#tolerance >= from && time + this.#tolerance < to);
    const momentsBefore = (end: number) => Math.max(Math.ceil((Math.min(end, to) - this.#tolerance - from) * fps), 0);
    return momentsBefore(until) - momentsBefore(time);
  }
}
