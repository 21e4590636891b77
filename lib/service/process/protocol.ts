// What a parent and its child agree on.

/** The child's file descriptors. Its standard input and output carry only the bytes that wake a side. */
export const CHILD_FILES = { script: 3, channel: 4, callMemory: 5 };

/**
 * `request` and `info` are from v8.serialize(), since they may hold more kinds of value than tasks do.
 * `awakeMs` is how long the child should keep looking for the next task.
 */
export type ToChild =
  [type: 'open', request: Uint8Array, mainScript: string] | [type: 'run', id: number, task: unknown, awakeMs: number];

export type FromChild =
  | [type: 'opened', info: Uint8Array, lanes: number]
  | [type: 'result', id: number, result: unknown]
  | [type: 'failed', id: number, error: unknown]
  | [type: 'died', cause: unknown];
