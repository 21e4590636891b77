// A decoder on one of the GPU's engines. native/media/nvdec.cc does the work.
import { addon } from '../../../device/addon/load.ts';
import type { FrameResizer, NativeMedia } from '../../../device/addon/media.ts';
import { hasCode, messageOf } from '../../../errors.ts';
import { CODECS, type Engines, kindName } from '../codecs.ts';
import { unsupported } from './failures.ts';
import { appearanceOf } from './format.ts';
import type { Decoder, Schedule, Segment } from './segment.ts';

// Fewer would cost more calls, and more would delay the frames.
const PACKETS_FOR_CALL = 8;

// Decoders open one at a time, in their first call. Those calls take turns, so that the earliest frames come first.
let opening: Promise<unknown> = Promise.resolve();

export function nvdecDecoder(schedule: Schedule, resizer: FrameResizer, engines: Engines): Decoder {
  const handle = addon().openVideoDecoder(resizer);
  let isOpen = false;

  function call(feed: Parameters<NativeMedia['decodeVideo']>[1]): ReturnType<NativeMedia['decodeVideo']> {
    if (isOpen) return addon().decodeVideo(handle, feed);
    isOpen = true;
    const result = opening.then(() => addon().decodeVideo(handle, feed));
    opening = Promise.allSettled([result]);
    return result;
  }

  async function decode(segment: Segment): Promise<void> {
    const { format, packets: waiting } = segment;
    if (!engines[kindName(format.codec, format.bits)]) {
      throw unsupported(`This GPU decodes only ${Object.keys(engines).join(', ') || 'other codecs'}.`);
    }
    const codec = CODECS[format.codec].number;
    // Wide samples fill their two bytes from the top.
    const appearance = appearanceOf(format, format.bits, format.bits > 8 ? 16 - format.bits : 0);
    const canTake = () => waiting.length > 0 && schedule.hasRoomFor(segment, waiting[0].frame);
    const isAtEnd = () => segment.isComplete && waiting.length === 0;
    const isWorthCall = () => canTake() && (segment.isComplete || waiting.length >= PACKETS_FOR_CALL);

    for (let isFirst = true, isLast = false; !isLast; isFirst = false) {
      if (!(await schedule.until(segment, () => isWorthCall() || isAtEnd()))) return;
      const packets = [];
      while (packets.length < PACKETS_FOR_CALL && canTake()) {
        const { bytes, frame } = schedule.takePacket(segment);
        if (frame.copies > 0) frame.slot = await schedule.takeSlot();
        packets.push({ bytes, rank: frame.rank, slot: frame.slot });
      }
      isLast = isAtEnd();
      const { shown, error } = await call({ codec, appearance, packets, isFirst, isLast });
      for (let i = 0; i < shown; i++) segment.markShown();
      if (error) throw error;
      schedule.notify();
    }
  }

  return (segment) =>
    decode(segment).catch((error) => {
      if (!hasCode(error, 'UNSUPPORTED')) throw error;
      const remedy = "Encode it again, or use the device 'cpu'.";
      throw unsupported(`It is ${segment.format.name}. ${messageOf(error)} ${remedy}`);
    });
}
