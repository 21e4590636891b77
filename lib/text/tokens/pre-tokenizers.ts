// The pre-tokenizers of tokenizer.json, which split a normalised text into words. The patterns are written here because
// JavaScript's \s, which @huggingface/tokenizers uses, is not Python's.

import { PUNCTUATION } from './bert-characters.ts';
import { type Json, unsupported } from './description.ts';
import { SplitPreTokenizer } from './library.ts';

/** `isFirst` says that the text starts where the caller's does. */
export type PreTokenizer = (text: string, isFirst: boolean) => string[];

function matching(source: string): (text: string) => string[] {
  const pattern = new RegExp(source.replaceAll('\\s', '\\p{White_Space}').replaceAll('\\S', '\\P{White_Space}'), 'gu');
  return (text) => text.match(pattern) ?? [];
}

/** A byte that prints stands for itself. The others take the characters from U+0100 on, in order. */
function byteCharacters(): string[] {
  let next = 0x100;
  return Array.from({ length: 256 }, (_, byte) => {
    const character = String.fromCharCode(byte);
    return /[!-~¡-¬®-ÿ]/.test(character) ? character : String.fromCharCode(next++);
  });
}

function byteLevel({ add_prefix_space, use_regex = true }: Json): PreTokenizer {
  const split = matching(String.raw`'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`);
  const characters = byteCharacters();
  const spell = (word: string) => {
    const bytes = /[^\0-\x7f]/.test(word) ? Buffer.from(word).toString('latin1') : word;
    let spelled = '';
    for (let i = 0; i < bytes.length; i++) spelled += characters[bytes.charCodeAt(i)];
    return spelled;
  };
  return (text) => {
    if (add_prefix_space && !text.startsWith(' ')) text = ` ${text}`;
    return (use_regex ? split(text) : [text]).map(spell);
  };
}

/** Older files have `add_prefix_space` in place of `prepend_scheme`. */
export const prependScheme = (step: Json): string =>
  step.prepend_scheme ?? (step.add_prefix_space === false ? 'never' : 'always');

function metaspace(step: Json): PreTokenizer {
  const { replacement, split = true } = step;
  const scheme = prependScheme(step);
  return (text, isFirst) => {
    if (text.includes(' ')) text = text.replaceAll(' ', replacement);
    const prepends = scheme === 'always' || (scheme === 'first' && isFirst);
    if (prepends && !text.startsWith(replacement)) text = replacement + text;
    if (!split || !text.includes(replacement, 1)) return [text];
    const [head, ...rest] = text.split(replacement);
    return [head, ...rest.map((word) => replacement + word)].filter(Boolean);
  };
}

function preTokenizer(step: Json): PreTokenizer {
  if (step.type === 'BertPreTokenizer') return matching(`[^\\s${PUNCTUATION}]+|[${PUNCTUATION}]`);
  if (step.type === 'WhitespaceSplit') return matching('\\S+');
  if (step.type === 'ByteLevel') return byteLevel(step);
  if (step.type === 'Metaspace') return metaspace(step);
  // The package takes every other behaviour for this one.
  if (step.type === 'Split' && step.behavior === 'Isolated' && !step.invert) {
    const library = new SplitPreTokenizer({ ...step, invert: false });
    return (text) => library.pre_tokenize_text(text);
  }
  throw unsupported(`the pre-tokenizer ${step.type}${step.behavior ? ` (${step.behavior})` : ''}`);
}

export function openPreTokenizer(steps: Json[]): PreTokenizer {
  if (steps.length === 0) return (text) => [text];
  return steps.map(preTokenizer).reduce((before, split) => (text, isFirst) => {
    const words = before(text, isFirst);
    return words.length === 1 ? split(words[0], isFirst) : words.flatMap((word, i) => split(word, isFirst && i === 0));
  });
}
