// Rounds a run's sizes up, since a GPU replays a graph only for a shape that it has met.
import type { Plan, Shape } from './plan.ts';

/** A run of up to this many tokens takes about as long as the shortest. It is also the step between larger ones. */
export const SMALL_TOKENS = 512;
/** Past this the step doubles, since recording the graph of a shape takes as long as several of its runs. */
const LARGE_TOKENS = 20_480;
/** The attention kernels work on blocks of this many tokens, so a lower bound on a text's length gains nothing. */
const BLOCK_TOKENS = 128;

const toMultiple = (size: number, step: number): number => Math.ceil(size / step) * step;
const toPower = (size: number): number => 2 ** Math.ceil(Math.log2(size));
/** One of 1, 2, 3, 4, 6, 8, 12 and so on. */
const toHalfPower = (size: number): number => toMultiple(size, Math.max(1, toPower(size) / 4));

export const roundTokens = (tokens: number): number =>
  tokens <= SMALL_TOKENS
    ? toPower(Math.max(16, tokens))
    : toMultiple(tokens, tokens > LARGE_TOKENS ? 2 * SMALL_TOKENS : SMALL_TOKENS);

/** For texts that lie end to end. The tokens that round the run up form texts of their own. */
export function packedShape({ onGpu, maxTokens }: Plan, used: Shape): Shape {
  if (!onGpu) return { tokens: Math.max(1, used.tokens), texts: used.texts + 1, longest: Math.max(1, used.longest) };
  const tokens = roundTokens(used.tokens);
  const long = Math.min(maxTokens, toPower(Math.max(SMALL_TOKENS, used.longest)));
  const longest = tokens <= SMALL_TOKENS ? tokens : used.longest <= BLOCK_TOKENS ? BLOCK_TOKENS : long;
  const texts = used.texts + Math.ceil((tokens - used.tokens) / longest);
  return { tokens, longest, texts: toMultiple(texts, texts <= 8 ? 8 : texts <= 256 ? 32 : 128) };
}

/** For a model's own ONNX file, which takes a row of one length for each text. */
export function paddedShape({ onGpu, maxTokens }: Plan, used: Shape): Shape {
  const longest = onGpu ? Math.min(maxTokens, toHalfPower(Math.max(16, used.longest))) : Math.max(1, used.longest);
  const texts = onGpu ? toHalfPower(used.texts) : used.texts;
  return { tokens: texts * longest, texts, longest };
}
