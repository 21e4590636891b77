// From a text, or a pair of texts, to the ids that sentence-transformers would hand to the model. Runs in producers.
import { findBoundaries } from './boundaries.ts';
import { type Description, describeTokenizer, type Json, unsupported } from './description.ts';
import { PieceEncoder } from './pieces.ts';
import { openSteps, type Steps } from './steps.ts';

export interface Tokenizer {
  /** Writes the ids, special tokens included, and their types from index `at`. Returns how many: at most `maxTokens`. */
  encode(text: string, pair: string | undefined, ids: Int32Array, types: Uint8Array, at: number): number;
  /** Whether the last call left tokens out. */
  wasCut: boolean;
}

/** In a template, these stand for the ids of the two texts. */
const FIRST = -1;
const SECOND = -2;
type Template = { id: number; type: number }[];

/** Two texts that both have more tokens than this are compared by their lengths in characters. */
const MAX_COMPARED = 1 << 17;

function templateOf({ postProcessors, hasTypes }: Description, { idOf }: Steps, isPair: boolean): Template {
  const part = (id: number, type = 0) => ({ id, type: hasTypes ? type : 0 });
  const [step, another] = postProcessors.filter(({ type }) => type !== 'ByteLevel');
  if (!step) return isPair ? [part(FIRST), part(SECOND, 1)] : [part(FIRST)];
  if (another || !/^(Template|Bert|Roberta)Processing$/.test(step.type)) {
    throw unsupported(`the post-processor ${(another ?? step).type}`);
  }
  if (step.type === 'TemplateProcessing') {
    return step[isPair ? 'pair' : 'single'].flatMap(({ Sequence: text, SpecialToken: token }: Json) => {
      if (text) return part(text.id === 'A' ? FIRST : SECOND, text.type_id);
      return step.special_tokens[token.id].ids.map((id: number) => part(id, token.type_id));
    });
  }
  const sep = idOf(step.sep[0]);
  const single = [part(idOf(step.cls[0])), part(FIRST), part(sep)];
  if (!isPair) return single;
  if (step.type === 'BertProcessing') return [...single, part(SECOND, 1), part(sep, 1)];
  return [...single, part(sep), part(SECOND), part(sep)];
}

class TemplateTokenizer implements Tokenizer {
  wasCut = false;
  private readonly maxTokens: number;
  private readonly pieces: PieceEncoder;
  private readonly single: Template;
  private readonly double: Template;
  private readonly first: Int32Array;
  private readonly second: Int32Array;

  constructor(description: Description, maxTokens: number) {
    const steps = openSteps(description);
    this.maxTokens = maxTokens;
    this.pieces = new PieceEncoder(steps, findBoundaries(description, steps.addedTexts));
    this.single = templateOf(description, steps, false);
    this.double = templateOf(description, steps, true);
    if (!(maxTokens >= this.double.length)) throw new RangeError(`maxTokens must be at least ${this.double.length}.`);
    this.first = new Int32Array(maxTokens);
    this.second = new Int32Array(maxTokens);
  }

  encode(text: string, pair: string | undefined, ids: Int32Array, types: Uint8Array, at: number): number {
    const { first, second, pieces } = this;
    const template = pair === undefined ? this.single : this.double;
    const room = this.maxTokens - template.length + (pair === undefined ? 1 : 2);
    let firstCount = pieces.encode(text, first, room);
    let secondCount = pair === undefined ? 0 : pieces.encode(pair, second, room);
    this.wasCut = firstCount + secondCount > room;
    if (this.wasCut) {
      // The shorter text keeps up to half of the room, and the longer takes the rest.
      const needsMore = firstCount > room && secondCount > room && room % 2 === 1;
      const isFirstLonger = needsMore ? this.hasMoreTokens(text, pair as string) : firstCount > secondCount;
      const shorter = Math.min(firstCount, secondCount, room >> 1);
      firstCount = isFirstLonger ? room - shorter : shorter;
      secondCount = room - firstCount;
    }

    let end = at;
    for (const { id, type } of template) {
      const source = id === FIRST ? first : second;
      const count = id === FIRST ? firstCount : id === SECOND ? secondCount : 1;
      for (let i = 0; i < count; i++, end++) {
        ids[end] = id < 0 ? source[i] : id;
        types[end] = type;
      }
    }
    return end - at;
  }

  private hasMoreTokens(a: string, b: string): boolean {
    for (let limit = 4 * this.maxTokens; ; limit *= 4) {
      const ids = new Int32Array(limit);
      const difference = this.pieces.encode(a, ids, limit) - this.pieces.encode(b, ids, limit);
      if (difference !== 0) return difference > 0;
      if (limit >= MAX_COMPARED) return this.pieces.encode(a, ids, limit) > limit && a.length > b.length;
    }
  }
}

/** `lowerCase` is `do_lower_case` of sentence_bert_config.json. The folder's files are those of `TOKENIZER_FILES`. */
export function openTokenizer(folder: string, settings: { maxTokens: number; lowerCase: boolean }): Tokenizer {
  return new TemplateTokenizer(describeTokenizer(folder, settings.lowerCase), settings.maxTokens);
}
