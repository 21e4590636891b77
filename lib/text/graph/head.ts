// Writes what follows an encoder: pooling each text's tokens into one vector, and the steps after that, in float32.

import type { OnnxWriter, TensorType } from '../../models/onnx-writer.ts';
import type { Description } from '../files/description.ts';
import type { Step } from '../files/modules.ts';
import { Safetensors } from './safetensors.ts';

const OPERATORS = { tanh: 'Tanh', sigmoid: 'Sigmoid', relu: 'Relu', gelu: 'ort.Gelu', gelu_new: 'ort.FastGelu' };
const LOWEST = -3e38;

/**
 * `owners` has the number of each token's text, and `shares` its weight in that text's vector. So one matrix product
 * serves for every pooling but the maximum.
 */
export function writePooling(
  graph: OnnxWriter,
  { pooling, width }: Description,
  { hidden, type, owners }: { hidden: string; type: TensorType; owners: string },
): string {
  const shares = graph.input('shares', 'float32', ['tokens']);
  const numbers = graph.input('numbers', 'int32', ['texts', 1]);
  if (pooling !== 'max') {
    const inputs = [
      graph.node('Equal', [numbers, owners]),
      graph.cast(shares, type),
      graph.cast(graph.floats([0]), type),
    ];
    return graph.cast(graph.node('MatMul', [graph.node('Where', inputs), hidden]), 'float32');
  }
  const row = (value: number): string => graph.floats(Array(width).fill(value));
  const column = (value: string): string => graph.node('Unsqueeze', [value, graph.integers(1)]);
  const counts = graph.node('Greater', [column(shares), graph.floats([0])]);
  const values = graph.cast(hidden, 'float32');
  // A maximum would hide a NaN, so each value that is not finite becomes the highest.
  const marked = graph.node('Where', [graph.node('IsNaN', [values]), graph.floats([Infinity]), values]);
  const updates = graph.node('Where', [counts, marked, graph.floats([LOWEST])]);
  const places = graph.node('Add', [column(owners), graph.cast(row(0), 'int32')]);
  const start = graph.node('Add', [graph.cast(numbers, 'float32'), row(LOWEST)]);
  return graph.node('ScatterElements', [start, places, updates], { axis: 0, reduction: 'max' });
}

function writeStep(graph: OnnxWriter, x: string, from: number, step: Step): string {
  const { dimensions } = step;
  switch (step.kind) {
    case 'identity':
      return x;
    case 'cut':
      return graph.node('Slice', [x, ...[0, dimensions, 1].map((it) => graph.integers(it))]);
    case 'normalize': {
      // Dividing by the root of the mean square, and then by that of the length, divides by the norm in one node.
      const scale = graph.floats(Array(from).fill(from ** -0.5));
      return graph.node('SimplifiedLayerNormalization', [x, scale], { epsilon: { float: 1e-24 / from }, axis: -1 });
    }
    case 'dense': {
      const weights = new Safetensors(step.file);
      const load = (part: string, ...shape: number[]): string =>
        graph.cast(graph.weight(weights.weight(`${step.name}.${part}`, shape, true)), 'float32');
      const product = graph.node('ort.FusedMatMul', [x, load('weight', dimensions, from)], { transB: 1 });
      return step.hasBias ? graph.node('Add', [product, load('bias', dimensions)]) : product;
    }
    default:
      return graph.node(OPERATORS[step.kind], [x]);
  }
}

/** Ends the graph, whose one output is `vectors`. */
export function writeSteps(graph: OnnxWriter, { steps, width, dimensions }: Description, pooled: string): Uint8Array {
  const last = steps.reduce((x, step, at) => writeStep(graph, x, steps[at - 1]?.dimensions ?? width, step), pooled);
  return graph.finish(last, 'vectors', 'float32', ['texts', dimensions]);
}
