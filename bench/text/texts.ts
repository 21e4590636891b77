// Real English, cut into texts of realistic lengths. No passage is in two of them.
import { paragraphs } from '../../test/text/corpus.ts';

export { hasCorpus } from '../../test/text/corpus.ts';

export const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';
export const SHORT_TEXT = 'How many people live in the capital of Norway, and how old is it?';
/** Measured on these texts with BERT's tokenizer. */
const CHARACTERS_PER_TOKEN = 4;

/** About 45,000. Their tokens are log-normal (mu 4.2, sigma 0.9), from 4 to 512, with a mean near 97. */
export function realTexts(): string[] {
  const prose = paragraphs().join(' ');
  let seed = 1;
  const uniform = (): number => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return (seed + 1) / 2 ** 32;
  };
  const texts: string[] = [];
  for (let from = 0; ; ) {
    const normal = Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
    const tokens = Math.max(4, Math.min(512, Math.exp(4.2 + 0.9 * normal)));
    const to = prose.indexOf(' ', from + (tokens - 3) * CHARACTERS_PER_TOKEN);
    if (to < 0) return texts;
    texts.push(prose.slice(from, to));
    from = to + 1;
  }
}
