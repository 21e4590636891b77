// The options that every service has.
import { checkBoolean, checkInteger, show } from '../../check.ts';
import { LONGEST_TIMER_MS } from '../../clock.ts';
import { checkDeviceName, type DeviceName } from '../../device/devices.ts';
import { currentDeviceName } from '../../device/scope.ts';

/** Options of every service. */
export interface FrontOptions {
  /** How many calls may wait. One more gets `QUEUE_FULL`. Default 65,536. */
  maxQueued?: number;
  /** How much input the waiting calls may hold. Default 1 GiB. */
  maxQueuedBytes?: number;
  /** The devices to use, each with a copy of the model. Default: the current device. */
  devices?: readonly DeviceName[];
  /** Runs the device's side in a child process, which is restarted if it dies. This process then never opens a GPU. */
  isolate?: boolean;
  /** With `isolate`, a run that takes longer is ended by a restart. */
  runTimeoutMs?: number;
}

/** Options of one call. */
export interface CallOptions {
  /** Rejects the call at once with its reason. A call that is still waiting is not run. */
  signal?: AbortSignal;
  /** Normal calls overtake low ones. Default `'normal'`. */
  priority?: 'normal' | 'low';
}

/** Options of a service's `map()`. */
export interface ServiceMapOptions {
  /** Ends the map, which throws its reason. */
  signal?: AbortSignal;
  /** Gets the error of each input that fails, and its place. The map then leaves that input out and goes on. */
  onError?(error: unknown, index: number): unknown;
}

export const FRONT_KEYS = ['maxQueued', 'maxQueuedBytes', 'devices', 'isolate', 'runTimeoutMs'];

const MAX_DEVICES = 64;

export function checkFrontOptions(options: FrontOptions): Required<FrontOptions> {
  const { maxQueued = 65_536, maxQueuedBytes = 1 << 30, isolate = false, runTimeoutMs = Infinity } = options;
  const { devices = [currentDeviceName()] } = options;
  const limit = (name: string, value: number, min: number, max?: number): number =>
    value === Infinity ? value : checkInteger(name, value, min, max);
  if (!Array.isArray(devices)) throw new TypeError(`devices must be a list such as ['cuda:0'], not ${show(devices)}.`);
  checkInteger('The number of devices', devices.length, 1, MAX_DEVICES);
  if (!checkBoolean('isolate', isolate) && runTimeoutMs !== Infinity) {
    throw new TypeError('runTimeoutMs needs isolate: true, since only ending its process stops a run for certain.');
  }
  return {
    maxQueued: limit('maxQueued', maxQueued, 0),
    maxQueuedBytes: limit('maxQueuedBytes', maxQueuedBytes, 0),
    devices: Array.from(devices, (name, at) => checkDeviceName(name, `devices[${at}]`)),
    isolate,
    runTimeoutMs: limit('runTimeoutMs', runTimeoutMs, 1, LONGEST_TIMER_MS),
  };
}
