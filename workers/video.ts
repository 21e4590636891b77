import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { setParent } from '../lib/device/addon/load.ts';
import { setThreadDevice } from '../lib/device/scope.ts';
import { messageOf, PinringError } from '../lib/errors.ts';
import type { FromVideoWorker, ToVideoWorker, VideoWorkerData } from '../lib/media/video/messages.ts';
import { Reader } from '../lib/media/video/worker/reader.ts';

const data: VideoWorkerData = workerData;
const port = parentPort as MessagePort;
const post = (message: FromVideoWorker): void => port.postMessage(message);
let reader: Reader | undefined;

async function read(): Promise<void> {
  setParent(data.parentId, data.addonPath);
  setThreadDevice(data.device);
  reader = new Reader(data, post);
  await reader.run();
}

read().catch((error) => {
  const { code = 'VIDEO_FAILED', cudaError } = error instanceof PinringError ? error : {};
  post({ type: 'error', code, message: messageOf(error), details: cudaError ? { cudaError } : {} });
});
port.on('message', async (message: ToVideoWorker) => {
  if (message === 'free') return reader?.free();
  await reader?.stop();
  post({ type: 'stopped' });
});
