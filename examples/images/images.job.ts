// A task is a batch of paths. A producer decodes them end to end into one slot, and one launch resizes them all.
import { type Chunks, kernel, type Slots } from 'pinring';
import { decode } from './decode.ts';

export interface Params {
  /** The most images in a chunk. */
  batch: number;
  /** The side of the model's input. */
  size: number;
  /** The longest side of a decoded image. */
  maxSide: number;
}

/** For each path, why it was skipped, or null. */
type Problems = (string | null)[];

export function layout({ batch, size, maxSide }: Params) {
  return {
    input: { pixels: [Uint8Array, batch * maxSide * maxSide * 3], shapes: [Uint32Array, batch * 3] },
    output: { tensor: [Float32Array, batch * 3 * size * size] },
  } as const;
}

export async function producer(slots: Slots<typeof layout, string[], Problems>, { maxSide }: Params): Promise<void> {
  for await (const slot of slots) {
    const problems: Problems = [];
    const filled = { pixels: 0, shapes: 0 };
    for (const path of slot.task) {
      const image = await decode(path, maxSide).catch((error: Error) => error);
      // A meta value is small, so a message is cut to its first line.
      problems.push(image instanceof Error ? image.message.split('\n')[0].slice(0, 100) : null);
      if (image instanceof Error) continue;
      slot.input.pixels.set(image.pixels, filled.pixels);
      slot.input.shapes.set([filled.pixels, image.width, image.height], filled.shapes);
      filled.pixels += image.pixels.length;
      filled.shapes += 3;
    }
    slot.publish(filled, problems);
  }
}

export async function consumer(chunks: Chunks<typeof layout>, { size }: Params): Promise<void> {
  const resize = await kernel(new URL('./resize.cu', import.meta.url), 'resize');
  for await (const chunk of chunks) {
    const { input, output } = chunk;
    const images = input.shapes.length / 3;
    resize({ threads: images * size * size }, input.pixels, input.shapes, images, size, output.tensor);
    // A model would be launched here, on output.tensor, and only its answers copied back.
    chunk.trim({ tensor: images * 3 * size * size });
  }
}
