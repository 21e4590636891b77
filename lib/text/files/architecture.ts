// What config.json says of a model of the BERT family.
import type { Settings } from './settings.ts';

export type Activation = 'identity' | 'tanh' | 'sigmoid' | 'relu' | 'gelu' | 'gelu_new';
export type Family = 'bert' | 'roberta' | 'distilbert';

export interface Bert {
  family: Family;
  layers: number;
  heads: number;
  /** The width inside a layer's feed-forward part. */
  innerWidth: number;
  activation: Activation;
  epsilon: number;
  positions: number;
  tokenTypes: number;
  /** RoBERTa counts positions from this id, and gives it to each padding token as its position. */
  paddingId: number | undefined;
}

const FAMILIES: Record<string, Family> = {
  bert: 'bert',
  roberta: 'roberta',
  'xlm-roberta': 'roberta',
  camembert: 'roberta',
  distilbert: 'distilbert',
};

export const widthOf = (config: Settings): number =>
  config.number(
    ['dim', 'd_model', 'n_embd'].find((key) => !config.values.hidden_size && config.values[key]) ?? 'hidden_size',
  );

/** Throws UNSUPPORTED for any other architecture, and for a variant that computes something else. */
export function readBert(config: Settings): Bert {
  const type = config.values.model_type as string;
  if (!Object.hasOwn(FAMILIES, type)) throw config.refusal('model_type');
  const family = FAMILIES[type];
  const isDistilled = family === 'distilbert';
  for (const key of ['auto_map', 'quantization_config']) config.choice(key, undefined);
  for (const key of ['is_decoder', 'add_cross_attention']) config.choice(key, false);
  config.choice('is_causal', false);
  config.choice('position_embedding_type', 'absolute');

  const headsKey = isDistilled ? 'n_heads' : 'num_attention_heads';
  const heads = config.number(headsKey);
  // The fused attention kernels have no code for other sizes of a head.
  if (widthOf(config) % (heads * 8) !== 0) throw config.refusal(headsKey);
  const activation = config.choice(
    isDistilled ? 'activation' : 'hidden_act',
    'gelu',
    'gelu_new',
    'gelu_pytorch_tanh',
    'relu',
  );
  return {
    family,
    heads,
    layers: config.number(isDistilled ? 'n_layers' : 'num_hidden_layers'),
    innerWidth: config.number(isDistilled ? 'hidden_dim' : 'intermediate_size'),
    activation: activation === 'gelu_pytorch_tanh' ? 'gelu_new' : (activation as Activation),
    epsilon: isDistilled ? 1e-12 : config.number('layer_norm_eps', 1e-12),
    positions: config.number('max_position_embeddings', 512),
    tokenTypes: isDistilled ? 0 : config.number('type_vocab_size', 2),
    paddingId: family === 'roberta' ? Number(config.values.pad_token_id ?? 1) : undefined,
  };
}
