// Checks a pipeline's options, and chooses the defaults.
import { availableParallelism } from 'node:os';
import { checkBoolean, checkChoice, checkInteger, checkOptions, checkSignal, isObject, show } from '../../check.ts';
import { checkDeviceName, type DeviceName } from '../../device/devices.ts';
import { currentDeviceName } from '../../device/scope.ts';
import { messageOf } from '../../errors.ts';
import { type Inlined, isInlined } from '../../inlined.ts';
import type { Settings } from '../pipeline-types.ts';
import type { Plan } from '../shared/field-layout.ts';
import type { JobModule, WorkerSettings } from '../shared/messages.ts';
import { findJob } from './workers/job-file.ts';

const MAX_PRODUCERS = 1024;
const MAX_FINISHERS = 1024;
const MAX_CONSUMERS = 64;
/** For all consumers together. */
const MAX_SLOTS = 16_384;

/** Enough small slots to ride out a thread's waking, and few enough large ones to stay near the processor's cache. */
const RING_BYTES = 32 << 20;
const MOST_DEFAULT_SLOTS = 512;

export interface ResolvedOptions {
  /** A URL, one of pinring's own jobs, or a module to run on this thread. */
  readonly job: string | Inlined | JobModule;
  readonly params: unknown;
  readonly producers: number | undefined;
  readonly finishers: number;
  readonly devices: readonly DeviceName[];
  readonly slots: number | undefined;
  readonly workers: WorkerSettings;
  readonly maxQueued: number;
  readonly maxQueuedBytes: number;
  readonly leaseTimeoutMs: number;
  readonly hasOwnLeaseTimeout: boolean;
  readonly trace: string | URL | undefined;
  readonly signal: AbortSignal | undefined;
}

const KEYS = [
  ...['params', 'producers', 'consumers', 'slots', 'device', 'ordered', 'release', 'copyStreams', 'zeroOutput'],
  ...['finishers', 'graphs', 'timeLegs', 'maxQueued', 'maxQueuedBytes', 'taskTimeoutMs', 'leaseTimeoutMs'],
  ...['trace', 'signal'],
];

function checkJob(job: unknown): ResolvedOptions['job'] {
  if (isInlined(job)) return job;
  if (isObject(job) && !(job instanceof URL) && 'consumer' in job) return job;
  if (!(job instanceof URL) && (typeof job !== 'string' || job === '')) {
    throw new TypeError(`A job is named by a URL, such as new URL('./job.js', import.meta.url), not ${show(job)}.`);
  }
  return findJob(job);
}

function checkDevices({ consumers = 1, device }: Settings): DeviceName[] {
  if (!Array.isArray(consumers)) {
    const count = checkInteger('consumers', consumers, 1, MAX_CONSUMERS);
    return new Array(count).fill(device === undefined ? currentDeviceName() : checkDeviceName(device));
  }
  if (device !== undefined) checkDeviceName(device);
  checkInteger('The number of consumers', consumers.length, 1, MAX_CONSUMERS);
  return Array.from(consumers, (name, i) => checkDeviceName(name, `consumers[${i}]`));
}

function snapshot(params: unknown): unknown {
  try {
    return structuredClone(params);
  } catch (cause) {
    throw new TypeError(`params cannot be cloned for the workers: ${messageOf(cause)}`, { cause });
  }
}

export function checkSettings(job: unknown, given: (Settings & { params?: unknown }) | undefined): ResolvedOptions {
  const options = checkOptions('pipeline()', given, KEYS);
  const {
    producers,
    finishers = 0,
    slots,
    trace,
    ordered = true,
    release = 'auto',
    copyStreams = true,
    graphs = true,
    zeroOutput = true,
    timeLegs = true,
  } = options;
  const { maxQueued = 65_536, maxQueuedBytes = 1 << 30, taskTimeoutMs = Infinity, leaseTimeoutMs = 4000 } = options;
  const limit = (name: string, value: number, min: number): number =>
    value === Infinity ? value : checkInteger(name, value, min);
  if (trace !== undefined && typeof trace !== 'string' && !(trace instanceof URL)) {
    throw new TypeError(`trace must be a file's path, not ${show(trace)}.`);
  }
  const devices = checkDevices(options);
  return {
    params: snapshot(options.params),
    producers: producers === undefined ? undefined : checkInteger('producers', producers, 0, MAX_PRODUCERS),
    finishers: checkInteger('finishers', finishers, 0, MAX_FINISHERS),
    devices,
    slots: slots === undefined ? undefined : checkInteger('slots', slots, 1, Math.floor(MAX_SLOTS / devices.length)),
    workers: {
      ordered: checkBoolean('ordered', ordered),
      release: checkChoice('release', release, ['auto', 'callback', 'poll']),
      copyStreams: checkBoolean('copyStreams', copyStreams),
      graphs: checkBoolean('graphs', graphs),
      zeroOutput: checkBoolean('zeroOutput', zeroOutput),
      timeLegs: checkBoolean('timeLegs', timeLegs),
      traced: trace !== undefined,
      taskTimeoutMs: limit('taskTimeoutMs', taskTimeoutMs, 1),
    },
    maxQueued: limit('maxQueued', maxQueued, 0),
    maxQueuedBytes: limit('maxQueuedBytes', maxQueuedBytes, 0),
    leaseTimeoutMs: limit('leaseTimeoutMs', leaseTimeoutMs, 1),
    hasOwnLeaseTimeout: options.leaseTimeoutMs !== undefined,
    trace,
    signal: checkSignal(options.signal),
    job: checkJob(job),
  };
}

export function chooseProducers({ producers, job }: ResolvedOptions, hasProducer: boolean): number {
  if (producers && !hasProducer) throw new TypeError(`producers is ${producers}, but the job exports no producer.`);
  if (producers !== undefined || !hasProducer) return producers ?? 0;
  return typeof job === 'string' || isInlined(job) ? Math.max(1, Math.min(8, availableParallelism() - 2)) : 1;
}

/** One slot for each producer, finisher and leg, and one for the reader, unless that takes over half of `roomBytes`. */
export function chooseSlots(
  { slots, devices, finishers }: ResolvedOptions,
  plan: Plan,
  producers: number,
  roomBytes: number,
): number {
  if (slots !== undefined) return slots;
  const { input, output } = plan;
  const needed = Math.ceil(((producers || 1) + finishers) / devices.length) + 4;
  const wanted = Math.min(MOST_DEFAULT_SLOTS, Math.floor(RING_BYTES / Math.max(input.slotBytes, output.slotBytes)));
  const fitting = Math.floor(roomBytes / 2 / devices.length / (input.slotBytes + output.slotBytes));
  return Math.max(1, Math.min(Math.max(needed, wanted), fitting, Math.floor(MAX_SLOTS / devices.length)));
}
