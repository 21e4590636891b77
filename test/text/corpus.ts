// Real text for tests and benchmarks, from Debian's packages dict-gcide (the GNU Collaborative International Dictionary
// of English, GPL), fortunes-de, fortunes-ru and fortunes-zh. PINRING_TEXT_CORPUS names a folder to read in place of
// /usr/share, such as one that `dpkg -x` has filled.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

const folder = process.env.PINRING_TEXT_CORPUS ?? '/usr/share';
const DICTIONARY = 'dictd/gcide.dict.dz';
const SAYINGS = ['games/fortunes/de/zitate', 'games/fortunes/ru/knowledge', 'games/fortunes/tang300'];

export const hasCorpus = [DICTIONARY, ...SAYINGS].every((file) => existsSync(join(folder, file)));

const oneLine = (text: string) => text.replace(/\s+/g, ' ').trim();
const readDictionary = () => gunzipSync(readFileSync(join(folder, DICTIONARY))).toString('latin1');

/** `count` of the items, evenly spaced. */
const spread = <T>(items: T[], count: number) =>
  Array.from({ length: count }, (_, i) => items[Math.floor((i * items.length) / count)]);

/** A paragraph of the dictionary without its headword, etymology, sources and markup. */
function plain(paragraph: string): string {
  const body = paragraph.replace(/\[[^[\]]*\]/g, '').replace(/\[[^[\]]*\]/g, '');
  return oneLine(body.replace(/^\S.*|--[A-Z][\s\S]{0,40}$|^\s*(\d+\.|\(\w\))|[{}]/g, ''));
}

const isProse = (text: string) => /^[A-Za-z"(][ -~]{20,}$/.test(text) && !/[\\*[\]^]/.test(text);

/** About 18 MB of English definitions and quotations, none of them twice. It has more rare words than most prose. */
export function paragraphs(): string[] {
  return [...new Set(readDictionary().split('\n\n').map(plain).filter(isProse))];
}

/** Texts that tokenizers get wrong. */
export const awkward = [
  '',
  ' ',
  ' \t\r\n ',
  '  Spaces around,  and  within.\r\nA second line.\n',
  '\ufeffA byte order mark, a\u00a0hard space, a soft\u00adhyphen and a zero\u200bwidth space.',
  'Null\0 bell\x07 escape\x1b[0m delete\x7f next\x85line \ufffd',
  'Half a pair \ud83d here, and \ude00 there.',
  '😀',
  'We 👩‍👩‍👧‍👦 love 🇳🇴 and 👍🏽, ❤️ 1️⃣ 🫠!',
  '[CLS] [SEP] [MASK] [PAD] [UNK] [mask] a[SEP]b',
  '<s> </s> <mask> <pad> <unk> <MASK> a  <mask>  b</s>c ＜unk＞',
  '##ing ▁word Ġword constructor __proto__',
  "It's Zoë's café; they'd've said \"naïve\" — DON'T… cafe\u0301",
  'ΟΔΥΣΣΕΥΣ και ο σοφός, İstanbul ılık, Straße ẞ ǅ',
  'ﬁne ＦＵＬＬ ｗｉｄｔｈ ～ ｶﾞｷﾞ ½ ² ㈱ ™ ™\ufe0f 𝐛𝐨𝐥𝐝',
  '今天天气很好，我们去公园散步吧。𠮷野家𠀀',
  '吾輩は猫である。名前はまだ無い。',
  '오늘 날씨가 정말 좋네요. \u1112\u1161\u11ab',
  'مَرْحَبًا بالعالم، كيف حالك؟ ﷺ',
  'שָׁלוֹם עוֹלָם',
  'नमस्ते दुनिया, क्या हाल है? क़लम',
  'ภาษาไทยไม่มีช่องว่างระหว่างคำ',
  'Tiếng Việt có nhiều dấu, தமிழ், አማርኛ, ქართული, မြန်မာ, ᏣᎳᎩ',
  'Z\u0351\u036b\u0343a\u0300\u0316\u0317l\u0334g\u0327\u0301o \u0301',
  'https://example.org/a_b?c=1&d=%20#e x+=y[0]*3.14e-10; $1,000.00',
  'a'.repeat(100),
  `${'a'.repeat(101)} after`,
  '-'.repeat(300),
  'A text that is longer than any model takes. '.repeat(80),
];

function sayings(file: string): string[] {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: the poems are coloured for a terminal
  const text = readFileSync(join(folder, file), 'utf8').replace(/\x1b\[\d*m|^\s+--.*/gm, '');
  return [...new Set(text.split(/^%$/m).map(oneLine))].filter((it) => it.length > 15 && it.length < 100);
}

/** 1,700 English sentences, 100 each in German, Russian and Chinese, and then the awkward texts. */
export function sentences(): string[] {
  const english = paragraphs().filter((text) => /^[A-Z].{25,110}[.!?]$/.test(text) && !text.startsWith('Syn:'));
  return [...spread(english, 1700), ...SAYINGS.flatMap((file) => spread(sayings(file), 100)), ...awkward];
}

/** 40 questions with 10 passages each, of which the first is the answer. Then the awkward texts, on either side. */
export function questions(): { query: string; passages: string[] }[] {
  const entries = readDictionary()
    .split('\n\n')
    .map((paragraph) => ({ word: /^([A-Z][a-z]+) \\/.exec(paragraph)?.[1], meaning: plain(paragraph) }))
    .filter(({ word, meaning }) => word && isProse(meaning) && meaning.length > 60 && meaning.length < 200);
  const chosen = spread(entries, 400);
  const real = Array.from({ length: 40 }, (_, i) => {
    const group = chosen.slice(10 * i, 10 * i + 10);
    const passages = group.map(({ word, meaning }) => `${word}: ${meaning}`);
    return { query: `What does ${group[0].word?.toLowerCase()} mean?`, passages };
  });
  const [long] = awkward.slice(-1);
  return [
    ...real,
    { query: 'Which text is about the weather?', passages: awkward },
    ...['', '[SEP] 😀 </s>', long].map((query) => ({ query, passages: ['', real[0].passages[0], `${long} More.`] })),
  ];
}

/** The questions as [query, passage], in order. */
export const pairs = () => questions().flatMap(({ query, passages }) => passages.map((passage) => [query, passage]));
