// What a model's files say about its tokenizer. transformers 5 does not run tokenizer.json as it stands: for the classes
// below it keeps the vocabulary, and builds the other steps anew from tokenizer_config.json. So does this file.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, PinringError } from '../../errors.ts';

/** The files that a tokenizer is read from. It needs one of the first two. */
export const TOKENIZER_FILES = [
  'tokenizer.json',
  'vocab.txt',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'added_tokens.json',
  'config.json',
];

// biome-ignore lint/suspicious/noExplicitAny: each kind of step has keys of its own
export type Json = Record<string, any>;

/** A token that is found in the text before the text is split into words. */
export interface AddedToken {
  content: string;
  /** Absent if it is the vocabulary's. */
  id?: number;
  normalized?: boolean;
  single_word?: boolean;
  lstrip?: boolean;
  rstrip?: boolean;
}

/** The steps are in the format of tokenizer.json, with sequences flattened. */
export interface Description {
  added: AddedToken[];
  normalizers: Json[];
  preTokenizers: Json[];
  model: Json;
  postProcessors: Json[];
  /** Whether the model is told which text of a pair each token is from. */
  hasTypes: boolean;
}

export function unsupported(what: string): PinringError {
  return new PinringError('UNSUPPORTED', `This model's tokenizer has ${what}, which pinring does not support.`);
}

const FAMILIES = {
  bert: /^(bert|distilbert|electra|mobilebert|squeezebert|convbert|nomic_bert)$/,
  mpnet: /^mpnet$/,
  roberta: /^roberta$/,
  xlmRoberta: /^xlm-?roberta$/,
};
type Family = keyof typeof FAMILIES;

const ANGLED = { bos: '<s>', eos: '</s>', sep: '</s>', cls: '<s>', unk: '<unk>', pad: '<pad>', mask: '<mask>' };
const SPECIAL_TOKENS: Record<Family, Json> = {
  bert: { unk: '[UNK]', sep: '[SEP]', pad: '[PAD]', cls: '[CLS]', mask: '[MASK]' },
  mpnet: { ...ANGLED, unk: '[UNK]' },
  roberta: ANGLED,
  xlmRoberta: ANGLED,
};

function read<T>(path: string, parse: (text: string) => T): T | undefined {
  try {
    return existsSync(path) ? parse(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path))) : undefined;
  } catch (cause) {
    throw new PinringError('MODEL_LOAD_FAILED', `${path} cannot be read: ${messageOf(cause)}`, { cause });
  }
}

const readJson = (folder: string, file: string) => read<Json>(join(folder, file), JSON.parse);

function readVocabulary(folder: string, family: Family | undefined): Json {
  const lines = read(join(folder, 'vocab.txt'), (text) => text.replace(/\r?\n$/, '').split(/\r\n?|\n/));
  if (!lines || (family !== 'bert' && family !== 'mpnet')) {
    const remedy = 'In Python, AutoTokenizer.from_pretrained(model).save_pretrained(folder) writes one.';
    throw new PinringError('MODEL_LOAD_FAILED', `${folder} has no tokenizer.json. ${remedy}`);
  }
  return { model: { vocab: Object.fromEntries(lines.map((line, id) => [line.trimEnd(), id])) } };
}

function flatten(step: Json | null | undefined, key: string): Json[] {
  if (!step) return [];
  return step.type === 'Sequence' ? step[key].flatMap((inner: Json) => flatten(inner, key)) : [step];
}

const asToken = (token: string | AddedToken): AddedToken => (typeof token === 'string' ? { content: token } : token);

/** By role, such as `cls`. */
function specialTokens(config: Json, family: Family | undefined): Record<string, AddedToken> {
  const named = Object.entries(config).filter(([key, it]) => key.endsWith('_token') && typeof it !== 'boolean');
  const tokens = { ...(family && SPECIAL_TOKENS[family]) };
  for (const [key, token] of named) tokens[key.slice(0, -'_token'.length)] = token;
  return Object.fromEntries(Object.entries(tokens).flatMap(([role, token]) => (token ? [[role, asToken(token)]] : [])));
}

/** A later source takes the place of an earlier one. */
function addedTokens(folder: string, file: Json, config: Json, special: AddedToken[]): AddedToken[] {
  const extra = Object.values<string>({ ...config.additional_special_tokens, ...config.extra_special_tokens });
  const named = [...special, ...extra.map(asToken)];
  const plain = Object.entries(readJson(folder, 'added_tokens.json') ?? {}).map(([content, id]) => {
    return { content, id, normalized: !named.some((token) => token.content === content) };
  });
  const configured = Object.entries<Json>(config.added_tokens_decoder ?? {}).map(([id, it]) => ({ ...it, id: +id }));
  const tokens: AddedToken[] = [...named, ...plain, ...(file.added_tokens ?? []), ...configured];
  return [...new Map(tokens.map((token) => [token.content, token])).values()];
}

function rebuild(family: Family, saved: Description, config: Json, special: Record<string, AddedToken>) {
  const { vocab, merges } = saved.model;
  const token = (role: string): string => {
    if (!special[role]) throw unsupported(`no ${role}_token`);
    return special[role].content;
  };
  const frame = (type: string, cls = 'cls', sep = 'sep') => [{ type, cls: [token(cls)], sep: [token(sep)] }];
  if (family === 'roberta') {
    return {
      normalizers: [],
      preTokenizers: [{ type: 'ByteLevel', add_prefix_space: config.add_prefix_space ?? false }],
      model: { type: 'BPE', vocab, merges },
      postProcessors: frame('RobertaProcessing'),
    };
  }
  if (family === 'xlmRoberta') {
    const prepend_scheme = config.add_prefix_space === false ? 'never' : 'always';
    return {
      normalizers: saved.normalizers.filter(({ type }) => type === 'Precompiled'),
      preTokenizers: [{ type: 'WhitespaceSplit' }, { type: 'Metaspace', replacement: '▁', prepend_scheme }],
      model: { type: 'Unigram', vocab, unk_id: 3 },
      postProcessors: frame('RobertaProcessing', 'bos', 'eos'),
    };
  }
  const { do_lower_case: lowercase = true, tokenize_chinese_chars: handle_chinese_chars = true } = config;
  const { strip_accents } = config;
  return {
    normalizers: [{ type: 'BertNormalizer', clean_text: true, handle_chinese_chars, strip_accents, lowercase }],
    preTokenizers: [{ type: 'BertPreTokenizer' }],
    model: { type: 'WordPiece', vocab, unk_token: token('unk') },
    postProcessors: frame(family === 'bert' ? 'BertProcessing' : 'RobertaProcessing'),
  };
}

/** `lowerCase` is sentence-transformers' `do_lower_case`. */
export function describeTokenizer(folder: string, lowerCase: boolean): Description {
  const config = readJson(folder, 'tokenizer_config.json') ?? {};
  if (!config.added_tokens_decoder) Object.assign(config, readJson(folder, 'special_tokens_map.json'));
  if (config.split_special_tokens) throw unsupported('split_special_tokens');
  const { tokenizer_class, model_type = '' } = readJson(folder, 'config.json') ?? {};
  const name = (config.tokenizer_class ?? tokenizer_class ?? model_type).replace(/Tokenizer(Fast)?$/, '').toLowerCase();
  const family = (Object.keys(FAMILIES) as Family[]).find((it) => FAMILIES[it].test(name));

  const file = readJson(folder, 'tokenizer.json') ?? readVocabulary(folder, family);
  if (!file.model?.vocab) throw unsupported('no vocabulary in tokenizer.json');
  if ((config.truncation_side ?? file.truncation?.direction)?.toLowerCase() === 'left') {
    throw unsupported('truncation on the left');
  }
  const special = specialTokens(config, family);
  const description: Description = {
    added: addedTokens(folder, file, config, Object.values(special)),
    normalizers: flatten(file.normalizer, 'normalizers'),
    preTokenizers: flatten(file.pre_tokenizer, 'pretokenizers'),
    model: file.model,
    postProcessors: flatten(file.post_processor, 'processors'),
    hasTypes: config.model_input_names?.includes('token_type_ids') ?? (family === 'bert' || name.startsWith('deberta')),
  };
  if (family) Object.assign(description, rebuild(family, description, config, special));
  const { normalizers } = description;
  if (lowerCase && !normalizers.some(({ type }) => type === 'Lowercase')) normalizers.unshift({ type: 'Lowercase' });
  return description;
}
