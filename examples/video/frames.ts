// Gives a producer the frame with a given number, from a raw file or from a decoder's pipe.
import { read } from 'node:fs';
import { promisify } from 'node:util';
import { frameReader } from 'pinring';

export interface Source {
  /** A file descriptor of RGBA frames. All threads of a process share it. */
  descriptor: number;
  width: number;
  height: number;
  /** Read each frame of a raw file in this many parts, side by side. */
  parts?: number;
}

export interface Frames {
  /** How many frames of a pipe have been read or passed over. */
  passed: number;
  /** False at the end of a pipe, whose frames must be asked for in rising order. A file starts again. */
  read(index: number, into: Uint32Array): Promise<boolean>;
}

async function readInParts(descriptor: number, frame: number, into: Uint32Array, parts: number): Promise<boolean> {
  const step = Math.ceil(into.length / parts);
  const reads = Array.from({ length: Math.ceil(into.length / step) }, async (_, i) => {
    const part = into.subarray(i * step, (i + 1) * step);
    const position = (frame * into.length + i * step) * 4;
    const { bytesRead } = await promisify(read)(descriptor, part, 0, part.byteLength, position);
    if (bytesRead < part.byteLength) throw new Error(`The file was cut short while frame ${frame} was being read.`);
  });
  // No read may still be writing when the slot is given up.
  await Promise.allSettled(reads);
  await Promise.all(reads);
  return true;
}

export async function openFrames({ descriptor, width, height, parts }: Source): Promise<Frames> {
  const reader = frameReader(descriptor, width * height * 4);
  const { count } = reader;
  if (count && parts) return { passed: 0, read: (index, into) => readInParts(descriptor, index % count, into, parts) };
  if (count) return { passed: 0, read: async (index, into) => reader.readAt(index % count, into) === 1 };

  // Waiting here for the first frame keeps the decoder's start off the clock.
  const first = new Uint32Array(width * height);
  const hasFirst = (await reader.read(first)) === 1;
  const frames: Frames = {
    passed: hasFirst ? 1 : 0,
    async read(index, into) {
      if (index === 0) into.set(first);
      // Dropped frames are read too, and overwritten.
      while (frames.passed <= index && (await reader.read(into))) frames.passed++;
      return frames.passed > index;
    },
  };
  return frames;
}
