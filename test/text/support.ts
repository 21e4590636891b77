// What the tests of text models share, such as a tiny BERT with random weights that needs no download and no Python.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { openSource } from '../../lib/text/hub.ts';
import { lacks } from '../support/gpu.ts';

export const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';

/** For `skipIf`: whether real models are neither cached nor within reach. */
export const lacksHub = () =>
  lacks(() =>
    openSource(MINILM, {})
      .then((source) => source.get('config.json'))
      .catch(() => false),
  );

const WORDS = 'the a cat dog sat ran on in mat park and then slept ##s ##ing .'.split(' ');
export const VOCABULARY = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]', ...WORDS];
export const sentence = (length, seed = 0) =>
  Array.from({ length }, (_, at) => WORDS[(seed + at * (1 + (seed % 5)) + (at >> 2)) % 13]).join(' ');

const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);
export const norm = (a) => Math.sqrt(dot(a, a));
export const cosine = (a, b) => dot(a, b) / norm(a) / norm(b);

function safetensors(shapes, scale) {
  const index = {};
  const values = [];
  for (const [name, shape] of Object.entries(shapes)) {
    const from = 4 * values.length;
    for (let i = shape.reduce((a, b) => a * b); i > 0; i--)
      values.push(Math.sin(values.length ** 2) * scale(name, i - 1));
    index[name] = { dtype: 'F32', shape, data_offsets: [from, 4 * values.length] };
  }
  const text = Buffer.from(JSON.stringify(index));
  return Buffer.concat([
    Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer),
    text,
    Buffer.from(Float32Array.from(values).buffer),
  ]);
}

/** `files` adds to its files or replaces them. `scale` sizes each weight, by its tensor and its place from the end. */
export function writeTinyModel(folder, { config = {}, files = {}, scale = () => 0.3 } = {}) {
  const layer = (name, ...shape) => ({ [`${name}.weight`]: shape, [`${name}.bias`]: [shape[0]] });
  const at = (name, ...shape) => layer(`encoder.layer.0.${name}`, ...shape);
  const shapes = {
    'embeddings.word_embeddings.weight': [VOCABULARY.length, 16],
    'embeddings.position_embeddings.weight': [64, 16],
    'embeddings.token_type_embeddings.weight': [2, 16],
    ...layer('embeddings.LayerNorm', 16),
    ...Object.assign(
      ...['self.query', 'self.key', 'self.value', 'output.dense'].map((it) => at(`attention.${it}`, 16, 16)),
    ),
    ...at('attention.output.LayerNorm', 16),
    ...at('intermediate.dense', 32, 16),
    ...at('output.dense', 16, 32),
    ...at('output.LayerNorm', 16),
    ...layer('pooler.dense', 16, 16),
    ...layer('classifier', 1, 16),
  };
  const sizes = { hidden_size: 16, num_attention_heads: 2, num_hidden_layers: 1, intermediate_size: 32 };
  const all = {
    'config.json': {
      model_type: 'bert',
      architectures: ['BertForSequenceClassification'],
      num_labels: 1,
      vocab_size: VOCABULARY.length,
      max_position_embeddings: 64,
      ...sizes,
      ...config,
    },
    'vocab.txt': `${VOCABULARY.join('\n')}\n`,
    'model.safetensors': safetensors(shapes, scale),
    ...files,
  };
  for (const [name, contents] of Object.entries(all)) {
    if (contents === null) continue;
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const isJson = typeof contents !== 'string' && !Buffer.isBuffer(contents);
    writeFileSync(join(folder, name), isJson ? JSON.stringify(contents, null, 1) : contents);
  }
  return folder;
}
