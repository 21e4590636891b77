// Seeded texts that are made to find faults in a tokenizer.
import { awkward } from './corpus.ts';

const FRAGMENTS = [
  ...awkward.flatMap((text) => text.slice(0, 120).split(' ')),
  ...'the of and unbelievable tokenization Hello WORLD I 7 2024 x'.split(' '),
  ..."[MASK] [CLS] [SEP] [UNK] <mask> <s> </s> <unk> [ ] < > MASK mask 's 't 're 'll ' ## ▁".split(' '),
  ...'!"#$%&()*+,-./:;=?@\\^_`{|}~',
  ...'\0\x01\x0b\x0c\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd',
  ...'\u0301\u0323\u0302\u0338\u0344\u0600\u093c\u0e33\u3099\uff9e\ufe0fΣİªßǆ≮\u037e\u1fef',
];
const GAPS = [' ', ' ', ' ', '', '', '', '  ', '\n', '\t', '\r\n', ' \n ', '\n\n'];

export function randomTexts(count: number, seed: number): string[] {
  const below = (limit: number) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * limit);
  };
  const fragment = () => {
    const dice = below(200);
    const known = FRAGMENTS[below(FRAGMENTS.length)];
    if (dice < 20) return String.fromCodePoint(below([0x80, 0x800, 0x3400, 0x10000][below(4)]));
    return dice < 22 ? known.repeat(below(dice === 20 ? 30 : 600)) : known;
  };
  return Array.from({ length: count }, () => {
    const gaps = below(8) === 0 ? [''] : GAPS;
    return Array.from({ length: below(below(10) === 0 ? 300 : 14) }, () => gaps[below(gaps.length)] + fragment()).join(
      '',
    );
  });
}

/** The code points from `start` to `end`, each put in place of X, with `perText` of them in a text. */
export function everyCharacter(start: number, end: number, pattern: string, perText: number): string[] {
  const words = Array.from({ length: end - start }, (_, i) => pattern.split('X').join(String.fromCodePoint(start + i)));
  return Array.from({ length: Math.ceil(words.length / perText) }, (_, i) =>
    words.slice(i * perText, (i + 1) * perText).join(' '),
  );
}

/** Texts of about `length` characters that have few tokens for their size, or no spaces. */
export function hugeTexts(length: number): string[] {
  const runs = ['a', 'word ', ' ', '\n', '\0', '天气', 'aZ3+/', '🫠', '\u0301', 'ab\u200b', ' \x01', 'ภาษา', '.'];
  return runs.map((run) => `Before ${run.repeat(length / run.length)} after it.`);
}
