// Each message is a bare buffer, the cheapest kind to send. Worker `first` makes chunks first, first + step, and so on.
import { parentPort, workerData } from 'node:worker_threads';
import { makeChunk } from './handoff-chunk.ts';

const { first, step, fill } = workerData as { first: number; step: number; fill: boolean };
let k = first;

parentPort?.on('message', (buffer: ArrayBuffer) => {
  makeChunk(buffer, k, fill);
  k += step;
  parentPort?.postMessage(buffer, [buffer]);
});
