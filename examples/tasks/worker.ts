// Runs one task for each message, on matrices that the main thread has shared.
import { parentPort, workerData } from 'node:worker_threads';
import { type ArrayHandle, array, task } from 'pinring';
import { sineOfProduct } from './work.ts';

export interface Setup {
  a: ArrayHandle<Float32ArrayConstructor>;
  b: ArrayHandle<Float32ArrayConstructor>;
  size: number;
  /** Pinned by the main thread, which makes it pinned here too. */
  result: Float32Array;
}

const { size, result, ...handles }: Setup = workerData;
const [a, b] = [array(handles.a), array(handles.b)];

parentPort?.on('message', async () => parentPort?.postMessage(await task(() => sineOfProduct(a, b, size, result))));
