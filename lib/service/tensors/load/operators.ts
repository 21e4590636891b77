// Follows the inputs' values through a model's operators, for what no trial can show: that something never happens.
import { type Constant, type Graph, INTEGER_TYPES, type Node } from './graph.ts';

export interface Traits {
  /** The inputs whose values can change a shape or choose a branch, each with the first operator where they do. */
  readonly steering: Map<string, string>;
  /** An operator that computes one row from others. */
  mixer: string | undefined;
  /** Whether an input can make an integer divisor zero, which may end the process. */
  dividesByInput: boolean;
  /** The integers that inputs are compared with. They may lead to other branches. */
  readonly landmarks: Set<number>;
  hasConvolutions: boolean;
}

/** What is known of one tensor. */
interface Flow extends Partial<Constant> {
  /** The inputs that its values depend on. */
  readonly sources: ReadonlySet<string>;
  /** Where the batch is, if that is known. */
  readonly axis?: number;
}

const words = (text: string): string[] => text.trim().split(/\s+/);
const from = (first: number, text: string): [string, number][] => words(text).map((name) => [name, first]);

/** From this input on, the values decide the shape of the output. That goes for all inputs of an unknown operator. */
const FIRST_STEERING = new Map([
  ...from(
    0,
    'ConstantOfShape Range NonZero Unique NonMaxSuppression If Loop SequenceMap ImageDecoder StringNormalizer',
  ),
  ...from(0, 'StringSplit HannWindow HammingWindow BlackmanWindow MelWeightMatrix'),
  ...from(
    1,
    'Reshape Expand Tile Slice Pad Resize Upsample TopK OneHot Compress Split Squeeze Unsqueeze CenterCropPad',
  ),
  ...from(1, 'Col2Im AffineGrid DFT STFT SplitToSequence SequenceAt SequenceErase'),
  ...from(2, 'MaxUnpool SequenceInsert'),
]);
const PLAIN_MICROSOFT = words(`Attention MultiHeadAttention QAttention EmbedLayerNormalization SkipLayerNormalization
  SkipSimplifiedLayerNormalization BiasGelu FastGelu Gelu QuickGelu BiasAdd BiasSplitGelu GroupNorm SkipGroupNorm FusedConv
  NhwcConv FusedGemm FusedMatMul MatMulNBits MatMulIntegerToFloat RotaryEmbedding QuantizeLinear DequantizeLinear QGemm
  QLinearAdd QLinearMul QLinearConcat QLinearSigmoid QLinearLeakyRelu QLinearSoftmax QLinearAveragePool
  QLinearGlobalAveragePool DynamicQuantizeMatMul DynamicQuantizeLSTM`).map((name) => `com.microsoft.${name}`);

/** These take one scale or mean from the whole batch. */
const WHOLE_BATCH = /(^|\.)(DynamicQuantize\w+|MeanVarianceNormalization)$/;
const REDUCES = /^Reduce/;
const ALONG_AXIS = words('Softmax LogSoftmax Hardmax ArgMax ArgMin TopK LpNormalization LayerNormalization');
/** After these, the batch may lie on another axis. */
const MOVES_AXES = words(`Transpose Reshape Flatten Squeeze Unsqueeze Expand Gather GatherND Einsum OneHot MatMul Gemm
  LSTM GRU RNN If Loop Scan ConcatFromSequence`);

const NOTHING: Flow = { sources: new Set() };

function firstSteering(operator: string): number {
  const isKnown = !operator.includes('.') || operator.startsWith('ai.onnx.ml.') || PLAIN_MICROSOFT.includes(operator);
  return FIRST_STEERING.get(operator) ?? (!isKnown ? 0 : REDUCES.test(operator) ? 1 : Infinity);
}

/** The axes that the node works along. `'any'` if those are all, or are not known. */
function axesOf({ operator, integers, inputs }: Node, given: Flow[]): number[] | 'any' {
  if (ALONG_AXIS.includes(operator)) return integers.get('axis') ?? (operator.startsWith('Arg') ? [0] : []);
  if (!REDUCES.test(operator) && operator !== 'CumSum') return [];
  const axes = inputs[1] ? given[1].values : (integers.get('axes') ?? []);
  // Axes that are computed from shapes or constants stay the same for all values, so the trial can judge them.
  if (!axes) return given[1].sources.size > 0 ? 'any' : [];
  return axes.length > 0 || integers.get('noop_with_empty_axes')?.[0] ? axes : 'any';
}

function mixesRows(node: Node, given: Flow[]): boolean {
  if (WHOLE_BATCH.test(node.operator) || node.integers.get('training_mode')?.[0]) return true;
  const axes = axesOf(node, given);
  return axes === 'any' || axes.some((axis) => axis === given[0].axis);
}

function axisAfter({ operator, integers }: Node, given: Flow[]): number | undefined {
  const isLookup = operator === 'Gather' && given[0].sources.size === 0 && !integers.get('axis')?.[0];
  if (isLookup) return given[1].axis;
  const axis = given.find((flow) => flow.axis !== undefined)?.axis;
  const keepsFirst = operator === 'MatMul' || (operator === 'Gemm' && !integers.get('transA')?.[0]);
  if (keepsFirst && given[0].axis === 0 && given[1].sources.size === 0) return 0;
  const mayDropAxes = REDUCES.test(operator) || operator.startsWith('Arg');
  return MOVES_AXES.includes(operator) || (mayDropAxes && axis !== 0) ? undefined : axis;
}

function isIntegerAfter({ operator, integers }: Node, given: Flow[]): boolean | undefined {
  if (operator === 'Cast') return INTEGER_TYPES.includes(integers.get('to')?.[0] ?? 0);
  if (/^(Shape|Size|ArgM..|NonZero)$/.test(operator)) return true;
  return given[operator === 'Where' || operator === 'CastLike' ? 1 : 0]?.isInteger;
}

/** `inputs` has each input's batch axis, or -1. */
export function traitsOf(model: Graph, inputs: ReadonlyMap<string, { axis: number; isInteger: boolean }>): Traits {
  const traits: Traits = {
    steering: new Map(),
    mixer: undefined,
    dividesByInput: false,
    landmarks: new Set(),
    hasConvolutions: false,
  };
  const union = (flows: Flow[]): Set<string> => new Set(flows.flatMap(({ sources }) => [...sources]));
  const hasRows = ({ sources }: Flow): boolean => [...sources].some((name) => (inputs.get(name)?.axis ?? -1) >= 0);

  function visit(node: Node, flows: Map<string, Flow>): Flow {
    const { operator } = node;
    const given = node.inputs.map((name) => flows.get(name) ?? NOTHING);
    const sources = union(given);
    const inner = node.graphs.flatMap((graph) => follow(graph, flows, () => ({ sources })));
    // A loop's body decides when it ends.
    const steering = union([...given.slice(firstSteering(operator)), ...(operator === 'Loop' ? inner : [])]);
    for (const name of steering) if (!traits.steering.has(name)) traits.steering.set(name, operator);
    if (given[0] && hasRows(given[0]) && mixesRows(node, given)) traits.mixer ??= operator;
    if (operator === 'Div' || operator === 'Mod')
      traits.dividesByInput ||= !!given[1].isInteger && given[1].sources.size > 0;
    if (operator === 'Equal' && sources.size > 0)
      for (const it of given.flatMap(({ values }) => values ?? [])) traits.landmarks.add(it);
    traits.hasConvolutions ||= operator.includes('Conv');
    const isInteger = isIntegerAfter(node, given);
    if (operator === 'Shape' || operator === 'Size') return { ...NOTHING, isInteger };
    return { sources: union([...given, ...inner]), axis: axisAfter(node, given), isInteger };
  }

  function follow(graph: Graph, outer: ReadonlyMap<string, Flow>, inputOf: (name: string) => Flow | undefined): Flow[] {
    const flows = new Map(outer);
    for (const [name, constant] of graph.constants) flows.set(name, { ...NOTHING, ...constant });
    for (const name of graph.inputs) flows.set(name, inputOf(name) ?? flows.get(name) ?? NOTHING);
    for (const node of graph.nodes) {
      if (node.operator === 'Constant') continue;
      const flow = visit(node, flows);
      for (const name of node.outputs) if (name) flows.set(name, flow);
    }
    return graph.outputs.map((name) => flows.get(name) ?? NOTHING);
  }

  follow(model, new Map(), (name) => {
    const input = inputs.get(name);
    return (
      input && { sources: new Set([name]), axis: input.axis < 0 ? undefined : input.axis, isInteger: input.isInteger }
    );
  });
  return traits;
}
