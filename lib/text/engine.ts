// A text model's pipeline, in the process that has the device.

import job from 'inline:./text.job.ts';
import { availableParallelism } from 'node:os';
import { findDeviceLater } from '../device/devices.ts';
import { hasCode, PinringError } from '../errors.ts';
import type { Pipeline } from '../pipeline/pipeline-types.ts';
import type { Engine, EngineContext } from '../service/core/types.ts';
import type { Description } from './files/description.ts';
import { unsupported } from './files/settings.ts';
import type { Item, Plan, Precision, Vectors } from './plan.ts';
import { roundTokens, SMALL_TOKENS } from './shapes.ts';
import type * as TextJob from './text.job.ts';

export interface Params extends Description {
  precision: Precision | undefined;
  truncate: boolean;
}

/** A model with fewer weights than this in its layers needs more producers to fill its runs. */
const SMALL_MODEL_WEIGHTS = 30e6;
/** Below this many items, a task goes to its producer as it is. */
const FEW_ITEMS = 8;

const isSmall = ({ bert, width }: Description): boolean =>
  bert !== undefined && 12 * width * width * bert.layers < SMALL_MODEL_WEIGHTS;

// Larger tasks would gain a GPU little, and make later calls wait. On the CPU, attention costs the square of a run's tokens.
const taskTokensFor = (model: Description, onGpu: boolean): number => (!onGpu ? 384 : model.bert ? 32_768 : 8192);

async function planFor(params: Params, { devices }: EngineContext<Plan>): Promise<Plan> {
  const kinds = new Set(await Promise.all(devices.map(async (name) => (await findDeviceLater(name)).kind)));
  if (kinds.size > 1) throw new RangeError('The devices of a text model must be all GPUs, or all the CPU device.');
  const onGpu = kinds.has('cuda');
  const best = onGpu && params.bert ? 'float16' : 'float32';
  if (params.precision === 'float16' && best !== 'float16')
    throw unsupported("precision 'float16' needs a GPU and a model of the BERT family. Leave it out.");
  const taskTokens = taskTokensFor(params, onGpu);
  // A task's tokens are only estimated, so a run has room for more.
  const runTokens = roundTokens(Math.max(1.25 * taskTokens, params.maxTokens));
  return { ...params, onGpu, precision: params.precision ?? best, taskTokens, runTokens };
}

function countProducers(plan: Plan, devices: number): number {
  const wanted = plan.onGpu ? devices * (isSmall(plan) ? 8 : 4) : 1;
  return Math.max(1, Math.min(wanted, availableParallelism() - 2 - devices));
}

// A chunk's error holds its task, which is the callers' texts, and errors get logged.
function throwWithoutTexts(error: Error): never {
  Reflect.deleteProperty(error, 'task');
  throw hasCode(error, 'CHUNK_FAILED') ? (error.cause ?? error) : error;
}

async function runAll(pipe: Pipeline<typeof TextJob>, plan: Plan, items: Item[]): Promise<Vectors> {
  const task = items.length < FEW_ITEMS ? items : Buffer.from(JSON.stringify(items));
  const { meta, output } = await pipe.submit(task).catch(throwWithoutTexts);
  const { vectors } = output;
  let sum = 0;
  for (let i = 0; i < vectors.length; i++) sum += vectors[i];
  // One text's overflow spoils the whole run. The service then tries its halves, until that text fails alone.
  if (!Number.isFinite(sum)) {
    const remedy = plan.precision === 'float16' ? " Load the model with precision: 'float32'." : '';
    throw new PinringError('MODEL_FAILED', `The model's values overflowed ${plan.precision} on this text.${remedy}`);
  }
  if (meta.lengths.length === items.length) return { vectors, lengths: meta.lengths, paddedTokens: meta.tokens };

  const rest = await runAll(pipe, plan, items.slice(meta.lengths.length));
  const all = new Float32Array(vectors.length + rest.vectors.length);
  all.set(vectors);
  all.set(rest.vectors, vectors.length);
  return { vectors: all, lengths: meta.lengths.concat(rest.lengths), paddedTokens: meta.tokens + rest.paddedTokens };
}

/** The largest run sizes ONNX Runtime's memory. The small ones get their graphs, since a lone call gains most from those. */
async function warm(run: (items: Item[]) => Promise<Vectors>, plan: Plan, copies: number): Promise<void> {
  // It leaves room for the special tokens.
  const text = (tokens: number): string => 'a '.repeat(Math.max(0, Math.min(tokens, plan.maxTokens) - 5));
  const onEach = (items: Item[]): Promise<Vectors[]> => Promise.all(Array.from({ length: copies }, () => run(items)));
  if (plan.onGpu) {
    await onEach(Array(Math.ceil(plan.taskTokens / plan.maxTokens)).fill(text(Infinity)));
    for (let tokens = SMALL_TOKENS; tokens >= 16; tokens /= 2)
      for (let lap = 0; lap < 2; lap++) await onEach([text(tokens)]);
  }

  // Without its fused kernels, ONNX Runtime's attention would mix the texts of a run and say nothing.
  const alone = (await run(['the cat'])).vectors;
  const beside = (await run([text(12), 'the cat'])).vectors.subarray(plan.dimensions);
  const difference = Math.hypot(...alone.map((value, at) => value - beside[at]));
  if (difference > 0.03 * Math.max(Math.hypot(...alone), plan.dimensions === 1 ? 1 : 0))
    throw unsupported(`With this ONNX Runtime, the texts in one run of ${plan.file} affect each other.`);
}

export async function open(params: Params, context: EngineContext<Plan>): Promise<Engine<Plan, Item[], Vectors>> {
  const plan = await planFor(params, context);
  const consumers = [...context.devices];
  const producers = countProducers(plan, consumers.length);
  const lanes = producers + 3 * consumers.length;
  const options = {
    params: plan,
    consumers,
    producers,
    slots: lanes,
    ordered: false,
    zeroOutput: false,
    timeLegs: false,
  };
  const pipe = await context.pipeline<typeof TextJob>(job, options).catch((error: Error) => {
    // That a worker failed says nothing to someone who has started none.
    throw error.cause ?? error;
  });
  const run = (items: Item[]): Promise<Vectors> => runAll(pipe, plan, items);
  try {
    await warm(run, plan, consumers.length);
  } catch (error) {
    await pipe.abort();
    throw error;
  }
  return { info: plan, lanes, run, closed: pipe.closed, close: () => pipe.close() };
}
