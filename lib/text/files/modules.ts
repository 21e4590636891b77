// What sentence-transformers does with an encoder's output, read from the files that it saves.
import { posix } from 'node:path';
import { isObject, show } from '../../check.ts';
import type { Source } from '../hub.ts';
import type { Activation } from './architecture.ts';
import { readJson, Settings, unsupported } from './settings.ts';

/** By the flag that older files set for each. */
const POOLINGS = {
  pooling_mode_mean_tokens: 'mean',
  pooling_mode_cls_token: 'cls',
  pooling_mode_max_tokens: 'max',
  pooling_mode_lasttoken: 'lasttoken',
  pooling_mode_mean_sqrt_len_tokens: 'mean_sqrt_len_tokens',
  pooling_mode_weightedmean_tokens: 'weightedmean',
} as const;
export type Pooling = (typeof POOLINGS)[keyof typeof POOLINGS];

/** One thing that happens to a pooled vector. `dimensions` is its length afterwards. */
export type Step = { dimensions: number } & (
  | { kind: 'dense'; file: string; name: string; hasBias: boolean }
  | { kind: Activation | 'normalize' | 'cut' }
);

export interface Module {
  type: string;
  path: string;
}

const ACTIVATIONS: Record<string, Activation> = {
  Identity: 'identity',
  Tanh: 'tanh',
  Sigmoid: 'sigmoid',
  ReLU: 'relu',
  GELU: 'gelu',
};
const NAME_KEYS = ['module_input_name', 'module_output_name'];

/** From the name of a PyTorch class. */
export function activationIn(settings: Settings, key: string, otherwise: Activation): Activation {
  if (settings.values[key] === undefined) return otherwise;
  const name = /^torch\.nn\.(?:.*\.)?(\w+)$/.exec(String(settings.values[key]))?.[1] ?? '';
  if (Object.hasOwn(ACTIVATIONS, name)) return ACTIVATIONS[name];
  throw settings.refusal(key);
}

/** Undefined without modules.json. The first module is the transformer. */
export async function readModules(source: Source): Promise<Module[] | undefined> {
  const listed = await readJson(source, 'modules.json');
  if (listed === undefined) return undefined;
  const modules = [listed].flat().map((module) => {
    const { type, path = '' } = isObject(module) ? module : {};
    const name = /^sentence_transformers\.(?:.*\.)?(\w+)$/.exec(String(type))?.[1];
    if (!name) throw unsupported(`The model's modules.json has ${show(type)}, and pinring runs no code of a model's.`);
    return { type: name, path: String(path) };
  });
  if (modules[0]?.type === 'Transformer') return modules;
  throw unsupported(`The model's modules.json starts with ${show(modules[0]?.type)}, and pinring needs a Transformer.`);
}

export async function readPooling(
  source: Source,
  module?: Module,
): Promise<{ pooling: Pooling; poolsPrompt: boolean }> {
  const file = posix.join(module?.path ?? '', 'config.json');
  const values = module?.type === 'Pooling' && (await readJson(source, file));
  if (!values) throw unsupported("The model's second module must be Pooling, with its config.json.");
  const flags = Object.keys(POOLINGS) as (keyof typeof POOLINGS)[];
  const settings = new Settings(file, values);
  settings.only(...flags, 'pooling_mode', 'include_prompt', 'embedding_dimension', 'word_embedding_dimension');
  settings.values.pooling_mode ??= flags.filter((flag) => settings.values[flag]).map((flag) => POOLINGS[flag]);
  const modes = [settings.values.pooling_mode].flat();
  if (modes.length < 2) settings.values.pooling_mode = modes[0];
  return {
    pooling: settings.choice<Pooling>('pooling_mode', ...Object.values(POOLINGS)),
    poolsPrompt: settings.choice('include_prompt', true, false),
  };
}

/** The steps of the modules after the pooling. */
export async function readSteps(source: Source, modules: Module[], width: number): Promise<Step[]> {
  const steps: Step[] = [];
  for (const { type, path } of modules) {
    if (type !== 'Normalize' && type !== 'Dense')
      throw unsupported(`The model has a module of type ${type}. After pooling, pinring has Dense and Normalize.`);
    const settings = await Settings.read(source, posix.join(path, 'config.json'));
    for (const key of NAME_KEYS) settings.choice(key, 'sentence_embedding');
    if (type === 'Normalize') {
      settings.only(...NAME_KEYS);
      steps.push({ kind: 'normalize', dimensions: steps.at(-1)?.dimensions ?? width });
      continue;
    }
    settings.only(...NAME_KEYS, 'in_features', 'out_features', 'bias', 'activation_function', 'use_residual');
    settings.choice('use_residual', false);
    const file = await source.get(posix.join(path, 'model.safetensors'));
    if (!file)
      throw unsupported(`The model's ${path} has no model.safetensors. Save it again with sentence-transformers.`);
    const dimensions = settings.number('out_features');
    steps.push(
      { kind: 'dense', file, name: 'linear', hasBias: settings.choice('bias', true, false), dimensions },
      { kind: activationIn(settings, 'activation_function', 'tanh'), dimensions },
    );
  }
  return steps;
}
