import { workerData } from 'node:worker_threads';

/** The application's main script. A pipeline's worker has none of its own, and is told it. */
export const mainScript = (): string => String(workerData?.mainScript ?? process.argv[1] ?? '');
