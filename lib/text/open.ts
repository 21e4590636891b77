// What embedder() and reranker() have in common: their options, loading, and the members of a service.
import engine from 'inline:./engine.ts';
import * as library from 'pinring';
import { checkBoolean, checkChoice, checkFunction, checkOptions, checkSignal } from '../check.ts';
import type { Front, ServiceState } from '../service/core/front.ts';
import { type CallOptions, checkFrontOptions, FRONT_KEYS, type FrontOptions } from '../service/core/options.ts';
import type { ServiceStats } from '../service/core/stats.ts';
import type { Recipe } from '../service/core/types.ts';
import type { Params } from './engine.ts';
import { describeModel, type Use } from './files/description.ts';
import { openSource, type Progress } from './hub.ts';
import type { Plan, Precision } from './plan.ts';
import { TextPolicy, type Usage } from './policy.ts';

/** Options of `embedder()` and `reranker()`. */
export interface TextOptions extends FrontOptions {
  /** Default: `'float16'` for the BERT family on a GPU, and otherwise `'float32'`. */
  precision?: Precision;
  /** With false, a text of more than `maxTokens` is refused with a RangeError. Default true: its end is left out. */
  truncate?: boolean;
  /** Reports each file's download. */
  onProgress?(progress: Progress): void;
  /** Gives up on a download. */
  signal?: AbortSignal;
}

/** Options of one call. */
export interface TextCallOptions extends CallOptions {
  /** The name of one of the model's `prompts`, or else the text to put before each text. */
  prompt?: string;
  /** The call adds its tokens to this. */
  usage?: Usage;
}

/** What an embedder and a reranker both have. */
export interface TextModel extends AsyncDisposable {
  /** The most tokens that the model reads of one text, or of a query and a text together. */
  readonly maxTokens: number;
  /** The prompts in the model's files, by name. */
  readonly prompts: Readonly<Record<string, string>>;
  /** What the encoder computes in. */
  readonly precision: Precision;
  /** Whether it answers. */
  readonly state: ServiceState;
  /** Counts its calls and runs. */
  stats(): ServiceStats;
  /** Loads the model again, or another, and then switches to it. No call is lost. If it fails, the old one goes on. */
  reload(source?: string | URL): Promise<void>;
  /** Answers the calls that it has accepted, and frees the model. */
  close(): Promise<void>;
}

// This entry is a bundle of its own, and reaches the library's copy of the service through the package.
const { internals } = library as unknown as typeof import('../internals.ts');

const KEYS = [...FRONT_KEYS, 'precision', 'truncate', 'onProgress', 'signal'];

interface TextRecipe extends Recipe<Plan> {
  source: string;
}

// Not inside openText(), where its closure would keep a dropped model from being collected.
const policy: TextRecipe['policy'] = (plan, lanes) => new TextPolicy(plan, lanes);

/** A word alone must be a name, so that a misspelt one is not taken for text. */
export function promptFor({ prompts }: Plan, prompt: unknown): string | undefined {
  if (prompt === undefined) return undefined;
  if (typeof prompt !== 'string') throw new TypeError('prompt must be a string.');
  if (!/^[\w-]+$/.test(prompt) && !Object.hasOwn(prompts, prompt)) return prompt;
  return prompts[checkChoice('prompt, as a name,', prompt, Object.keys(prompts))];
}

/** Loads the model, and gives `makeCall`'s function the members of a TextModel. */
export async function openText<Call extends object>(
  name: string,
  use: Use,
  first: string | URL,
  given: TextOptions | undefined,
  makeCall: (front: Front<Plan>) => Call,
): Promise<Call & TextModel> {
  const options = checkOptions(name, given, KEYS);
  const { precision, onProgress } = options;
  const frontOptions = checkFrontOptions(options);
  const truncate = checkBoolean('truncate', options.truncate ?? true);
  if (precision !== undefined) checkChoice('precision', precision, ['float16', 'float32']);
  if (onProgress !== undefined) checkFunction('onProgress', onProgress);
  const load = async (source: string | URL, signal?: AbortSignal): Promise<TextRecipe> => {
    const files = await openSource(source, { onProgress, signal });
    const params: Params = { ...(await describeModel(files, use)), precision, truncate };
    return { engine, params, policy, source: files.name };
  };

  const front = await internals.openFront(await load(first, checkSignal(options.signal)), frontOptions);
  const members: TextModel = {
    get maxTokens() {
      return front.info.maxTokens;
    },
    get prompts() {
      return { ...front.info.prompts };
    },
    get precision() {
      return front.info.precision;
    },
    get state() {
      return front.state;
    },
    stats: () => front.stats(),
    reload: (source) => front.reload((current, signal) => load(source ?? (current as TextRecipe).source, signal)),
    close: () => front.close(),
    [Symbol.asyncDispose]: () => front.close(),
  };
  return Object.defineProperties(makeCall(front), Object.getOwnPropertyDescriptors(members)) as Call & TextModel;
}
