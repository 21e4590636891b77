// Writes a BERT's encoder out of ONNX Runtime's fused operators. Its texts lie end to end, with no padding between.
// ONNX Runtime works out at load whatever depends on weights alone, such as the casts to float16.

import type { OnnxWriter, TensorType } from '../../models/onnx-writer.ts';
import type { Activation, Bert } from '../files/architecture.ts';
import type { Description } from '../files/description.ts';
import type { Safetensors } from './safetensors.ts';

const BERT_NAMES = {
  layer: 'encoder.layer',
  query: 'attention.self.query',
  key: 'attention.self.key',
  value: 'attention.self.value',
  mix: 'attention.output.dense',
  mixNorm: 'attention.output.LayerNorm',
  up: 'intermediate.dense',
  down: 'output.dense',
  downNorm: 'output.LayerNorm',
};
const DISTILBERT_NAMES = {
  layer: 'transformer.layer',
  query: 'attention.q_lin',
  key: 'attention.k_lin',
  value: 'attention.v_lin',
  mix: 'attention.out_lin',
  mixNorm: 'sa_layer_norm',
  up: 'ffn.lin1',
  down: 'ffn.lin2',
  downNorm: 'output_layer_norm',
};

type Attention = (query: string, key: string, value: string) => string;

// It reads the texts' bounds from `offsets`. Of `spread`, its fused kernels use only the shape.
function packedAttention(graph: OnnxWriter, heads: number): Attention {
  const bounds = [graph.input('spread', 'int32', ['texts', 'longest']), graph.input('offsets', 'int32', ['bounds'])];
  return (...parts) => graph.node('ort.PackedMultiHeadAttention', [...parts, '', ...bounds], { num_heads: heads });
}

// The CPU has no such operator. There all tokens form one sequence, and a mask keeps each to its own text.
function maskedAttention(graph: OnnxWriter, heads: number, owners: string): Attention {
  const reshape = (value: string, ...shape: number[]): string =>
    graph.node('Reshape', [value, graph.integers(...shape)]);
  const isOwn = graph.node('Equal', [reshape(owners, 1, 1, -1, 1), owners]);
  const mask = graph.node('Where', [isOwn, graph.floats([0]), graph.floats([-1e30])]);
  const first = graph.integers(0);
  return (...parts) => {
    const batched = parts.map((part) => graph.node('Unsqueeze', [part, first]));
    const mixed = graph.node('ort.MultiHeadAttention', [...batched, '', '', mask], { num_heads: heads });
    return graph.node('Squeeze', [mixed, first]);
  };
}

/** Gives the last layer's values, [tokens, width]. */
export function writeBert(
  graph: OnnxWriter,
  weights: Safetensors,
  { width, vocabulary, bert }: Description & { bert: Bert },
  { type, onGpu, owners }: { type: TensorType; onGpu: boolean; owners: string },
): string {
  const exact = (name: string, ...shape: number[]): string =>
    graph.cast(graph.weight(weights.weight(name, shape)), 'float32');
  const load = (name: string, ...shape: number[]): string =>
    graph.cast(graph.weight(weights.weight(name, shape)), type);
  const times = (x: string, matrix: string): string => graph.node('ort.FusedMatMul', [x, matrix], { transB: 1 });
  const addAndNorm = (name: string, x: string, skip: string, ...bias: string[]): string => {
    const scaling = [load(`${name}.weight`, width), load(`${name}.bias`, width)];
    const settings = { epsilon: { float: bert.epsilon } };
    if (onGpu) return graph.node('ort.SkipLayerNormalization', [x, skip, ...scaling, ...bias], settings);
    // The CPU's kernel for that operator is slower than its parts.
    const sum = [skip, ...bias].reduce((a, b) => graph.node('Add', [a, b]), x);
    return graph.node('LayerNormalization', [sum, ...scaling], settings);
  };
  // In float16, pinring's own operator spares the passes over memory that a bias and GELU would take.
  const linear = (name: string, x: string, rows: number, gelu?: Activation): string => {
    const [matrix, bias] = [load(`${name}.weight`, rows, width), load(`${name}.bias`, rows)];
    if (type === 'float16') return graph.node('pinring.Linear', [x, matrix, bias], { gelu: gelu ? 1 : 0 });
    return graph.node(!gelu ? 'Add' : gelu === 'gelu' ? 'ort.BiasGelu' : 'ort.FastGelu', [times(x, matrix), bias]);
  };
  const attend = onGpu ? packedAttention(graph, bert.heads) : maskedAttention(graph, bert.heads, owners);
  const names = bert.family === 'distilbert' ? DISTILBERT_NAMES : BERT_NAMES;

  // One table has a row for each pair of a token's type and position, and `places` indexes it.
  let table = exact('embeddings.position_embeddings.weight', bert.positions, width);
  if (bert.tokenTypes > 0) {
    const types = exact('embeddings.token_type_embeddings.weight', bert.tokenTypes, width);
    const sums = graph.node('Add', [graph.node('Unsqueeze', [types, graph.integers(1)]), table]);
    table = graph.node('Reshape', [sums, graph.integers(-1, width)]);
  }
  const lookUp = (rows: string, input: string): string =>
    graph.node('Gather', [rows, graph.input(input, 'int32', ['tokens'])]);
  const words = lookUp(load('embeddings.word_embeddings.weight', vocabulary, width), 'ids');
  let x = addAndNorm('embeddings.LayerNorm', words, lookUp(graph.cast(table, type), 'places'));

  for (let layer = 0; layer < bert.layers; layer++) {
    const at = (part: keyof typeof names): string => `${names.layer}.${layer}.${names[part]}`;
    const project = (part: keyof typeof names, from: string, columns = width): string =>
      times(from, load(`${at(part)}.weight`, width, columns));
    // Two biases can go. The keys' adds the same to all of a query's scores, which softmax ignores. The values' comes
    // through attention unchanged, so it joins the next bias.
    const query = linear(at('query'), x, width);
    const mixed = project('mix', attend(query, project('key', x), project('value', x)));
    const carried = graph.node('MatMul', [
      exact(`${at('mix')}.weight`, width, width),
      exact(`${at('value')}.bias`, width),
    ]);
    const bias = graph.cast(graph.node('Add', [carried, exact(`${at('mix')}.bias`, width)]), type);
    x = addAndNorm(at('mixNorm'), mixed, x, bias);

    const inner =
      bert.activation === 'relu'
        ? graph.node('Relu', [linear(at('up'), x, bert.innerWidth)])
        : linear(at('up'), x, bert.innerWidth, bert.activation);
    x = addAndNorm(at('downNorm'), project('down', inner, bert.innerWidth), x, load(`${at('down')}.bias`, width));
  }
  return x;
}
