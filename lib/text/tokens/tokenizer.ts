import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Tokenizer as Library } from '@huggingface/tokenizers';

export interface Tokenizer {
  /** Writes the ids, special tokens included, and their types from index `at`. Returns how many: at most `maxTokens`. */
  encode(text: string, pair: string | undefined, ids: Int32Array, types: Uint8Array, at: number): number;
  /** Whether the last call left tokens out. */
  wasCut: boolean;
}

export function openTokenizer(folder: string, settings: { maxTokens: number; lowerCase: boolean }): Tokenizer {
  const library = new Library(JSON.parse(readFileSync(join(folder, 'tokenizer.json'), 'utf8')), {});
  const split = (text: string) => library.tokenize(settings.lowerCase ? text.toLowerCase() : text);
  const frame = (a: string[], b?: string[]) => library.post_processor!.post_process(a, b ?? null, true);
  return {
    wasCut: false,
    encode(text, pair, ids, types, at) {
      const first = split(text);
      const second = pair === undefined ? undefined : split(pair);
      const room = settings.maxTokens - frame([], second && []).tokens.length;
      this.wasCut = first.length + (second?.length ?? 0) > room;
      while (first.length + (second?.length ?? 0) > room)
        (second && second.length > first.length ? second : first).pop();
      const { tokens, token_type_ids } = frame(first, second);
      tokens.forEach((token: string, i: number) => {
        ids[at + i] = library.token_to_id(token) ?? library.model!.unk_token_id!;
        types[at + i] = token_type_ids![i];
      });
      return tokens.length;
    },
  };
}
