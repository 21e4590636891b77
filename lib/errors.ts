/** The stable names of what can go wrong. docs/failure.md explains each. */
export type ErrorCode =
  | 'DEVICE_UNAVAILABLE'
  | 'COMPILE_FAILED'
  | 'OUT_OF_MEMORY'
  | 'OUT_OF_THREADS'
  | 'DEVICE_FAULT'
  | 'DRIVER_ERROR'
  | 'UNSUPPORTED'
  | 'MODEL_LOAD_FAILED'
  | 'MODEL_FAILED'
  | 'VIDEO_FAILED'
  | 'JOB_LOAD_FAILED'
  | 'PRODUCER_FAILED'
  | 'CONSUMER_FAILED'
  | 'FINISHER_FAILED'
  | 'CHUNK_FAILED'
  | 'TIMEOUT'
  | 'SKIPPED'
  | 'BUSY'
  | 'QUEUE_FULL'
  | 'ABORTED'
  | 'CLOSED'
  | 'DISPOSED'
  | 'WOULD_DEADLOCK'
  | 'RING_CORRUPT';

/** What a {@link PinringError} may carry beside its code. */
export interface ErrorDetails {
  cause?: unknown;
  cudaError?: string;
  task?: unknown;
  index?: number;
}

const brand = Symbol.for('pinring.error');

/** Every failure that is not misuse. Misuse is a TypeError or a RangeError. */
export class PinringError<Task = unknown> extends Error {
  /** What went wrong. Codes never change; messages may. */
  readonly code: ErrorCode;
  /** CUDA's own name for the error, such as `CUDA_ERROR_ILLEGAL_ADDRESS`. */
  declare readonly cudaError?: string;
  /** The task of the chunk that failed. */
  declare readonly task?: Task;
  /** The index of the chunk that failed. */
  declare readonly index?: number;

  /** pinring makes these; a test of your own error handling may too. */
  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    const { cause, ...rest } = details;
    super(message, 'cause' in details ? { cause } : undefined);
    this.code = code;
    Object.assign(this, rest);
  }

  /** Holds for the errors of every copy of the library: a bundled job and its worker each have one. */
  static override [Symbol.hasInstance](value: unknown): value is PinringError {
    return typeof value === 'object' && value !== null && brand in value;
  }
}

Object.defineProperties(PinringError.prototype, {
  name: { value: 'PinringError', writable: true, configurable: true },
  [brand]: { value: true },
});

/** Whether `error` is a PinringError with this code. */
export function hasCode(error: unknown, code: ErrorCode): error is PinringError {
  return error instanceof PinringError && error.code === code;
}

/**
 * For an error that is kept for long. Until its stack is first read, V8 keeps alive every object whose method was
 * running when the error was made. Returns the error.
 */
export function dropFrames<T>(error: T): T {
  let next: unknown = error;
  for (let depth = 0; depth < 4 && next instanceof Error; depth++, next = next.cause) void next.stack;
  return error;
}

/** The message of anything that can be thrown. */
export function messageOf(error: unknown): string {
  try {
    return String((error as Error | null)?.message ?? error);
  } catch {
    return 'an error that cannot be shown';
  }
}
