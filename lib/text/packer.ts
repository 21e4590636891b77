// Tokenises as many items as one run holds, and lays them out as the graph takes them. For a producer's thread.
import { countWords, type Fields, fieldsOf } from './fields.ts';
import { FOREIGN_IDS, type Item, MAX_TEXTS, type Packed, type Plan, type Shape, TOO_LONG } from './plan.ts';
import { packedShape, paddedShape } from './shapes.ts';
import type { Tokenizer } from './tokens/tokenizer.ts';

export class Packer {
  readonly #plan: Plan;
  readonly #tokenizer: Tokenizer;
  readonly #ids: Int32Array;
  readonly #types: Uint8Array;
  /** The special tokens that the tokenizer puts around every text. */
  readonly #frame: Int32Array;

  constructor(plan: Plan, tokenizer: Tokenizer) {
    this.#plan = plan;
    this.#tokenizer = tokenizer;
    this.#ids = new Int32Array(plan.runTokens + plan.maxTokens);
    this.#types = new Uint8Array(this.#ids.length);
    this.#frame = this.#ids.slice(0, tokenizer.encode('', undefined, this.#ids, this.#types, 0));
  }

  /** It takes at least the first item. */
  pack(items: readonly Item[], words: Int32Array): Packed {
    const plan = this.#plan;
    const shapeFor = plan.bert ? packedShape : paddedShape;
    const lengths: number[] = [];
    const skips: number[] = [];
    let used: Shape = { tokens: 0, texts: 0, longest: 0 };
    let shape = used;
    for (const item of items) {
      const skip = this.#promptLength(item, used.tokens);
      const length = this.#encode(item, used.tokens);
      const tokens = used.tokens + Math.max(0, length);
      const grown = { tokens, texts: used.texts + 1, longest: Math.max(used.longest, length) };
      const rounded = shapeFor(plan, grown);
      if (rounded.tokens > plan.runTokens || rounded.texts > MAX_TEXTS) break;
      [used, shape] = [grown, rounded];
      lengths.push(length);
      skips.push(skip);
    }

    const into = fieldsOf(words.fill(0, 0, countWords(plan, shape)), plan, shape);
    const shares = new Float32Array(words.buffer, into.shares.byteOffset, shape.tokens);
    for (let text = 0, from = 0, at = 0; text < shape.texts; text++) {
      const length = Math.max(0, lengths[text] ?? 0);
      const isFiller = text >= lengths.length;
      const room = !plan.bert ? shape.longest : isFiller ? Math.min(shape.longest, shape.tokens - at) : length;
      into.owners.fill(text, at, at + room);
      if (plan.bert) this.#placePacked(into, from, at, length);
      else this.#placePadded(into.wide, from, at, length, shape.tokens);
      if (!isFiller && skips[text] < length) this.#share(shares, at, skips[text], length);
      from += length;
      at += room;
      if (plan.bert) into.offsets[text + 1] = at;
    }
    return { ...shape, lengths };
  }

  #encode(item: Item, at: number): number {
    if (Array.isArray(item)) {
      // Some clients send ids from OpenAI's tokenizer, which would give a vector of nonsense.
      if (!this.#frame.every((id) => id === item[0] || id === item.at(-1))) return FOREIGN_IDS;
      this.#ids.set(item, at);
      this.#types.fill(0, at, at + item.length);
      return item.length;
    }
    const tokenizer = this.#tokenizer;
    const length =
      typeof item === 'string'
        ? tokenizer.encode(item, undefined, this.#ids, this.#types, at)
        : tokenizer.encode(item.prompt + item.text, item.pair, this.#ids, this.#types, at);
    return tokenizer.wasCut && !this.#plan.truncate ? TOO_LONG : length;
  }

  /** How many first tokens the pooling leaves out: those of the prompt alone, without its closing token. */
  #promptLength(item: Item, at: number): number {
    if (this.#plan.poolsPrompt || typeof item === 'string' || Array.isArray(item) || !item.prompt) return 0;
    return this.#tokenizer.encode(item.prompt, undefined, this.#ids, this.#types, at) - 1;
  }

  // A GPU would look up zeros for an id past the table, and say nothing.
  #idAt(at: number): number {
    const id = this.#ids[at];
    if (id < this.#plan.vocabulary) return id;
    throw new RangeError("The tokenizer gave an id past the model's vocabulary. Their files do not belong together.");
  }

  #placePacked({ ids, places }: Fields<Int32Array>, from: number, at: number, length: number): void {
    const { paddingId = -1, positions = 0, tokenTypes = 0 } = this.#plan.bert ?? {};
    const typeStep = tokenTypes > 1 ? positions : 0;
    for (let i = 0, position = paddingId; i < length; i++) {
      const id = this.#idAt(from + i);
      ids[at + i] = id;
      places[at + i] = (id === paddingId ? paddingId : ++position) + typeStep * this.#types[from + i];
    }
  }

  // Writing only the low half of each int64 avoids making BigInts.
  #placePadded(words: Int32Array, from: number, at: number, length: number, tokens: number): void {
    // Attention over a row that is all masked could give NaN.
    words[2 * (tokens + at)] = 1;
    for (let i = 0; i < length; i++) {
      words[2 * (at + i)] = this.#idAt(from + i);
      words[2 * (tokens + at + i)] = 1;
      words[2 * (2 * tokens + at + i)] = this.#types[from + i];
    }
  }

  #share(shares: Float32Array, at: number, skip: number, length: number): void {
    const { pooling } = this.#plan;
    const count = length - skip;
    if (pooling === 'cls' || pooling === 'lasttoken') {
      shares[at + (pooling === 'cls' ? skip : length - 1)] = 1;
    } else if (pooling === 'weightedmean') {
      for (let i = skip; i < length; i++) shares[at + i] = (2 * (i + 1)) / (count * (skip + 1 + length));
    } else {
      shares.fill(pooling === 'mean_sqrt_len_tokens' ? count ** -0.5 : 1 / count, at + skip, at + length);
    }
  }
}
