// What the application knows of one slot. Only the slot table changes it.
import { type ErrorCode, PinringError } from '../../../errors.ts';
import { Outcome } from '../../../ring/headers.ts';
import type { Serialized } from '../../shared/serialize.ts';
import type { NamedViews } from '../../shared/slot-views.ts';
import { TaskMemory } from './task-memory.ts';

/** Whoever waits for a slot's result. It must take the result or cancel it in the end. */
export interface Recipient {
  readonly lease: boolean;
  /** Whether close() waits for the slot for as long as it takes. */
  readonly isOwed: boolean;
  /** Whether its slot's input must start as zeros, as a batcher's does. */
  readonly needsZeros?: boolean;
  finished(record: SlotRecord): void;
}

/** Each slot has one, used again and again. */
export class WritableSlotRecord {
  readonly slot: number;
  /** It grows up to the size of the slot's input, which is enough for a task that is only copied into the slot. */
  readonly taskMemory: TaskMemory;
  /** `out` is with a producer, a consumer, the device or a finisher. `done` waits for its recipient. */
  state: 'free' | 'out' | 'done' | 'leased' | 'quarantined' | 'zeroing' = 'free';
  index = 0;
  task: unknown;
  /** False in a run without tasks, and for the application's own claims. */
  hasTask = false;
  /** The task as its producer got it, for its finisher. None for a number. */
  sentTask: Serialized | undefined;
  offeredAt = 0;
  /** Nobody, once the result is no longer wanted. */
  recipient: Recipient | undefined;
  outcome: number = Outcome.ok;
  error: PinringError | undefined;
  /** A task or a meta value that the slot's header cannot hold. */
  value: Serialized | undefined;
  /** A large output, copied off the event loop. */
  output: NamedViews | undefined;
  /** What its finisher returned. */
  returned: Serialized | undefined;
  /** Called when the slot comes back. */
  onReturn: ((wasBegun: true) => void) | undefined;
  /** What its input holds: zeros, or what a batch or other work has left. */
  contents: 'zeros' | 'batch' | 'other' = 'zeros';
  /** A worker or a claim that has lost the slot but may still write to it. Until it ends, the slot is `quarantined`. */
  staleWriter: object | undefined;

  constructor(slot: number, inputBytes: number) {
    this.slot = slot;
    this.taskMemory = new TaskMemory(inputBytes);
  }

  begin(index: number, task: unknown, hasTask: boolean, recipient: Recipient): void {
    this.state = 'out';
    this.index = index;
    this.task = task;
    this.hasTask = hasTask;
    this.recipient = recipient;
    this.outcome = Outcome.ok;
  }

  end(): void {
    this.task = this.sentTask = this.recipient = this.onReturn = this.error = this.output = this.returned = undefined;
    this.state = this.staleWriter ? 'quarantined' : 'free';
  }

  /** An error about this chunk. Messages end up in logs, so only its `task` field has the task. */
  failure(code: ErrorCode, what: string, cause?: unknown): PinringError {
    const { task, index } = this;
    return new PinringError(code, `Chunk ${index} ${what}`, { task, index, ...(cause !== undefined && { cause }) });
  }
}

export type SlotRecord = Readonly<WritableSlotRecord>;
