// Runs a model whose two operators need cuDNN and cuBLAS on a GPU.
import { array } from '../../device/array.ts';
import { model } from '../../models/model.ts';

/** One of protobuf's length-delimited fields, of under 128 bytes. */
function field(number: number, ...parts: (string | number[])[]): number[] {
  const bytes = parts.flatMap((part) => [...Buffer.from(part)]);
  return [number * 8 + 2, bytes.length, ...bytes];
}
const integer = (number: number, value: number): number[] => [number * 8, value];

// The numbers are those of onnx.proto.
function tinyModel(): Uint8Array {
  const node = (operator: string, a: string, b: string, output: string): number[] =>
    field(1, field(1, a), field(1, b), field(2, output), field(4, operator));
  const floats = field(1, integer(1, 1), field(2, ...[1, 1, 2, 2].map((size) => field(1, integer(1, size)))));
  const port = (side: number, name: string): number[] => field(side, field(1, name), field(2, floats));
  const nodes = [node('Conv', 'x', 'x', 'c'), node('MatMul', 'x', 'x', 'm'), node('Add', 'c', 'm', 'y')];
  const graph = field(7, ...nodes, field(2, 'g'), port(11, 'x'), port(12, 'y'));
  return new Uint8Array([...integer(1, 8), ...field(8, integer(2, 13)), ...graph]);
}

export async function runTinyModel(): Promise<boolean> {
  using net = await model(tinyModel());
  using x = array(new Float32Array([1, 2, 3, 4]));
  using y = (await net.run({ x })).y.data;
  const values = await y.read();
  if ([37, 40, 45, 52].every((value, i) => Math.abs(Number(values[i]) - value) < 0.1)) return true;
  throw new Error('A test model gave wrong results. Check the device with nvidia-smi -q, and reboot.');
}
