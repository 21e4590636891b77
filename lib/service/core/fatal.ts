import { type ErrorCode, hasCode } from '../../errors.ts';

const FATAL: ErrorCode[] = ['DEVICE_FAULT', 'CONSUMER_FAILED', 'RING_CORRUPT', 'ABORTED', 'CLOSED'];

/** Whether a task's error means that its pipeline has ended. */
export const isFatal = (error: unknown): boolean => FATAL.some((code) => hasCode(error, code));
