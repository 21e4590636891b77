import engine from 'inline:./engine.ts';
import { checkInteger, checkOptions, describe, isObject, show } from '../../check.ts';
import type { DeviceId } from '../../device/devices.ts';
import { messageOf } from '../../errors.ts';
import { checkFile, type ModelOptions } from '../../models/model.ts';
import { checkBatchSizes } from '../../models/padding.ts';
import type { TensorInfo } from '../../models/tensors.ts';
import { openFront, type ServiceState } from '../core/front.ts';
import { type CallOptions, FRONT_KEYS, type FrontOptions, type ServiceMapOptions } from '../core/options.ts';
import type { ServiceStats } from '../core/stats.ts';
import type { Recipe } from '../core/types.ts';
import {
  type Batching,
  describePort,
  type HostTensor,
  type HostTensors,
  type Pad,
  type Plan,
  type Settings,
} from './plan.ts';
import { TensorPolicy } from './policy.ts';

type ModelFile = string | URL | ArrayBufferView | ArrayBuffer;

/** Options of {@link service}. */
export interface ServiceOptions extends ModelOptions, FrontOptions {
  /** The most rows in one run. A larger call is split and joined again. By default it is measured on a GPU. */
  maxRows?: number;
  /** The batch dimension's name, or false to run calls one at a time. By default it is found from the model. */
  batch?: string | false;
  /** Sizes for other open dimensions, by name. Inputs are padded with zeros to the next size, and outputs are cut back. */
  pad?: Readonly<Record<string, readonly number[]>>;
  /** A typical call's inputs, for the trial and the warm-up of a model whose shapes are open. */
  example?: HostTensors;
}

/** An ONNX model that any number of callers may use at once. */
export interface Service extends AsyncDisposable {
  /** Gives what the model gives for these inputs alone. They are copied before it returns. */
  run(inputs: HostTensors, options?: CallOptions): Promise<Record<string, HostTensor>>;
  /** Runs many inputs at low priority and in bounded memory, and gives their answers in order. */
  map(
    inputs: Iterable<HostTensors> | AsyncIterable<HostTensors>,
    options?: ServiceMapOptions,
  ): AsyncIterableIterator<Record<string, HostTensor>>;
  /** What it takes. */
  readonly inputs: readonly TensorInfo[];
  /** What it also takes, and has defaults for. */
  readonly optionalInputs: readonly TensorInfo[];
  /** What it gives. */
  readonly outputs: readonly TensorInfo[];
  /** The device that holds it, or the first of them. */
  readonly device: DeviceId;
  /** Whether calls share runs. */
  readonly batching: Batching;
  /** Its health, which is up to date even while it is idle. */
  readonly state: ServiceState;
  /** Counts its calls and runs. */
  stats(): ServiceStats;
  /** Loads and warms a file, by default the same one, and then switches to it. If that fails, the old model goes on. */
  reload(file?: ModelFile): Promise<void>;
  /** Answers the calls that it has accepted, and then frees the model. Twice is fine. */
  close(): Promise<void>;
}

const MODEL_KEYS = ['dimensions', 'graphs', 'threads', 'cuda', 'session'] as const;
const KEYS = ['maxRows', 'batch', 'pad', 'example', ...FRONT_KEYS, 'batchSizes', ...MODEL_KEYS];
/** Each one is warmed, with every number of rows. */
const MAX_BUCKETS = 256;

function checkPads({ pad = {}, batch }: ServiceOptions): Pad[] {
  if (!isObject(pad)) throw new TypeError(`pad must be an object such as { sequence: [32, 128] }, not ${show(pad)}.`);
  const pads = Object.entries(pad).map(([name, given]) => {
    if (!Array.isArray(given) || given.length === 0)
      throw new TypeError(`pad.${name} must be a list of sizes, not ${show(given)}.`);
    if (name === batch) throw new RangeError(`pad cannot name the batch dimension. Use batchSizes for ${show(name)}.`);
    const sizes = Array.from(given, (size) => checkInteger(`Each of pad.${name}`, size, 1, 2 ** 24));
    return { name, sizes: [...new Set(sizes)].sort((a, b) => a - b) };
  });
  checkInteger(
    "The number of pad's combinations of sizes",
    pads.reduce((count, { sizes }) => count * sizes.length, 1),
    1,
    MAX_BUCKETS,
  );
  return pads;
}

function checkSettings(options: ServiceOptions): Omit<Settings, 'file'> {
  const { batch, maxRows, example } = options;
  if (batch !== undefined && batch !== false && typeof batch !== 'string') {
    throw new TypeError(`batch must be a dimension's name or false, not ${show(batch)}.`);
  }
  if (maxRows !== undefined) checkInteger('maxRows', maxRows, 1, 2 ** 24);
  if (example !== undefined && !isObject(example))
    throw new TypeError(`example must be a call's inputs, not ${describe(example)}.`);
  const model = Object.fromEntries(MODEL_KEYS.map((key) => [key, options[key]]));
  const settings = {
    model,
    batch,
    pads: checkPads(options),
    maxRows,
    batchSizes: checkBatchSizes(options.batchSizes),
    example,
  };
  try {
    // A restart or a reload reads them again, long after this call.
    return structuredClone(settings);
  } catch (cause) {
    throw new TypeError(`The options of service() must be plain data: ${messageOf(cause)}`, { cause });
  }
}

function ownFile(file: ModelFile): Settings['file'] {
  const checked = checkFile(file);
  return typeof checked === 'string' ? checked : new Uint8Array(checked);
}

// Not inside service(), where the policy's closure would keep a dropped service from being collected.
function recipeFor(settings: Settings, devices: number): Recipe<Plan> {
  return { engine, params: settings, policy: (plan) => new TensorPolicy(plan, settings.pads, devices) };
}

/** Loads an ONNX model behind a queue that batches its callers, and resolves when it is warm. */
export async function service(file: ModelFile, options?: ServiceOptions): Promise<Service> {
  const checked = checkOptions('service()', options, KEYS);
  const settings = checkSettings(checked);
  const devices = checked.devices?.length ?? 1;
  const front = await openFront(recipeFor({ ...settings, file: ownFile(file) }, devices), checked);
  return {
    run: (inputs, given) => front.run(inputs, given),
    map: (inputs, given) => front.map(inputs, given),
    get inputs() {
      return front.info.inputs.filter(({ isOptional }) => !isOptional).map(describePort);
    },
    get optionalInputs() {
      return front.info.inputs.filter(({ isOptional }) => isOptional).map(describePort);
    },
    get outputs() {
      return front.info.outputs.map(describePort);
    },
    get device() {
      return front.info.device;
    },
    get batching() {
      return { ...front.info.batching };
    },
    get state() {
      return front.state;
    },
    stats: () => front.stats(),
    async reload(next) {
      const recipe = next === undefined ? undefined : recipeFor({ ...settings, file: ownFile(next) }, devices);
      await front.reload((current) => recipe ?? current);
    },
    close: () => front.close(),
    [Symbol.asyncDispose]: () => front.close(),
  };
}
