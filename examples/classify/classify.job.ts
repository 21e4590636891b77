// A task is a batch of paths. Producers only read the files: the device decodes them, runs the model and picks the best.
import { readFileSync } from 'node:fs';
import { array, type Chunks, cast, imageDecoder, model, type PixelType, ragged, type Slots, topK } from 'pinring';

export interface Params {
  /** The ONNX file's path. */
  model: string;
  /** The most files in a chunk, and the most bytes. */
  batch: number;
  bytes: number;
  /** The side of the model's input, if the model leaves it open. */
  size: number;
  mean: number[];
  std: number[];
}

const TOP = 5;

export function layout({ batch, bytes }: Params) {
  return {
    input: { files: ragged(Uint8Array, { elements: bytes, items: batch }) },
    output: { ok: [Uint8Array, batch], labels: [Int32Array, batch * TOP], scores: [Float32Array, batch * TOP] },
  } as const;
}

export async function producer(slots: Slots<typeof layout, (string | Uint8Array)[]>): Promise<void> {
  for await (const slot of slots) {
    const { files } = slot.input;
    for (const path of slot.task) {
      // An empty item keeps the place of a file that cannot be read or does not fit, and is reported as not decoded.
      try {
        if (!files.push(readFileSync(typeof path === 'string' ? path : Buffer.from(path)))) files.push([]);
      } catch {
        files.push([]);
      }
    }
    slot.publish();
  }
}

export async function consumer(chunks: Chunks<typeof layout>, params: Params): Promise<void> {
  const { batch, size, mean, std } = params;
  const net = await model(params.model);
  const [[x], [y]] = [net.inputs, net.outputs];
  const layout = x?.shape[1] === 3 ? 'nchw' : 'nhwc';
  const classes = y.shape.slice(1).reduce((length: number, each) => length * Number(each ?? Number.NaN), 1);
  const isOneByOne = x?.shape[0] === 1;
  const takesBatches = typeof x?.shape[0] !== 'number' || isOneByOne;
  if (net.inputs.length !== 1 || x.shape.length !== 4 || !x.shape.includes(3) || !takesBatches || !(classes > 0)) {
    const has = [...net.inputs, y].map(({ name, shape }) => `${name} [${shape}]`).join(', ');
    throw new Error(`A classifier takes [batch,3,h,w] or [batch,h,w,3] and gives [batch,classes]. This has ${has}.`);
  }
  const sides = layout === 'nchw' ? x.shape.slice(2) : x.shape.slice(1, 3);
  const [height, width] = sides.map((side) => (typeof side === 'number' ? side : size));
  const scaling = x.type === Uint8Array ? {} : { mean, std };
  const decode = await imageDecoder({ width, height, layout, type: x.type as PixelType, ...scaling });
  const shape = layout === 'nchw' ? [3, height, width] : [height, width, 3];
  const [length, k] = [3 * height * width, Math.min(TOP, classes)];
  const [logits, best] = [array(y.type, batch * classes), array(y.type, batch * k)];

  for await (const { input, output, trim } of chunks) {
    const rows = input.files.length;
    const { pixels } = decode(input.files, { out: { ok: output.ok } });
    for (let row = 0, step = isOneByOne ? 1 : rows; row < rows; row += step) {
      const data = pixels.subarray(row * length, (row + step) * length);
      net({ [x.name]: { data, shape: [step, ...shape] } }, { [y.name]: logits.subarray(row * classes) });
    }
    const { values } = topK(logits.subarray(0, rows * classes), k, {
      rows,
      out: { values: best, indices: output.labels },
    });
    cast(values, Float32Array, { out: output.scores });
    trim({ ok: rows, labels: rows * k, scores: rows * k });
  }
}
