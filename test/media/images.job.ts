import { array, imageDecoder, ragged } from 'pinring';

export const size = { width: 24, height: 16 };
export const layout = {
  input: { files: ragged(Uint8Array, { elements: 1 << 18, items: 8 }) },
  output: { pixels: [Uint8Array, 8 * 3 * size.width * size.height], ok: [Uint8Array, 8] },
};

export async function producer(slots) {
  for await (const slot of slots) {
    for (const file of slot.task) slot.input.files.push(file);
    slot.publish();
  }
}

export async function consumer(chunks, { own, failsAt }) {
  using decode = await imageDecoder({ ...size, type: Uint8Array, layout: 'nhwc' });
  const outside = array(Int32Array.of(0, 1 << 20));
  let count = 0;
  for await (const { input, output, trim } of chunks) {
    const files = count++ === failsAt ? { ...input.files, offsets: outside } : input.files;
    const { pixels, ok } = decode(files, own ? undefined : { out: output });
    if (own) {
      output.pixels.subarray(0, pixels.length).write(pixels);
      output.ok.subarray(0, ok.length).write(ok);
    }
    trim({ pixels: pixels.length, ok: ok.length });
  }
}
