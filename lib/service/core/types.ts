// A service has three parts. The front takes calls, and keeps the queues and the health. The engine runs tasks on the
// device, in this process or in a child. The policy says which calls make a task, and what each gets of its result.
import type { DeviceName } from '../../device/devices.ts';
import type { Inlined } from '../../inlined.ts';
import type { Job } from '../../pipeline/job-types.ts';
import type { Pipeline, PipelineOptions } from '../../pipeline/pipeline-types.ts';
import type { CallMemory } from './call-memory.ts';

/** What an engine's module is given to open with. */
export interface EngineContext<Info = unknown> {
  /** The library's `pipeline()`, so that an engine need not hold a copy of it. */
  pipeline<J extends Job>(job: Inlined, options: PipelineOptions<J>): Promise<Pipeline<J>>;
  readonly devices: readonly DeviceName[];
  /** After a restart, the `info` that the policy was made for. */
  readonly earlier: Info | undefined;
}

/** Tasks and results are plain objects and arrays of primitives, typed arrays and errors. */
export interface Engine<Info = unknown, Task = unknown, Result = unknown> {
  /** Anything that can be structured-cloned. */
  readonly info: Info;
  /** How many tasks may be under way. */
  readonly lanes: number;
  /** A rejection fails this task only, unless `isFatal()` holds for it. */
  run(task: Task): Promise<Result>;
  /** Rejects if the engine dies, even while it is idle. */
  readonly closed: Promise<unknown>;
  /** Called with no task under way, or after a death. An engine in a child process is killed instead. */
  close(): Promise<unknown>;
  /** Of the child process. */
  readonly pid?: number;
}

/** The exports of an engine's module. */
export interface EngineModule<Params = unknown, Info = unknown, Task = unknown, Result = unknown> {
  open(params: Params, context: EngineContext<Info>): Promise<Engine<Info, Task, Result>>;
}

/** A checked call, or a part of one. */
export interface Item {
  /** What counts against `maxQueuedBytes`. */
  readonly bytes: number;
  /** What counts against a task's budget, such as rows or tokens. */
  readonly cost: number;
  /** Only items of one group share a task. */
  readonly group?: unknown;
}

/** A call that is run as one or more items. It fails if any of them does. */
export interface Parts<I extends Item, Answer> {
  readonly parts: readonly I[];
  join(answers: Answer[]): unknown;
}

export interface Policy<I extends Item = Item, Task = unknown, Result = unknown, Answer = unknown> {
  /** Checks a call's input, and throws to refuse it. */
  admit(input: unknown): I | Parts<I, Answer>;
  /** The item has been accepted, so copy what its caller may change. */
  keep?(item: I, memory: CallMemory): void;
  /** No task has the item any more, or will. */
  release?(item: I): void;
  /**
   * The most cost for the next task, which takes at least `first`, the item that has waited longest. `waitingCost` is
   * that of its group and priority. While tasks of that priority are `running`, 0 means to wait for the next call or result.
   */
  budget(first: I, waitingCost: number, freeLanes: number, running: number): number;
  task(items: I[]): Task;
  /** The answer for a task's item. Throws to fail that item alone. */
  answer(result: Result, index: number, item: I): Answer;
  /** For stats(): how many rows the task has, how much work they are, and how much with padding. */
  measure?(task: Task, items: I[], result: Result): { rows: number; used: number; padded: number };
  /** How many items one map() may have waiting or under way. */
  readonly mapAhead: number;
}

/** All that a front needs to open an engine and feed it. */
export interface Recipe<Info = unknown> {
  readonly engine: Inlined;
  /** Anything that can be structured-cloned. */
  readonly params: unknown;
  policy(info: Info, lanes: number): Policy;
}

/** Who gets a call's end. */
export interface Sink {
  resolve(answer: unknown): void;
  reject(reason: unknown): void;
}
