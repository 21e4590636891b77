import { shared } from '../thread-state.ts';

/** What a consumer must know of its thread's model runs, whose failures follow the data (native/core/verdict.h). */
export const modelRuns = shared('modelRuns', () => ({
  /** How many this thread has queued. */
  count: 0,
  /** Whether its arrays may depend on any run, of its own or of a thread that has shared an array with it. */
  mayMatter: false,
}));
