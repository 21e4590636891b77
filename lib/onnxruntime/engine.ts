// Chooses what runs a session: a service where runs could share a batch, and otherwise the model itself.
import {
  DeviceArray,
  type DeviceName,
  type HostTensors,
  type Model,
  model,
  Stream,
  service,
  type TensorInfo,
  task,
} from 'pinring';
import { PinringError } from '../errors.ts';
import { runDirectly, type Values } from './direct.ts';
import type { Settings } from './options.ts';
import { findPadding } from './padding.ts';

export interface Engine {
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** Gives at least the `wanted` outputs. */
  run(inputs: Values, wanted: string[]): Promise<Values>;
  close(): unknown;
}

/** Those that onnxruntime-common lets a tensor on a device have. */
const DEVICE_TYPES = ['float32', 'float16', 'int32', 'int64', 'uint32', 'uint8', 'bool'];

/** A decoder's keys and values, by the names that Optimum exports them with. */
const isCache = ({ inputs }: Model, output: string): boolean =>
  output.startsWith('present.') && inputs.some(({ name }) => name === output.replace('present', 'past_key_values'));

const on = <T>(device: DeviceName | undefined, work: () => Promise<T>): Promise<T> =>
  device === undefined || device === Stream.current.device ? work() : task(work, { device });

function keptOutputs(net: Model, settings: Settings): Set<string> {
  const kept = net.outputs.filter(({ name, onnxType }) => {
    const [isAsked, isPossible] = [settings.staysOnDevice(name), DEVICE_TYPES.includes(onnxType)];
    if (isAsked && !isPossible)
      throw new PinringError('UNSUPPORTED', `No tensor on a device has the type of '${name}'.`);
    return isAsked ?? (isPossible && isCache(net, name));
  });
  return new Set(kept.map(({ name }) => name));
}

async function onHost(inputs: Values): Promise<HostTensors> {
  const entries = Object.entries(inputs).map(async ([name, { data, shape }]) => [
    name,
    { data: data instanceof DeviceArray ? await data.read() : data, shape },
  ]);
  return Object.fromEntries(await Promise.all(entries));
}

async function open(file: string | Uint8Array, settings: Settings): Promise<Engine> {
  const net = await model(file, settings.model);
  const { inputs, outputs, device } = net;
  let { pad } = settings.batching;
  try {
    const kept = keptOutputs(net, settings);
    const { batch, maxRows } = settings.batching;
    const isAsked = Boolean(batch || pad || maxRows);
    if (isAsked && kept.size > 0) {
      throw new PinringError('UNSUPPORTED', "Runs share a batch only with preferredOutputLocation: 'cpu'.");
    }
    const hasOpenShapes = inputs.some(({ shape }) => shape.some((size) => typeof size !== 'number'));
    if (!isAsked && (kept.size > 0 || batch === false || !hasOpenShapes)) {
      const run: Engine['run'] = (given, wanted) => on(device, () => runDirectly(net, given, wanted, kept));
      return { inputs, outputs, run, close: net.dispose };
    }
    // On a CPU, padding costs more than sharing a run saves.
    if (device.startsWith('cuda')) pad ??= await findPadding(net);
  } catch (error) {
    net.dispose();
    throw error;
  }
  net.dispose();
  // onnxruntime-node takes any number of runs.
  const limits = { maxQueued: Infinity, maxQueuedBytes: Infinity };
  const shared = await service(file, { ...settings.model, ...settings.batching, ...limits, pad, devices: [device] });
  const run = (given: Values): Promise<Values> =>
    Object.values(given).some(({ data }) => data instanceof DeviceArray)
      ? onHost(given).then(shared.run)
      : shared.run(given as HostTensors);
  return { inputs, outputs, run, close: shared.close };
}

export const openEngine = (file: string | Uint8Array, settings: Settings): Promise<Engine> =>
  on(settings.device, () => open(file, settings));
