// A segment is a series of packets that one decoder takes from start to end. It starts at a key frame, and has one format.
import type { DeviceArray } from '../../../device/array.ts';
import type { Format } from './format.ts';
import type { RankedPacket } from './timeline.ts';

export type Slot = DeviceArray<Uint8ArrayConstructor>;

export interface Frame extends Pick<RankedPacket, 'time' | 'until' | 'rank' | 'copies' | 'index'> {
  /** Where a wanted frame lies, resized, until its turn. */
  slot?: Slot;
  isShown?: boolean;
}

/** The plan fills it, a decoder works through it, and the reader takes its frames. */
export class Segment {
  readonly format: Format;
  /** What its decoder has yet to take. */
  readonly packets: { bytes: Uint8Array; frame: Frame }[] = [];
  /** Whether it has been given its last packet. */
  isComplete = false;
  /** Set by the reader, when it wants no more of it. */
  isCancelled = false;
  /** Whether its decoder is done with it and its slots. */
  isDecoded = false;
  error: unknown;
  /** The wanted frames that can be delivered, by index. */
  readonly ready = new Map<number, Frame>();
  /** What the decoder has taken and not yet shown, by rank. */
  readonly unshown: Frame[] = [];
  /**
   * In the order of decoding, from the first frame that is not shown yet. Those after it are not ready even if they are
   * shown, since it may turn out to be damaged, and they may refer to it.
   */
  readonly #unsettled: Frame[] = [];

  constructor(format: Format) {
    this.format = format;
  }

  /** For its decoder. */
  take(): { bytes: Uint8Array; frame: Frame } {
    const packet = this.packets.shift() as Segment['packets'][number];
    this.unshown.splice(this.unshown.findLastIndex(({ rank }) => rank < packet.frame.rank) + 1, 0, packet.frame);
    this.#unsettled.push(packet.frame);
    return packet;
  }

  /** For its decoder, when the next frame in the order of display is sound, and in its slot if it has one. */
  markShown(): void {
    (this.unshown.shift() as Frame).isShown = true;
    while (this.#unsettled[0]?.isShown) {
      const frame = this.#unsettled.shift() as Frame;
      if (frame.copies > 0) this.ready.set(frame.index, frame);
    }
  }

  /** The slots of the frames that were not delivered. */
  slotsLeft(): Slot[] {
    const frames = [...this.ready.values(), ...this.#unsettled, ...this.packets.map(({ frame }) => frame)];
    return frames.flatMap(({ slot }) => slot ?? []);
  }
}

/** What a decoder may ask of the reader. */
export interface Schedule {
  /** Resolves once the condition holds, or the segment is cancelled. Tells whether to go on. */
  until(segment: Segment, condition: () => boolean): Promise<boolean>;
  /** Says that a segment has changed. */
  notify(): void;
  /** Whether the frame may have a slot now. */
  hasRoomFor(segment: Segment, frame: Frame): boolean;
  takeSlot(): Promise<Slot>;
  /** The next packet of the segment. */
  takePacket(segment: Segment): ReturnType<Segment['take']>;
}

/** Decodes one segment after another. It resolves when it no longer uses the segment's slots. */
export type Decoder = (segment: Segment) => Promise<void>;
