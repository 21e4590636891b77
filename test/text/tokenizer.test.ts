// Compares ids with those of transformers in Python, for real tokenizers and for changed copies of them.
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { openSource } from '../../lib/text/hub.ts';
import { TOKENIZER_FILES } from '../../lib/text/tokens/description.ts';
import { prefixFor } from '../../lib/text/tokens/prefix.ts';
import { openTokenizer } from '../../lib/text/tokens/tokenizer.ts';
import { failureOf, scratchFolder } from '../support/index.ts';
import { awkward } from './corpus.ts';
import { pythonHas, referenceIds } from './reference.ts';
import { everyCharacter, hugeTexts, randomTexts } from './tokenizer-inputs.ts';

/** PINRING_FUZZ_TEXTS=20000 makes a long run, which also tries every character. */
const COUNT = Number(process.env.PINRING_FUZZ_TEXTS ?? 200);
const isLongRun = 'PINRING_FUZZ_TEXTS' in process.env;

const scratch = scratchFolder();
afterAll(scratch.remove);
let folders = 0;

/** A new folder. Each of `files` is a text, a value for JSON, a function that changes the JSON, or null for no file. */
function folderWith(files, original?) {
  const folder = join(scratch.path, String(folders++));
  mkdirSync(folder);
  for (const [file, path] of original ?? []) copyFileSync(path, join(folder, file));
  for (let [file, content] of Object.entries<unknown>(files)) {
    const path = join(folder, file);
    if (typeof content === 'function') {
      const json = JSON.parse(readFileSync(path, 'utf8'));
      content(json);
      content = json;
    }
    if (content === null) rmSync(path);
    else writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  }
  return folder;
}

/** Gives [ids, types, wasCut] for a text or a pair, and checks that nothing else is written. */
function encoderOf(folder, maxTokens, lowerCase = false) {
  const tokenizer = openTokenizer(folder, { maxTokens, lowerCase });
  const [ids, types] = [new Int32Array(maxTokens + 3), new Uint8Array(maxTokens + 3)];
  return (input) => {
    const [text, pair] = typeof input === 'string' ? [input] : input;
    const end = 2 + tokenizer.encode(text, pair, ids.fill(-7), types.fill(7), 2);
    if (ids[1] !== -7 || ids[end] !== -7 || types[1] !== 7 || types[end] !== 7) throw new Error('It wrote outside.');
    return [[...ids.subarray(2, end)], [...types.subarray(2, end)], tokenizer.wasCut];
  };
}

describe('a small vocabulary', () => {
  const vocabulary = '[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n##a\n##b\n';
  const small = (files = {}) =>
    folderWith({ 'vocab.txt': vocabulary, 'config.json': { model_type: 'bert' }, ...files });

  test('reads the same with a byte order mark and CRLF', () => {
    const files = {
      'vocab.txt': `\ufeff${vocabulary.replaceAll('\n', '\r\n')}`,
      'tokenizer_config.json': '\ufeff{}\r\n',
    };
    for (const folder of [small(), small(files), small({ 'vocab.txt': vocabulary.replaceAll('\n', '\r') })]) {
      expect(encoderOf(folder, 16)('[PAD] Ab c')[0]).toEqual([2, 0, 5, 8, 1, 3]);
    }
  });

  test('stays right while the cache fills and starts again', () => {
    const encode = encoderOf(small(), 32);
    let wrong = 0;
    for (let i = 0; i < 200_000; i++) {
      const bits = (i % 3 === 0 ? i % 50 : i).toString(2);
      const ids = [...bits].map((bit, at) => (at === 0 ? 5 : 7) + Number(bit));
      if (`${encode(bits.replaceAll('0', 'a').replaceAll('1', 'b'))[0]}` !== `2,${ids},3`) wrong++;
    }
    expect(wrong).toBe(0);
  });

  const custom = (parts) => ({
    'config.json': {},
    'tokenizer.json': { model: { vocab: { '[UNK]': 0 }, unk_token: '[UNK]' }, ...parts },
  });
  test.each([
    [{ 'config.json': { model_type: 'roberta' } }, 'MODEL_LOAD_FAILED', /no tokenizer.json.*save_pretrained/],
    [
      { 'tokenizer_config.json': { tokenizer_class: 'BertJapaneseTokenizer' } },
      'MODEL_LOAD_FAILED',
      /no tokenizer.json/,
    ],
    [{ 'tokenizer.json': '{"model' }, 'MODEL_LOAD_FAILED', /tokenizer.json cannot be read/],
    [{ 'tokenizer_config.json': { unk_token: null } }, 'UNSUPPORTED', /unk_token/],
    [{ 'tokenizer.json': {} }, 'UNSUPPORTED', /no vocabulary/],
    [{ 'tokenizer_config.json': { truncation_side: 'left' } }, 'UNSUPPORTED', /on the left/],
    [{ 'tokenizer_config.json': { split_special_tokens: true } }, 'UNSUPPORTED', /split_special_tokens/],
    [custom({ normalizer: { type: 'Nmt' } }), 'UNSUPPORTED', /Nmt/],
    [custom({ pre_tokenizer: { type: 'Split', behavior: 'Contiguous' } }), 'UNSUPPORTED', /Contiguous/],
    [custom({ model: { type: 'WordLevel', vocab: {} } }), 'UNSUPPORTED', /WordLevel/],
  ])('refuses %j by name', async (files, code, words) => {
    const error = await failureOf(() => encoderOf(small(files), 16));
    expect(error.message).toMatch(words);
    expect(error.code).toBe(code);
  });
});

async function download(name) {
  const source = await openSource(name, {});
  const files = await Promise.all(TOKENIZER_FILES.map(async (file) => [file, await source.get(file)]));
  return files.filter(([, path]) => path);
}

const NAMES = [
  'all-MiniLM-L6-v2',
  'all-mpnet-base-v2',
  'all-distilroberta-v1',
  'paraphrase-multilingual-MiniLM-L12-v2',
];
const real = pythonHas('transformers')
  ? await Promise.all(NAMES.map((name) => download(`sentence-transformers/${name}`))).catch(() => [])
  : [];
const [bert, mpnet, roberta, unigram] = real;

const config = (values) => ({ 'tokenizer_config.json': (json) => Object.assign(json, values) });
const asSaved = (change) => ({ ...config({ tokenizer_class: 'PreTrainedTokenizerFast' }), 'tokenizer.json': change });
const adding = (tokens, values = {}) =>
  asSaved((json) => {
    const plain = { single_word: false, lstrip: false, rstrip: false, normalized: true, special: false };
    let id = Object.keys(json.model.vocab).length;
    for (const token of tokens)
      json.added_tokens.push({ ...plain, ...token, id: json.model.vocab[token.content] ?? id++ });
    Object.assign(json, values);
  });
const byteLevel = { type: 'ByteLevel', add_prefix_space: false, trim_offsets: true, use_regex: false };
const Regex = String.raw`(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
const split = { type: 'Split', pattern: { Regex }, behavior: 'Isolated', invert: false };

const variants = {
  BERT: { original: bert, isPublished: true },
  MPNet: { original: mpnet },
  RoBERTa: { original: roberta, isPublished: true },
  'multilingual MiniLM': { original: unigram, isPublished: true },
  'XLM-R, lowered': { original: unigram, files: config({ tokenizer_class: 'XLMRobertaTokenizer' }), lowerCase: true },
  'BERT from vocab.txt': { original: bert, files: { 'tokenizer.json': null, 'added_tokens.json': { lievab: 30522 } } },
  'BERT whose config overrules tokenizer.json': {
    original: bert,
    files: config({ do_lower_case: false, strip_accents: true, tokenize_chinese_chars: false }),
  },
  'BERT with added tokens': {
    original: bert,
    files: adding([{ content: 'É.' }, { content: '#x', normalized: false }]),
  },
  'BERT with added words': {
    original: bert,
    files: adding([{ content: 'the', single_word: true }, { content: '天气' }]),
  },
  'RoBERTa with a prefix space, lowered': {
    original: roberta,
    files: config({ add_prefix_space: true }),
    lowerCase: true,
  },
  'BPE with NFC and tokens of spaces': {
    original: roberta,
    files: adding([{ content: '  ' }, { content: '|x' }], { normalizer: { type: 'NFC' } }),
  },
  'BPE with a pattern of its own': {
    original: roberta,
    files: adding([{ content: 'of', rstrip: true }], {
      pre_tokenizer: { type: 'Sequence', pretokenizers: [split, byteLevel] },
      post_processor: byteLevel,
    }),
  },
  'Unigram with Metaspace alone': {
    original: unigram,
    files: asSaved((json) => {
      const strip = { type: 'Strip', strip_left: false, strip_right: true };
      const replace = { type: 'Replace', pattern: { Regex: ' {2,}' }, content: '▁' };
      json.normalizer = { type: 'Sequence', normalizers: [json.normalizer, strip, replace] };
      json.pre_tokenizer = { type: 'Metaspace', replacement: '▁', prepend_scheme: 'always', split: true };
    }),
  },
};

describe.skipIf(real.length === 0)('gives the ids of Python', () => {
  const cases = Object.entries(variants).map(([name, { original, files, lowerCase, isPublished }], seed) => {
    const texts = [...awkward, ...randomTexts(COUNT, seed)];
    const pairs = texts.slice(0, 30 + COUNT / 5).map((text, i) => [text, texts[(i * 7) % texts.length]]);
    const [long] = awkward.slice(-1);
    const inputs = [
      ...texts,
      ...pairs,
      [long, long],
      [`${long}.`, long],
      [long, `${long}.`],
      `${' '.repeat(3000)}<mask>`,
    ];
    if (isPublished) {
      inputs.push(...hugeTexts(3000));
      inputs.push(...everyCharacter(0, isLongRun ? 0x32000 : 0x800, 'aXb ªX', 10));
    }
    // An odd and an even number of tokens to share between the texts of a pair.
    return { name, original, files, inputs, lowerCase, isPublished, maxTokens: 128 + (seed % 2) };
  });

  let prepared;
  async function prepare() {
    const jobs = cases.map(({ original, files, ...rest }) => ({ ...rest, model: folderWith(files ?? {}, original) }));
    return { jobs, expected: await referenceIds(jobs) };
  }

  test.each(cases.map(({ name }, index) => [name, index]))(
    '%s',
    async (_, index) => {
      prepared ??= prepare();
      const { jobs, expected } = await prepared;
      const { model, maxTokens, lowerCase, inputs, isPublished } = jobs[index];
      const encode = encoderOf(model, maxTokens, lowerCase);
      const differs = (input, i) => JSON.stringify(encode(input)) !== JSON.stringify(expected[index][i]);
      const [shortest] = inputs.filter(differs).sort((a, b) => `${a}`.length - `${b}`.length);
      expect(shortest).toBeUndefined();

      // A run that gives few tokens gives the same ones at any length.
      const huge = hugeTexts(300_000);
      for (const [i, like] of (isPublished ? hugeTexts(3000) : []).entries()) {
        if (encode(like)[0].length < 12) expect(encode(huge[i])).toEqual(encode(like));
      }

      const text = randomTexts(100, index).join(' ');
      const short = encoderOf(model, 8, lowerCase);
      const tails = Array.from({ length: 100 }, (_, i) => text.slice(i * 37));
      expect(tails.filter((tail) => prefixFor(tail, 8).length < 1024).length).toBeGreaterThan(20);
      for (const tail of tails) expect(short(prefixFor(tail, 8))).toEqual(short(tail));
      for (const run of ['{"id":12,"name":"ab"},', '0,', 'aZ3bYxW+/', 'a', '天气', '🫠.']) {
        const whole = `${run.repeat(300_000 / run.length)} after it.`;
        expect(short(prefixFor(whole, 8))).toEqual(short(whole));
        expect(prefixFor(whole, 8).length < whole.length / 2).toBe(/\w\W/.test(run));
      }
      const chinese = '今天天气很好，我们去公园散步吧！'.repeat(1000);
      expect([prefixFor(chinese, 8).length < 200, short(prefixFor(chinese, 8))]).toEqual([true, short(chinese)]);
    },
    isLongRun ? 1_800_000 : 120_000,
  );
});
