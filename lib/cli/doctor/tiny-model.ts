// Runs a model whose two operators need cuDNN and cuBLAS on a GPU.
import { array } from '../../device/array.ts';
import { model } from '../../models/model.ts';
import { OnnxWriter } from '../../models/onnx-writer.ts';

const SHAPE = [1, 1, 2, 2];

function tinyModel(): Uint8Array {
  const graph = new OnnxWriter();
  const x = graph.input('x', 'float32', SHAPE);
  const sum = graph.node('Add', [graph.node('Conv', [x, x]), graph.node('MatMul', [x, x])]);
  return graph.finish(sum, 'y', 'float32', SHAPE);
}

export async function runTinyModel(): Promise<boolean> {
  using net = await model(tinyModel());
  using x = array(new Float32Array([1, 2, 3, 4]));
  using y = (await net.run({ x })).y.data;
  const values = await y.read();
  if ([37, 40, 45, 52].every((value, i) => Math.abs(Number(values[i]) - value) < 0.1)) return true;
  throw new Error('A test model gave wrong results. Check the device with nvidia-smi -q, and reboot.');
}
