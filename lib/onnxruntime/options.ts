// From onnxruntime-node's options to pinring's. One that would have no effect here is refused.
import type { ModelOptions, ServiceOptions } from 'pinring';
import { checkChoice, checkInteger, checkOptions, isObject } from '../check.ts';
import { PinringError } from '../errors.ts';
import type { Options } from './common.ts';

/** An entry of `executionProviders`, for when the name alone is not enough. */
export interface ProviderOptions extends Pick<ServiceOptions, 'batch' | 'pad' | 'maxRows' | 'graphs' | 'cuda'> {
  /** The provider's name. */
  name: 'pinring';
  /** The GPU's number. Default: the current device. */
  deviceId?: number;
}

export interface Settings {
  device: `cuda:${number}` | undefined;
  model: ModelOptions;
  batching: Pick<ServiceOptions, 'batch' | 'pad' | 'maxRows'>;
  /** Whether an output should stay on the device. Undefined if the program does not say. */
  staysOnDevice(output: string): boolean | undefined;
}

type Rules = Record<string, (value: unknown) => boolean>;

const anything = (): boolean => true;
const only = (wanted: unknown) => (value: unknown) => value === wanted;

/** pinring prints nothing of ONNX Runtime's log, which suits any level from warnings up. */
const LOGGING: Rules = { logSeverityLevel: (level) => Number(level) >= 2, logVerbosityLevel: only(0) };
const RUN_RULES: Rules = { ...LOGGING, tag: anything, terminate: only(false) };
const SESSION_RULES: Rules = {
  ...LOGGING,
  logId: anything,
  executionProviders: anything,
  intraOpNumThreads: anything,
  freeDimensionOverrides: anything,
  preferredOutputLocation: anything,
  enableGraphCapture: anything,
  extra: isObject,
  // Those threads serve only the parallel mode.
  interOpNumThreads: anything,
  executionMode: only('sequential'),
  graphOptimizationLevel: only('all'),
  enableCpuMemArena: only(true),
  enableMemPattern: only(true),
  enableProfiling: only(false),
};

function refuseOthers(options: Options, rules: Rules): void {
  for (const [key, value] of Object.entries(options)) {
    const isKnown = Object.hasOwn(rules, key);
    if (value === undefined || (isKnown && rules[key](value))) continue;
    const what = `${isKnown ? 'this value of ' : ''}the option ${key}`;
    throw new PinringError('UNSUPPORTED', `The execution provider 'pinring' cannot honour ${what}. Leave it out.`);
  }
}

export const checkRunOptions = (options: Options): void => refuseOthers(options, RUN_RULES);

/** `{ session: { a: 1 } }` stands for the entry `session.a`. */
const flatten = (tree: Options, prefix = ''): [string, unknown][] =>
  Object.entries(tree).flatMap(([key, it]) => (isObject(it) ? flatten(it, `${prefix}${key}.`) : [[prefix + key, it]]));

export function readOptions(options: Options): Settings {
  refuseOthers(options, SESSION_RULES);
  const { deviceId, graphs, cuda, batch, pad, maxRows } = checkOptions(
    "the execution provider 'pinring'",
    (options.executionProviders as unknown[]).find(isObject) as ProviderOptions | undefined,
    ['name', 'deviceId', 'graphs', 'cuda', 'batch', 'pad', 'maxRows'],
  );
  const model = {
    threads: options.intraOpNumThreads || undefined,
    dimensions: options.freeDimensionOverrides,
    session: Object.fromEntries(flatten((options.extra ?? {}) as Options)),
    graphs: graphs ?? options.enableGraphCapture,
    cuda,
  } as ModelOptions;
  const locations = options.preferredOutputLocation;
  return {
    device: deviceId === undefined ? undefined : `cuda:${checkInteger('deviceId', deviceId, 0)}`,
    model,
    batching: { batch, pad, maxRows },
    staysOnDevice(output) {
      const location = isObject(locations) ? locations[output] : locations;
      if (location === undefined) return undefined;
      return checkChoice('preferredOutputLocation', location, ['cpu', 'gpu-buffer']) === 'gpu-buffer';
    },
  };
}
