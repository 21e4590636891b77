// Reads the cases of ONNX's backend suite: a model, with files of inputs and of expected outputs.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bfloat16, float16 } from 'pinring';

export const SUITE = process.env.PINRING_ONNX_TESTS ?? '/usr/share/libonnx-testdata/data';

const VIEWS = {
  1: Float32Array,
  2: Uint8Array,
  3: Int8Array,
  4: Uint16Array,
  5: Int16Array,
  6: Int32Array,
  7: BigInt64Array,
  9: Uint8Array,
  10: Uint16Array,
  11: Float64Array,
  12: Uint32Array,
  13: BigUint64Array,
  16: Uint16Array,
};

/** A TensorProto with raw data, as { type, shape, data }. Its data is undefined for anything else. */
function readTensor(path) {
  const bytes = readFileSync(path);
  let at = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; at < bytes.length; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) break;
    }
    return value;
  };
  const tensor = { type: 0, shape: [], data: undefined };
  while (at < bytes.length) {
    const [tag, value] = [number(), number()];
    if (tag === 1 * 8) tensor.shape.push(value);
    if (tag === 2 * 8) tensor.type = value;
    if (tag % 8 !== 2) continue;
    const View = tag === 9 * 8 + 2 && VIEWS[tensor.type];
    if (View) tensor.data = new View(Uint8Array.from(bytes.subarray(at, at + value)).buffer);
    at += value;
  }
  return tensor;
}

export function* backendCases() {
  for (const group of readdirSync(SUITE).sort()) {
    for (const name of readdirSync(join(SUITE, group)).sort()) {
      const [file, data] = ['model.onnx', 'test_data_set_0'].map((it) => join(SUITE, group, name, it));
      if (!existsSync(file)) continue;
      const read = (side) =>
        readdirSync(data)
          .filter((it) => it.startsWith(side))
          .map((_, i) => readTensor(join(data, `${side}_${i}.pb`)));
      yield { name: `${group}/${name}`, file, inputs: () => read('input'), outputs: () => read('output') };
    }
  }
}

/** With the suite's relative tolerance. A sum near zero also has the rounding of the largest value, as in a DFT. */
export function agree(got, wanted, onnxType) {
  const half = { float16, bfloat16 }[onnxType];
  const isFloat = onnxType.includes('float');
  const sizes = half || !isFloat ? [] : (wanted.data ?? []).filter(Number.isFinite).map(Math.abs);
  const slack = 1e-7 + 1e-5 * sizes.reduce((a, b) => Math.max(a, b), 0);
  const isClose = (a, b) => Object.is(a, b) || Math.abs(a - b) <= slack + (half ? 1e-2 : 1e-3) * Math.abs(b);
  const isSame = (a, b) => (half ? isClose(half.fromBits(a), half.fromBits(b)) : isFloat ? isClose(a, b) : a === b);
  return (
    String(got.shape) === String(wanted.shape) &&
    got.data.length === wanted.data?.length &&
    got.data.every((value, i) => isSame(value, wanted.data[i]))
  );
}
