// The errors that cost only one file. Each message is a sentence about "it", and reader.ts adds the file and the time.
import { hasCode, PinringError } from '../../../errors.ts';

export const damaged = (message: string) => new PinringError('VIDEO_FAILED', message);
export const unsupported = (message: string) => new PinringError('UNSUPPORTED', message);

/** Errors that are not pinring's come from reading or parsing the file. */
export function costsOneFile(error: unknown): boolean {
  return !(error instanceof PinringError) || hasCode(error, 'VIDEO_FAILED') || hasCode(error, 'UNSUPPORTED');
}
