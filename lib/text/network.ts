// Loads a text model onto the consumer's device, and queues its runs.
import { array, type DeviceArray, type Model, type ModelOptions, model, type Tensor } from 'pinring';
import { OnnxWriter } from '../models/onnx-writer.ts';
import type { Fields } from './fields.ts';
import type { Bert } from './files/architecture.ts';
import { unsupported } from './files/settings.ts';
import { writeBert } from './graph/bert.ts';
import { writePooling, writeSteps } from './graph/head.ts';
import { Safetensors } from './graph/safetensors.ts';
import { MAX_TEXTS, type Plan, type Shape } from './plan.ts';
import { SMALL_TOKENS } from './shapes.ts';

export type Network = (inputs: Fields<DeviceArray>, shape: Shape, vectors: DeviceArray) => void;

const EXPORTED_INPUTS = ['input_ids', 'attention_mask', 'token_type_ids'];
// TF32 would round float32 to the precision of float16.
const OPTIONS: ModelOptions = { cuda: { use_tf32: false } };
// The first keeps a sum of squares in float32, where float16 could overflow unnoticed. The second allows flash attention
// (1) and memory-efficient attention (2) at every length, and so rules out the plain kernel, which would read `spread`.
const FUSED = { enable_skip_layer_norm_strict_mode: true, sdpa_kernel: 1 | 2 };

function tensor(data: DeviceArray, ...shape: number[]): Tensor {
  return { data: data.subarray(0, shape[0] * (shape[1] ?? 1)), shape };
}

/** Those of `all` that the model takes. */
function inputsOf(net: Model, all: Record<string, DeviceArray | Tensor>): typeof all {
  return Object.fromEntries(net.inputs.map(({ name }) => [name, all[name]]));
}

async function openBert(plan: Plan & { bert: Bert }, numbers: DeviceArray): Promise<Network> {
  const [graph, weights, type] = [new OnnxWriter(), new Safetensors(plan.file), plan.precision];
  const owners = graph.input('owners', 'int32', ['tokens']);
  const hidden = writeBert(graph, weights, plan, { type, onGpu: plan.onGpu, owners });
  const file = writeSteps(graph, plan, writePooling(graph, plan, { hidden, type, owners }));
  const session = { 'session.model_external_initializers_file_folder_path': weights.folder };
  const net = await model(file, { cuda: { ...OPTIONS.cuda, ...FUSED }, session });
  const spread = plan.onGpu && array(Int32Array, MAX_TEXTS * Math.max(SMALL_TOKENS, plan.maxTokens)).fill(0);
  return ({ ids, places, owners, shares, offsets }, { texts, longest }, vectors) => {
    const inputs = { ids, places, owners, shares: shares.view(Float32Array), numbers: tensor(numbers, texts, 1) };
    net(spread ? { ...inputs, offsets, spread: tensor(spread, texts, longest) } : inputs, { vectors });
  };
}

async function openExported(plan: Plan, numbers: DeviceArray): Promise<Network> {
  const net = await model(plan.file, OPTIONS);
  const odd = net.inputs.find(({ name, onnxType }) => !EXPORTED_INPUTS.includes(name) || onnxType !== 'int64');
  if (odd)
    throw unsupported(`${plan.file} takes '${odd.name}', and pinring gives ${EXPORTED_INPUTS.join(', ')} as int64.`);
  const names = plan.pooling ? ['last_hidden_state', 'token_embeddings'] : ['logits'];
  const output = net.outputs.find(({ name, onnxType }) => names.includes(name) && onnxType === 'float32');
  if (!output) throw unsupported(`${plan.file} has no float32 output named ${names.join(' or ')}.`);

  const graph = new OnnxWriter();
  const hidden = graph.input('hidden', 'float32', [plan.pooling ? 'tokens' : 'texts', plan.width]);
  const owners = plan.pooling && graph.input('owners', 'int32', ['tokens']);
  const pooled = owners ? writePooling(graph, plan, { hidden, type: 'float32', owners }) : hidden;
  const head = await model(writeSteps(graph, plan, pooled), OPTIONS);
  const between = array(Float32Array, plan.runTokens * plan.width);
  return ({ wide, owners, shares }, { tokens, texts, longest }, vectors) => {
    const all = wide.view(BigInt64Array);
    const parts = EXPORTED_INPUTS.map((name, at) => [name, tensor(all.subarray(at * tokens), texts, longest)]);
    const hidden = between.subarray(0, (plan.pooling ? tokens : texts) * plan.width);
    const shape = plan.pooling ? [texts, longest, plan.width] : [texts, 1];
    net(inputsOf(net, Object.fromEntries(parts)), { [output.name]: { data: hidden, shape } });
    head(inputsOf(head, { hidden, owners, shares: shares.view(Float32Array), numbers: tensor(numbers, texts, 1) }), {
      vectors,
    });
  };
}

export function openNetwork(plan: Plan): Promise<Network> {
  const numbers = array(Int32Array.from({ length: MAX_TEXTS }, (_, number) => number));
  return plan.bert ? openBert({ ...plan, bert: plan.bert }, numbers) : openExported(plan, numbers);
}
