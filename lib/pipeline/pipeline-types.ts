// What an application is written against, inferred from the job module. Types only.
import type { DeviceId, DeviceInfo, DeviceName } from '../device/devices.ts';
import type { PinringError } from '../errors.ts';
import type { Stats } from './app/stats.ts';
import type { Chunks, InputOf, Job, OutputOf, OwnViews, PublishedInputs, Slot, Slots, Views } from './job-types.ts';

type Argument<F, At extends number> = F extends (...args: infer A) => unknown
  ? `${At}` extends keyof A
    ? A[At]
    : unknown
  : unknown;
type Known<T> = [T] extends [never] ? unknown : T;
type Export<J, Name extends string> = Name extends keyof J ? NonNullable<J[Name]> : undefined;
type FirstOf<J, Name extends string> = Known<Argument<Export<J, Name>, 0>>;

/** The params that the job's `layout`, `producer` and `consumer` ask for, all together. */
export type ParamsOf<J> = FirstOf<J, 'layout'> &
  Known<Argument<Export<J, 'producer'>, 1>> &
  Known<Argument<Export<J, 'consumer'>, 1>>;
/** The job's tasks. */
export type TaskOf<J> = FirstOf<J, 'producer'> extends Slots<infer _L, infer Task, infer _M> ? Task : unknown;
/** The job's meta values. */
export type MetaOf<J> = (FirstOf<J, 'producer'> extends Slots<infer _L, infer _T, infer Meta> ? Meta : unknown) &
  (FirstOf<J, 'consumer'> extends Chunks<infer _L, infer Meta> ? Meta : unknown);

/** The items of a job whose tasks are arrays. */
export type ItemOf<J> = unknown extends TaskOf<J> ? unknown : ElementOf<TaskOf<J>>;
type ElementOf<List> = List extends readonly (infer Item)[] ? Item : never;
/** What the job's finisher returns. */
export type ValueOf<J> = Export<J, 'finisher'> extends (...args: never) => infer R ? Awaited<R> : unknown;

/** The job's other exports, as they are called from the application. */
export type Remote<J> = {
  readonly [Name in Exclude<keyof J, keyof Job>]: J[Name] extends (...args: infer A) => infer R
    ? (...args: A) => Promise<Awaited<R>>
    : Promise<J[Name]>;
};

/** What one chunk gave. */
export interface Result<J extends Job = Job> {
  /** The chunk's place in the pipeline's order. It counts on from one run to the next. */
  readonly index: number;
  /** The task that it was filled for. */
  readonly task: TaskOf<J>;
  /** What its producer published with it. */
  readonly meta: MetaOf<J>;
  /** The caller's own copy. */
  readonly output: OwnViews<OutputOf<J['layout']>>;
}

/** What one chunk gave, in a pipeline with finishers. */
export interface FinishedResult<J extends Job = Job> extends Omit<Result<J>, 'output'> {
  /** What its finisher returned. */
  readonly value: ValueOf<J>;
}

/** A result whose arrays are views of its slot, which stays taken until it is released. */
export interface Lease<J extends Job = Job> extends Omit<Result<J>, 'output'>, Disposable {
  /** What the device wrote. It is shared memory, so give a `Response` or `fetch()` a `slice()` of it. */
  readonly output: Views<OutputOf<J['layout']>>;
  /** What the producer wrote. */
  readonly input: PublishedInputs<InputOf<J['layout']>>;
  /** Frees the slot, after which the views will be overwritten. Twice is fine. */
  release(): void;
}

type Taken<J extends Job, Leased, Finished> = Finished extends true
  ? Leased extends true
    ? Lease<J> & FinishedResult<J>
    : FinishedResult<J>
  : Leased extends true
    ? Lease<J>
    : Result<J>;

/** What a batcher's caller gets: its own part of each output, or with finishers its own value. */
export type Answer<J extends Job = Job, Finished = false> = Finished extends true
  ? {
      /** This item's element of the array that the finisher returned. An Error there rejects the call instead. */
      readonly value: unknown extends ValueOf<J> ? unknown : Exclude<ElementOf<ValueOf<J>>, Error>;
    }
  : Pick<Result<J>, 'output'>;

/** From `pipe.batcher()`. It sends one item, along with those of other callers. */
export type BatchedCall<J extends Job = Job, Finished = false> = (
  item: ItemOf<J>,
  options?: Pick<SubmitOptions, 'signal'>,
) => Promise<Answer<J, Finished>>;

/** A slot that the application fills itself. */
export type ClaimedSlot<J extends Job = Job, Leased = false, Finished = false> = Slot<
  J['layout'],
  undefined,
  MetaOf<J>,
  Promise<Taken<J, Leased, Finished>>
>;

/** Options of `submit()` and `claim()`. */
export interface SubmitOptions<Leased extends boolean = boolean> {
  /** Gives up on the result, and on the work too if it has not begun. */
  signal?: AbortSignal;
  /** Take the result as views of its slot rather than as a copy. */
  lease?: Leased;
}

/** Options of `run()`. */
export interface RunOptions<Leased extends boolean = boolean, Task = unknown> {
  /** Take results as views of their slots rather than as copies. */
  lease?: Leased;
  /** Gets each failed chunk, and the run goes on. Without it, the run throws the first. */
  onError?: (error: PinringError<Task>) => unknown;
}

/** Options of `map()`. */
export interface MapOptions<Leased extends boolean = boolean, Task = unknown> extends RunOptions<Leased, Task> {
  /** The most chunks that are under way or unread. Default: enough to keep every worker busy. */
  ahead?: number;
  /** Ends the map, which throws the signal's reason. */
  signal?: AbortSignal;
}

/** Options of `batcher()`. */
export interface BatcherOptions<Item = unknown> {
  /** The most items in a batch. Each output field is divided equally among this many. */
  maxItems: number;
  /** A second limit: the most that the items' sizes add up to. A larger item goes alone. */
  size?: number;
  /** How much of `size` an item takes. Default 1. */
  sizeOf?: (item: Item) => number;
  /** How long a batch waits for more after its first item. Default: only while the pipeline is busy. */
  delayMs?: number;
}

/** The options of {@link pipeline}, apart from `params`. */
export interface Settings {
  /** How many producer workers. Default: the cores less two, from 1 to 8; 0 if the job has no `producer`. */
  producers?: number;
  /** How many consumer workers, or a device for each. Default 1. */
  consumers?: number | readonly (DeviceName | DeviceInfo)[];
  /** How many workers run the job's `finisher` on each result. Default 0. */
  finishers?: number;
  /** Slots for each consumer. Default: enough to keep every producer and all three legs busy. */
  slots?: number;
  /** Default: the current device, which is PINRING_DEVICE or else `'auto'`. */
  device?: DeviceName | DeviceInfo;
  /** Whether consumers and `run()` see chunks in order. With false, a slow producer holds up nobody. Default true. */
  ordered?: boolean;
  /**
   * How threads wait for a chunk: asleep with `'callback'`, or awake with `'poll'`, which keeps up to three cores busy.
   * The default, `'auto'`, polls while a caller waits and results come quickly.
   */
  release?: 'auto' | 'callback' | 'poll';
  /** Whether copies have streams of their own, and so overlap with kernels. Default true. */
  copyStreams?: boolean;
  /** Whether work that repeats from chunk to chunk is replayed as CUDA graphs. The results are the same. Default true. */
  graphs?: boolean;
  /** Whether outputs are zeroed before each chunk. Default true. */
  zeroOutput?: boolean;
  /** Whether the device's legs are sampled for `stats()`. With false their times stay 0, unless `trace` is set. Default true. */
  timeLegs?: boolean;
  /** How many `submit()`, `claim()` and batcher calls may wait for a slot. Past it they get `QUEUE_FULL`. Default 65,536. */
  maxQueued?: number;
  /** How many bytes the tasks of those calls may hold, in binary data, long strings and long arrays. Default 1 GiB. */
  maxQueuedBytes?: number;
  /**
   * How long a producer or a finisher may hold a slot, and how long a task may wait while no producer asks for one.
   * Past it the chunk fails with `TIMEOUT`, and the worker is replaced.
   */
  taskTimeoutMs?: number;
  /** How long a call may wait while leases and unpublished claims hold every slot, before `WOULD_DEADLOCK`. Default 4,000. */
  leaseTimeoutMs?: number;
  /** A file to write a Chrome trace to. It is complete when the pipeline has closed. */
  trace?: string | URL;
  /** Aborts the pipeline. */
  signal?: AbortSignal;
}

type WithParams<Params> = undefined extends Params
  ? {
      /** What the job's functions get. */
      params?: Params;
    }
  : {
      /** What the job's functions get. */
      params: Params;
    };

/** The options of {@link pipeline}. `params` is structured-cloned to every worker, and required if the job needs it. */
export type PipelineOptions<J = Job> = Settings & WithParams<ParamsOf<J>>;

/** The options of a {@link pipeline} with finishers. */
export type FinisherOptions<J = Job> = Settings &
  Required<Pick<Settings, 'finishers'>> &
  WithParams<ParamsOf<J> & Known<Argument<Export<J, 'finisher'>, 1>>>;

type Tasks<J> = (number extends TaskOf<J> ? number : never) | Iterable<TaskOf<J>> | AsyncIterable<TaskOf<J>>;

/** A job, running on its workers and devices. `Finished` is true for one with finishers. */
export interface Pipeline<J extends Job = Job, Finished = false> extends AsyncDisposable {
  /**
   * The results for a count of tasks (0 to n - 1), for an iterable (pulled as slots come free), or, with no tasks,
   * until every producer has returned. Leaving the loop drops what is unread.
   */
  run<Leased extends boolean = false>(
    tasks?: Tasks<J>,
    options?: RunOptions<Leased, TaskOf<J>>,
  ): AsyncIterableIterator<Taken<J, Leased, Finished>>;
  /** The results for some tasks, in their order. Any number may overlap, with each other and with single calls. */
  map<Leased extends boolean = false>(
    tasks: Tasks<J>,
    options?: MapOptions<Leased, TaskOf<J>>,
  ): AsyncIterableIterator<Taken<J, Leased, Finished>>;
  /** A function for single items. It gathers them into arrays, and each array is the task of one chunk. */
  batcher(options: BatcherOptions<ItemOf<J>>): BatchedCall<J, Finished>;
  /** The result for one task, as soon as it is done. Any number may overlap. */
  submit<Leased extends boolean = false>(
    task: TaskOf<J>,
    options?: SubmitOptions<Leased>,
  ): Promise<Taken<J, Leased, Finished>>;
  /** A slot to fill on this thread. Its `publish()` gives the result. */
  claim<Leased extends boolean = false>(options?: SubmitOptions<Leased>): Promise<ClaimedSlot<J, Leased, Finished>>;
  /** Like `claim()`, but null if no slot is free now. */
  tryClaim<Leased extends boolean = false>(options?: SubmitOptions<Leased>): ClaimedSlot<J, Leased, Finished> | null;
  /** Finishes what was accepted, ends the workers' loops, and resolves to the consumers' return values. Twice is fine. */
  close(): Promise<Awaited<ReturnType<J['consumer']>>[]>;
  /** Rejects all that is pending at once, with `reason` or `ABORTED`. Resolves when the workers have been stopped. */
  abort(reason?: unknown): Promise<void>;
  /** Resolves after a close, and rejects after an abort or a failure. It is never an unhandled rejection. */
  readonly closed: Promise<void>;
  /** The job's other exports, in each producer. */
  readonly producers: readonly Remote<J>[];
  /** The job's other exports, in each consumer. */
  readonly consumers: readonly Remote<J>[];
  /** The job's other exports, in each finisher. */
  readonly finishers: readonly Remote<J>[];
  /** Each consumer's device. */
  readonly devices: readonly DeviceId[];
  /** How many slots each consumer has. */
  readonly slots: number;
  /** Counts, times and the bottleneck, since the pipeline opened. */
  stats(): Stats;
}
