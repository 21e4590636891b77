// Which waiting texts form a task, and what each caller gets of its vectors. For the application's thread.
import { describe } from '../check.ts';
import type { Item as Admitted, Parts, Policy } from '../service/core/types.ts';
import { FOREIGN_IDS, type Item, MAX_TEXTS, type Plan, TOO_LONG, type Vectors } from './plan.ts';
import { prefixFor } from './tokens/prefix.ts';

/** What a call adds the tokens of its texts to. */
export interface Usage {
  /** The special tokens count, and those that were cut off do not. */
  tokens: number;
}

/** A call that is more than a bare string. */
export class Request {
  readonly inputs: readonly unknown[];
  /** Makes the call's answer from the vectors of its inputs. */
  readonly join: (vectors: Float32Array[]) => unknown;
  readonly settings: { prompt?: string; query?: string; areIds?: boolean; usage?: Usage };

  constructor(inputs: Request['inputs'], join: Request['join'], settings: Request['settings']) {
    this.inputs = inputs;
    this.join = join;
    this.settings = settings;
  }
}

interface Text extends Admitted {
  readonly item: Item;
  readonly usage: Usage | undefined;
}

const CHARACTERS_PER_TOKEN = 4;
const MOST_TOKENS_PER_CHARACTER = 4;
/** A task waits to be full once this many are under way. With fewer it waits for less, and with one not at all. */
const BUSY_TASKS = 5;

export class TextPolicy implements Policy<Text, Item[], Vectors, Float32Array> {
  readonly mapAhead: number;
  readonly #plan: Plan;
  /** No task has more texts than a run has rows. */
  readonly #leastCost: number;
  /** Real tokens for each estimated one, lately. It depends on the language, and counts as at least 1. */
  #density = 1;

  constructor(plan: Plan, lanes: number) {
    this.#plan = plan;
    this.#leastCost = plan.taskTokens / (MAX_TEXTS - 32);
    this.mapAhead = (lanes + 2) * Math.min(MAX_TEXTS, plan.taskTokens / 8);
  }

  admit(input: unknown): Text | Parts<Text, Float32Array> {
    if (!(input instanceof Request)) return this.#text(input, this.#plan.defaultPrompt);
    const { prompt = this.#plan.defaultPrompt, query, areIds, usage } = input.settings;
    const part = (it: unknown): Text => (areIds ? this.#ids(it, usage) : this.#text(it, prompt, query, usage));
    return { parts: Array.from(input.inputs, part), join: input.join };
  }

  budget(_first: Text, waitingCost: number, _freeLanes: number, running: number): number {
    const full = this.#plan.taskTokens / this.#density;
    if (waitingCost >= 2 * full) return full;
    // Callers who wait for each answer supply only so much, and in smaller tasks their tokenising overlaps the runs.
    const usual = this.#plan.onGpu ? full / 2 : full;
    return waitingCost < usual * Math.min(1, (running - 1) / (BUSY_TASKS - 1)) ? 0 : usual;
  }

  task(texts: Text[]): Item[] {
    return texts.map(({ item }) => item);
  }

  measure(_task: Item[], texts: Text[], { lengths, paddedTokens }: Vectors) {
    const used = lengths.reduce((sum, length) => sum + Math.max(0, length), 0);
    const estimated = texts.reduce((sum, { cost }) => sum + cost, 0);
    const weight = Math.min(0.25, used / this.#plan.taskTokens);
    this.#density += weight * (Math.max(1, used / estimated) - this.#density);
    return { rows: texts.length, used, padded: paddedTokens };
  }

  answer({ vectors, lengths }: Vectors, index: number, { usage }: Text): Float32Array {
    const { dimensions } = this.#plan;
    if (lengths[index] === TOO_LONG) throw this.#tooLong('Shorten it, or leave out truncate: false');
    if (lengths[index] === FOREIGN_IDS) {
      const problem =
        "The ids do not begin and end with the model's special tokens, so they are not from its tokenizer.";
      throw new RangeError(`${problem} Send the text itself.`);
    }
    if (usage) usage.tokens += lengths[index];
    return vectors.slice(index * dimensions, (index + 1) * dimensions);
  }

  #tooLong(remedy: string): RangeError {
    return new RangeError(`The text has more than the model's ${this.#plan.maxTokens} tokens. ${remedy}.`);
  }

  #admitted(item: Item, bytes: number, tokens: number, usage: Usage | undefined): Text {
    const cost = Math.max(this.#leastCost, Math.min(this.#plan.maxTokens, tokens));
    // A model's own ONNX file pads a run's texts to the longest, so texts of like length go together.
    const group = this.#plan.bert ? 0 : Math.ceil(2 * Math.log2(cost));
    return { item, bytes, cost, group, usage };
  }

  #text(given: unknown, prompt: string, query?: string, usage?: Usage): Text {
    if (typeof given !== 'string') throw new TypeError(`A text must be a string, not ${describe(given)}.`);
    const { maxTokens } = this.#plan;
    // Of two long texts the longer keeps one token more, so a text that is cut must stay longer than its query.
    const queryTokens = query === undefined ? 0 : (prompt.length + query.length) * MOST_TOKENS_PER_CHARACTER;
    const cut = prefixFor(given, Math.max(maxTokens, queryTokens));
    // A slice would keep the whole text in memory while it waits, where no limit counts it.
    const text = cut.length < given.length ? Buffer.from(cut, 'utf16le').toString('utf16le') : given;
    const item = query !== undefined ? { prompt, text: query, pair: text } : prompt ? { prompt, text } : text;
    const characters = prompt.length + text.length + (query?.length ?? 0);
    return this.#admitted(item, 2 * characters, 2 + Math.ceil(characters / CHARACTERS_PER_TOKEN), usage);
  }

  #ids(given: unknown, usage: Usage | undefined): Text {
    const { maxTokens, vocabulary } = this.#plan;
    if (!Array.isArray(given)) throw new TypeError(`Token ids must be a list of numbers, not ${describe(given)}.`);
    if (given.length > maxTokens) throw this.#tooLong('Give fewer ids');
    const ids = Array.from(given);
    if (ids.length === 0 || !ids.every((id) => Number.isInteger(id) && id >= 0 && id < vocabulary))
      throw new RangeError(
        `Token ids must be one or more integers from 0 to ${vocabulary - 1}, from the model's own tokenizer.`,
      );
    return this.#admitted(ids, 8 * ids.length, ids.length, usage);
  }
}
