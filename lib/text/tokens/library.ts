// The parts of @huggingface/tokenizers that are used. Its own declarations do not resolve under Node's rules for modules.
import * as tokenizers from '@huggingface/tokenizers';

interface Library {
  SequenceNormalizer: new (config: { normalizers: object[] }) => { normalize(text: string): string };
  SplitPreTokenizer: new (config: object) => { pre_tokenize_text(text: string): string[] };
  BPE: new (config: object) => (words: string[]) => string[];
}

export const { SequenceNormalizer, SplitPreTokenizer, BPE } = tokenizers as unknown as Library;
