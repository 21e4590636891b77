// What the application and a worker say to each other. Slots' data never goes this way.

import type { MessagePort } from 'node:worker_threads';
import type { DeviceName } from '../../device/devices.ts';
import type { Inlined } from '../../inlined.ts';
import type { WireError } from './errors.ts';
import type { Plan } from './field-layout.ts';
import type { Serialized } from './serialize.ts';
import type { ValueStore } from './slot-values.ts';
import type { SharedMemory } from './slot-views.ts';

/** A kind of worker, named after the job's export that it runs. */
export type Role = 'producer' | 'consumer' | 'finisher';

export type JobModule = Record<string, unknown>;

/** What a worker is started with. */
export interface WorkerInit {
  readonly role: Role;
  readonly jobUrl: string;
  readonly addonPath: string;
  readonly params: unknown;
  readonly index: number;
  readonly count: number;
  /** The number that marks the slots that it fills. */
  readonly owner: number;
  readonly device: DeviceName;
  /** Whether this is the one worker that tells the application the job's layout and exports. */
  readonly describesJob: boolean;
  /** The memory of a WorkerStatus. */
  readonly status: SharedArrayBuffer;
}

export interface WorkerData extends WorkerInit {
  /** A URL, or one of pinring's own jobs. */
  readonly job: string | Inlined;
  readonly mainScript: string;
  readonly parentId: number;
  /** Where the answers to 'getValue' and 'putValue' come. */
  readonly valuePort: MessagePort;
}

export interface WorkerSettings {
  readonly ordered: boolean;
  readonly release: 'auto' | 'callback' | 'poll';
  readonly copyStreams: boolean;
  readonly graphs: boolean;
  readonly zeroOutput: boolean;
  readonly timeLegs: boolean;
  readonly traced: boolean;
  readonly taskTimeoutMs: number;
}

/** Lends a slot that is done to a finisher. */
export interface ToFinish {
  type: 'finish';
  slot: number;
  task: Serialized | number | undefined;
}

/** A finisher's answer: its value or its error, and when it worked. */
export interface Finished {
  type: 'finished';
  value?: Serialized;
  error?: WireError;
  start: number;
  end: number;
}

export type ToWorker =
  | ToFinish
  | { type: 'start'; memory: SharedMemory; settings: WorkerSettings }
  | { type: 'stop'; aborted: boolean }
  /** Asks for an 'idle' message, once the worker's event loop has no timer, I/O or other work of its own left. */
  | { type: 'tellWhenIdle'; question: string }
  /** Without `args`, it reads the export. */
  | { type: 'call'; id: number; path: string[]; args: unknown[] | undefined };

/** When a consumer's burst of chunks was enqueued and when its three legs ran: four pairs of times. */
export interface Span {
  index: number;
  chunks: number;
  times: number[];
}

/** Tells the job's own errors from pinring's. */
export type Stage = 'import' | 'setup' | 'job';

export type FromWorker =
  | Finished
  | { type: 'loaded'; plan: Plan; hasProducer: boolean }
  | { type: 'ready' }
  /** Once, for a producer's first slot. */
  | { type: 'tookTask' }
  | { type: 'idle'; question: string }
  | { type: 'getValue'; slot: number }
  | { type: 'putValue'; slot: number; value: Serialized }
  | { type: 'answer'; id: number; value?: unknown; error?: WireError }
  | { type: 'spans'; spans: Span[] }
  | { type: 'returned'; value: unknown }
  | { type: 'failed'; error: WireError; stage: Stage };

/** How a job's loop reaches the thread that it runs in. */
export interface HostPort extends ValueStore {
  readonly init: WorkerInit;
  /** Whether the loop may block for a moment. Not on the application's own thread. */
  readonly mayBlock: boolean;
  post(message: FromWorker, transfer?: ArrayBuffer[]): void;
}

/** A job's slots, chunks or results. */
export interface Loop {
  /** Calls the job's function, whose first argument is the loop's to give. Resolves when the job is over. */
  run(job: (first: unknown) => unknown): unknown;
  receive?(message: ToFinish): void;
  /** Whether this error is only how the job's function learnt that the pipeline has closed. */
  isNormalEnd?(error: unknown): boolean;
  /** The job's function has returned. Resolves to what the application gets of its value, or rejects if that is a failure. */
  finish(value: unknown): Promise<unknown>;
  /** The job has failed or the pipeline is over: touch nothing more. */
  halt(): void;
}

export interface LoopContext {
  readonly host: HostPort;
  readonly memory: SharedMemory;
  readonly settings: WorkerSettings;
  /** The signal that the job gets. */
  readonly signal: AbortSignal;
  /** Reports a failure that no call of the job's could be given. */
  fail(error: unknown): void;
}

export type LoopType = new (context: LoopContext) => Loop;
