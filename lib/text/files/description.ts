// Everything that decides a text model's answers, read from its files. It fetches those that the job will need.
import { join, posix } from 'node:path';
import { isObject } from '../../check.ts';
import { hasCode, messageOf, PinringError } from '../../errors.ts';
import type { Source } from '../hub.ts';
import { TOKENIZER_FILES } from '../tokens/description.ts';
import { type Activation, type Bert, type Family, readBert, widthOf } from './architecture.ts';
import { activationIn, type Pooling, readModules, readPooling, readSteps, type Step } from './modules.ts';
import { readJson, Settings, unsupported } from './settings.ts';

/** Plain data, since it goes to workers. */
export interface Description {
  /** Where the tokenizer's files are. */
  folder: string;
  /** The safetensors file of a BERT, and otherwise the model's own ONNX file. */
  file: string;
  bert: Bert | undefined;
  vocabulary: number;
  maxTokens: number;
  lowerCase: boolean;
  /** The length of what the encoder gives for each token, or without `pooling` for each text. */
  width: number;
  pooling: Pooling | undefined;
  /** Whether a prompt's tokens count in the pooling. */
  poolsPrompt: boolean;
  steps: Step[];
  dimensions: number;
  prompts: Record<string, string>;
  defaultPrompt: string;
}

export type Use = 'SentenceTransformer' | 'CrossEncoder';
type Encoder = Pick<Description, 'folder' | 'file' | 'bert' | 'vocabulary' | 'maxTokens' | 'lowerCase' | 'width'>;
type Head = Pick<Description, 'pooling' | 'poolsPrompt' | 'steps'>;

const OLD_NAMES = ['roberta', 'distilbert', 'camembert', 'albert', 'xlm-roberta', 'xlnet'];
/** The hidden layer and the last layer of each family's classifier. */
const CLASSIFIERS: Record<Family, [string, Activation, string]> = {
  bert: ['pooler.dense', 'tanh', 'classifier'],
  roberta: ['classifier.dense', 'tanh', 'classifier.out_proj'],
  distilbert: ['pre_classifier', 'relu', 'classifier'],
};

async function findWeights(source: Source, path: string, config: Settings): Promise<Pick<Encoder, 'file' | 'bert'>> {
  if (await source.get(posix.join(path, 'adapter_config.json')))
    throw unsupported('The model has an adapter_config.json. Merge the adapter into its weights, and save it again.');
  let why = '';
  try {
    const bert = readBert(config);
    const file = await source.get(posix.join(path, 'model.safetensors'));
    if (file) return { file, bert };
  } catch (error) {
    if (!hasCode(error, 'UNSUPPORTED')) throw error;
    why = messageOf(error);
  }
  for (const name of ['onnx/model.onnx', 'model.onnx'].map((it) => posix.join(path, it))) {
    const file = await source.get(name);
    if (!file) continue;
    await source.get(`${name}_data`);
    return { file, bert: undefined };
  }
  const offline = source.isOffline ? ' If it is not all cached, load it once without HF_HUB_OFFLINE.' : '';
  throw unsupported(
    why
      ? `${why} It would need its own onnx/model.onnx, and has none. Export one with sentence-transformers.${offline}`
      : `The model has no model.safetensors. If it has shards or a pytorch_model.bin, save it again as one such file.${offline}`,
  );
}

async function readTransformer(source: Source, path: string, use: Use): Promise<Settings> {
  for (const name of ['bert', ...OLD_NAMES]) {
    const file = posix.join(path, `sentence_${name}_config.json`);
    const values = await readJson(source, file);
    if (!values) continue;
    const settings = new Settings(file, values);
    settings.choice('transformer_task', use === 'CrossEncoder' ? 'sequence-classification' : 'feature-extraction');
    settings.choice('module_output_name', use === 'CrossEncoder' ? 'scores' : 'token_embeddings');
    const { text } = new Settings(file, settings.values.modality_config).values;
    const outputs = [undefined, 'last_hidden_state', 'logits'];
    if (isObject(text) && !outputs.includes(text.method_output_name as string))
      throw settings.refusal('modality_config');
    const known = ['transformer_task', 'module_output_name', 'modality_config', 'unpad_inputs'];
    return settings.only(...known, 'max_seq_length', 'do_lower_case');
  }
  return new Settings('');
}

async function readEncoder(source: Source, path: string, config: Settings, own: Settings): Promise<Encoder> {
  const get = (file: string): Promise<string | undefined> => source.get(posix.join(path, file));
  const [whole, wordsOnly, ...settings] = TOKENIZER_FILES;
  await Promise.all([...settings.map(get), get(whole).then((found) => found ?? get(wordsOnly))]);
  const tokenizer = await Settings.read(source, posix.join(path, 'tokenizer_config.json'));
  tokenizer.choice('auto_map', undefined);
  const { file, bert } = await findWeights(source, path, config);
  const { model_max_length: stated = tokenizer.values.max_len ?? Infinity } = tokenizer.values;
  const positions = config.number('max_position_embeddings', Infinity) - (bert?.paddingId ?? -1) - 1;
  const maxTokens = Math.min(own.number('max_seq_length', Number(stated)), positions);
  if (!Number.isInteger(maxTokens) || maxTokens > 2 ** 17) throw own.refusal('max_seq_length');
  const [vocabulary, lowerCase] = [config.number('vocab_size'), own.choice('do_lower_case', false, true)];
  return { folder: join(source.folder, path), file, bert, vocabulary, maxTokens, lowerCase, width: widthOf(config) };
}

function readClassifier({ file, bert, width }: Encoder, config: Settings, general: Settings): Head {
  if (!/ForSequenceClassification/.test(String(config.values.architectures))) throw config.refusal('architectures');
  if (Object.keys(config.values.id2label ?? {}).length !== 1 && config.values.num_labels !== 1)
    throw unsupported('The model has several labels, and a reranker needs one score for each text.');
  const oldest = activationIn(config, 'sbert_ce_default_activation_function', 'sigmoid');
  const older = activationIn(new Settings(config.file, config.values.sentence_transformers), 'activation_fn', oldest);
  const last: Step = { kind: activationIn(general, 'activation_fn', older), dimensions: 1 };
  if (!bert) return { pooling: undefined, poolsPrompt: true, steps: [last] };
  const [hidden, kind, score] = CLASSIFIERS[bert.family];
  const dense = (name: string, dimensions: number): Step => ({ kind: 'dense', file, name, hasBias: true, dimensions });
  return {
    pooling: 'cls',
    poolsPrompt: true,
    steps: [dense(hidden, width), { kind, dimensions: width }, dense(score, 1), last],
  };
}

function readPrompts(general: Settings): Pick<Description, 'prompts' | 'defaultPrompt'> {
  const prompts = { query: '', document: '', ...new Settings(general.file, general.values.prompts).values };
  if (Object.values(prompts).some((it) => typeof it !== 'string')) throw general.refusal('prompts');
  const name = general.choice<string | undefined>('default_prompt_name', undefined, ...Object.keys(prompts));
  return { prompts, defaultPrompt: name === undefined ? '' : prompts[name as 'query'] };
}

export async function describeModel(source: Source, use: Use): Promise<Description> {
  const saved = await Settings.read(source, 'config_sentence_transformers.json');
  const savedFor = saved.choice<Use>('model_type', 'SentenceTransformer', 'CrossEncoder');
  // As in sentence-transformers, modules that were saved for the other use do not apply.
  const modules = savedFor === use ? await readModules(source) : undefined;
  const general = modules ? saved : new Settings(saved.file);
  const path = modules?.[0].path ?? '';
  const config = await Settings.read(source, posix.join(path, 'config.json'));
  if (!config.values.model_type)
    throw new PinringError(
      'MODEL_LOAD_FAILED',
      `${source.folder} has no config.json with a model_type. Name a text model, or the folder that has its config.json.`,
    );

  let head: Head = { pooling: 'mean', poolsPrompt: true, steps: [] };
  if (use === 'CrossEncoder') {
    if (modules?.[1]) throw unsupported(`The reranker has a module of type ${modules[1].type}, which pinring lacks.`);
  } else if (modules) {
    head = {
      ...(await readPooling(source, modules[1])),
      steps: await readSteps(source, modules.slice(2), widthOf(config)),
    };
  } else if (/ForCausalLM$/.test(String(config.values.architectures)) && config.values.is_causal !== false) {
    head.pooling = 'lasttoken';
  }
  const own = modules ? await readTransformer(source, path, use) : new Settings('sentence_bert_config.json');
  const encoder = await readEncoder(source, path, config, own);
  if (use === 'CrossEncoder') head = readClassifier(encoder, config, general);

  const whole = head.steps.at(-1)?.dimensions ?? encoder.width;
  const dimensions = Math.min(whole, general.number('truncate_dim', whole));
  if (dimensions < whole) head.steps.push({ kind: 'cut', dimensions });
  return { ...encoder, ...head, width: head.pooling ? encoder.width : 1, dimensions, ...readPrompts(general) };
}
