import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onAbort } from '../abort.ts';
import { checkBoolean, checkInteger, checkOptions, checkSignal, isObject, show } from '../check.ts';
import { addon, sayOnce } from '../device/addon/load.ts';
import type { LoadedModel, ModelRequest, ModelSource } from '../device/addon/models.ts';
import { DeviceArray, isDeviceArray } from '../device/array.ts';
import { type Device, type DeviceId, findDeviceLater, openDevice } from '../device/devices.ts';
import { bytesOf } from '../device/elements.ts';
import { modelRuns } from '../device/model-runs.ts';
import { currentDeviceName, currentStream } from '../device/scope.ts';
import { adopt, newStorage, reclaim } from '../device/storage.ts';
import { hasCode, PinringError } from '../errors.ts';
import { canPad, checkBatchSizes, pad } from './padding.ts';
import { openRuntime } from './runtime.ts';
import {
  checkInputs,
  checkOutputs,
  describe,
  lengthOf,
  type Port,
  type Sizes,
  type Tensor,
  type TensorInfo,
  type Tensors,
} from './tensors.ts';

/** Options of {@link model}. */
export interface ModelOptions {
  /** Fixes open dimensions by name, such as `{ sequence: 128 }`. */
  dimensions?: Readonly<Record<string, number>>;
  /**
   * Pads each batch with copies of its rows to the next of these sizes, so that the model meets few shapes. Only for
   * a model whose inputs and outputs all start with the batch dimension, and whose rows do not affect each other.
   */
  batchSizes?: readonly number[];
  /** Whether a GPU replays runs as CUDA graphs, where the model allows it. Default true. */
  graphs?: boolean;
  /** Threads for the nodes that run on the CPU. Default: one for each core on the CPU device, and 1 on a GPU. */
  threads?: number;
  /** Options of ONNX Runtime's CUDA provider, such as `{ use_tf32: false }`. They override pinring's choices. */
  cuda?: Readonly<Record<string, string | number | boolean>>;
  /** ONNX Runtime's session configuration entries. */
  session?: Readonly<Record<string, string | number | boolean>>;
}

/** What a model has done so far. */
export interface ModelStats {
  /** The runs that have reached the device. */
  readonly runs: number;
  /** How many of those were one launch of a graph. */
  readonly replayed: number;
  /** The shapes that have a graph now. */
  readonly graphs: number;
  /** How many of those have convolutions that were compiled together with their biases. */
  readonly fused: number;
  /** Why the model makes no graphs, or null if it does. */
  readonly whyNoGraphs: string | null;
}

/** Options of one run. */
export interface ModelRunOptions {
  /** Rejects the run with its reason, and stops it if it has begun. */
  signal?: AbortSignal;
}

/** A loaded ONNX model. */
export interface Model extends Disposable {
  /** Queues one run on the current stream, and returns at once. An output may be left out, or longer than needed. */
  (inputs: Tensors, outputs: Tensors): void;
  /** Queues one run, and resolves to new arrays with all its outputs as soon as their shapes are known. */
  run(inputs: Tensors, options?: ModelRunOptions): Promise<Record<string, Tensor>>;
  /** What it takes. */
  readonly inputs: readonly TensorInfo[];
  /** What it also takes, and has defaults for. */
  readonly optionalInputs: readonly TensorInfo[];
  /** What it gives. */
  readonly outputs: readonly TensorInfo[];
  /** The device that holds it. */
  readonly device: DeviceId;
  /** Counts its runs and graphs. */
  stats(): ModelStats;
  /** Lets go of the model, which is freed when its queued runs are done. Never blocks; twice is fine. */
  dispose(): void;
}

const KEYS = ['dimensions', 'batchSizes', 'graphs', 'threads', 'cuda', 'session'];
const OWN_CUDA_OPTIONS =
  /^(device_id|(has_)?user_compute_stream|enable_cuda_graph|do_copy_in_default_stream|gpu_external_)/;

const collected = new FinalizationRegistry<number>((id) => addon().releaseModel(id));

export function checkFile(file: unknown): string | Uint8Array {
  if (file instanceof URL || (typeof file === 'string' && file.startsWith('file://'))) return fileURLToPath(file);
  if (typeof file === 'string' && file !== '' && !file.includes('\0')) return resolve(file);
  const view = file instanceof ArrayBuffer ? new Uint8Array(file) : file;
  // Another thread copies the bytes, and a buffer that shrank meanwhile would crash it.
  if (ArrayBuffer.isView(view) && !(view.buffer as ArrayBuffer).resizable) return bytesOf(view);
  throw new TypeError(`model() takes an ONNX file's path, file URL or bytes, not ${show(file)}.`);
}

function entriesOf(
  name: string,
  settings: unknown,
  check: (what: string, value: unknown) => unknown,
): [string, string][] {
  if (settings === undefined) return [];
  if (!isObject(settings)) throw new TypeError(`${name} must be an object, not ${show(settings)}.`);
  return Object.entries(settings).map(([key, value]) => [key, String(check(`${name}.${key}`, value))]);
}

function checkSetting(what: string, value: unknown): string | number {
  if (typeof value === 'boolean') return Number(value);
  if (typeof value === 'string' || typeof value === 'number') return value;
  throw new TypeError(`${what} must be a string, a number or a boolean, not ${show(value)}.`);
}

function checkSettings(options: ModelOptions): Pick<ModelSource, 'cuda' | 'session' | 'dimensions' | 'graphs'> {
  const cuda = entriesOf('cuda', options.cuda, checkSetting);
  const taken = cuda.find(([key]) => OWN_CUDA_OPTIONS.test(key));
  if (taken) throw new TypeError(`cuda.${taken[0]} cannot be set: the device, the stream and graphs are pinring's.`);
  return {
    cuda,
    session: entriesOf('session', options.session, checkSetting),
    dimensions: entriesOf('dimensions', options.dimensions, (what, size) => checkInteger(what, size, 1)),
    graphs: checkBoolean('graphs', options.graphs ?? true),
  };
}

function checkPorts(loaded: LoadedModel, inputs: Port[], outputs: Port[]): void {
  const unusable = (all: LoadedModel['inputs'], usable: Port[]): string =>
    all
      .filter(({ name, isOptional }) => !isOptional && !usable.some((port) => port.name === name))
      .map(({ name }) => `'${name}'`)
      .join(', ');
  const [badInputs, badOutputs] = [unusable(loaded.inputs, inputs), unusable(loaded.outputs, outputs)];
  if (badInputs || outputs.length === 0) {
    throw new PinringError(
      'UNSUPPORTED',
      `No array can hold the model's ${badInputs || badOutputs}. Export it with tensors of numbers only: no strings, ` +
        'sequences, maps, or floats and integers of under a byte.',
    );
  }
  if (badOutputs) sayOnce(`outputs ${badOutputs}`, `no array can hold a model's ${badOutputs}, so it is left out.`);
}

function reportNodesOnCpu(name: string, operators: string[]): void {
  if (operators.length === 0) return;
  const message =
    `ONNX Runtime runs part of ${name} on the CPU: ${[...new Set(operators)].join(', ')} (${operators.length} in all). ` +
    'Nodes that only work out shapes cost little, and the option `dimensions` removes many.';
  sayOnce(message, message);
}

function createModel(device: Device, loaded: LoadedModel, inputs: Port[], outputs: Port[], sizes: number[]): Model {
  const { id } = loaded;
  const state = Object.assign(loaded.holder, { isAlive: true });
  collected.register(state, id);
  modelRuns.mayMatter = true;
  const checkAlive = (): number => {
    if (state.isAlive) return id;
    throw new PinringError('DISPOSED', 'This model has been disposed.');
  };

  function requestFor(given: Tensors, named: Sizes): ModelRequest {
    checkAlive();
    const request = { inputs: checkInputs(inputs, given, device, named), outputs, rows: 0, paddedRows: 0 };
    if (sizes.length > 0) pad(request, inputs, sizes);
    return request;
  }

  function net(given: Tensors, into: Tensors): void {
    const named: Sizes = new Map();
    const request = requestFor(given, named);
    request.outputs = checkOutputs(outputs, into, device, named);
    const writesChunk = Object.values(into).some((it) => (isDeviceArray(it) ? it : it.data).storage.ofChunk);
    modelRuns.count = addon().queueModel(currentStream(device).handle, id, request, writesChunk);
  }

  function runOnce(request: ModelRequest, signal: AbortSignal | undefined): Promise<Record<string, Tensor>> {
    signal?.throwIfAborted();
    const queued = addon().runModel(currentStream(device).handle, id, request);
    modelRuns.count = queued.number;
    const tensors = queued.outputs.then((made) =>
      Object.fromEntries(
        made.map(({ array, holder, shape }, at) => {
          const storage = Object.assign(holder, newStorage());
          const { name, type } = outputs[at];
          const data = new DeviceArray(type, lengthOf(shape), device, adopt(storage, array), 0, storage, false);
          return [name, { data, shape }];
        }),
      ),
    );
    if (!signal) return tensors;
    return new Promise((resolve, reject) => {
      const stopListening = onAbort(signal, () => {
        addon().stopRun(queued.number);
        reject(signal.reason);
      });
      tensors.then(resolve, reject).finally(stopListening);
    });
  }

  async function run(given: Tensors, options?: ModelRunOptions): Promise<Record<string, Tensor>> {
    const signal = checkSignal(checkOptions('run()', options, ['signal']).signal);
    const request = requestFor(given, new Map());
    const arrays = Object.values(given).flatMap((it) => (isDeviceArray(it) ? it : (it?.data ?? [])));
    const writes = (): number =>
      arrays.reduce((sum, { storage, handle }) => sum + (storage.alive ? addon().writeCount(handle) : Number.NaN), 0);
    const writesBefore = writes();
    try {
      return await runOnce(request, signal);
    } catch (error) {
      if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
      reclaim(device);
      // A second try is the same run only if its inputs are still what they were.
      if (!state.isAlive || writes() !== writesBefore) throw error;
      return await runOnce(request, signal);
    }
  }

  function stats(): ModelStats {
    const counts = addon().modelStats(checkAlive());
    return { ...counts, whyNoGraphs: counts.whyNoGraphs || null };
  }

  function dispose(): void {
    state.isAlive = false;
    addon().releaseModel(id);
  }

  const listed = (ports: Port[]): TensorInfo[] =>
    ports.map(({ name, type, onnxType, shape }) => ({ name, type, onnxType, shape: [...shape] }));
  const facts = {
    inputs: listed(inputs.filter(({ isOptional }) => !isOptional)),
    optionalInputs: listed(inputs.filter(({ isOptional }) => isOptional)),
    outputs: listed(outputs),
    device: device.id,
  };
  return Object.assign(net, facts, { run, stats, dispose, [Symbol.dispose]: dispose });
}

/** Loads an ONNX model onto the current device, through ONNX Runtime, without blocking the event loop. */
export async function model(
  file: string | URL | ArrayBufferView | ArrayBuffer,
  options?: ModelOptions,
): Promise<Model> {
  const checked = checkOptions('model()', options, KEYS);
  const source = { file: checkFile(file), ...checkSettings(checked) };
  const batchSizes = checkBatchSizes(checked.batchSizes);
  if (checked.threads !== undefined) checkInteger('threads', checked.threads, 1, 1024);
  const name = typeof source.file === 'string' ? source.file : 'a model';

  const device = await findDeviceLater(currentDeviceName());
  const onGpu = device.kind === 'cuda';
  await openDevice(device);
  const { path: library } = await openRuntime(onGpu);
  const threads = checked.threads ?? (onGpu ? 1 : device.multiprocessors);
  const load = (): Promise<LoadedModel> => addon().loadModel(device.number, { ...source, library, threads });
  const loaded = await load()
    .catch((error: unknown) => {
      if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
      reclaim(device);
      return load();
    })
    .catch((error: unknown) => {
      if (!hasCode(error, 'MODEL_FAILED')) throw error;
      throw new PinringError('MODEL_LOAD_FAILED', `ONNX Runtime could not load ${name}: ${error.message}`);
    });
  const [inputs, outputs] = [describe(loaded.inputs), describe(loaded.outputs)];
  try {
    checkPorts(loaded, inputs, outputs);
    reportNodesOnCpu(name, loaded.nodesOnCpu);
    const isPadded = batchSizes.length > 0 && canPad(name, inputs, outputs);
    return createModel(device, loaded, inputs, outputs, isPadded ? batchSizes : []);
  } catch (error) {
    addon().releaseModel(loaded.id);
    throw error;
  }
}
