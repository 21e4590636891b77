// Runs a session as the whole of a worker thread.
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { setClock } from '../../clock.ts';
import { addon, setParent } from '../../device/addon/load.ts';
import { setThreadDevice } from '../../device/scope.ts';
import { evaluate, type Inlined } from '../../inlined.ts';
import type { FromWorker, HostPort, JobModule, LoopType, ToWorker, WorkerData } from '../shared/messages.ts';
import type { Serialized } from '../shared/serialize.ts';
import { Session } from './session.ts';
import { setUpStdio } from './stdio.ts';

async function importJob(named: string | Inlined): Promise<JobModule> {
  if (typeof named !== 'string') return evaluate(named);
  const job = await import(named);
  // Node cannot see the names that a module exports once a bundler has made it into CommonJS.
  return !('consumer' in job) && job.default?.__esModule ? job.default : job;
}

export function serve(Type: LoopType): void {
  setUpStdio();
  const init: WorkerData = workerData;
  const port = parentPort as MessagePort;
  const pause = new Int32Array(new SharedArrayBuffer(4));
  // tryClaim() and publish() cannot await, and the application answers within one turn of its event loop.
  const ask = (message: FromWorker): Serialized => {
    port.postMessage(message);
    for (let waitMs = 0.05; ; waitMs = Math.min(waitMs * 1.5, 5)) {
      const answer = receiveMessageOnPort(init.valuePort);
      if (answer) return answer.message.value;
      Atomics.wait(pause, 0, 0, waitMs);
    }
  };
  const host: HostPort = {
    init,
    mayBlock: true,
    post: (message, transfer) => port.postMessage(message, transfer),
    getValue: (slot) => ask({ type: 'getValue', slot }),
    putValue: (slot, value) => void ask({ type: 'putValue', slot, value }),
  };

  setParent(init.parentId, init.addonPath);
  setClock(addon().monotonicMs);
  setThreadDevice(init.device);
  const session = new Session(host);
  // The listener also keeps the thread alive, until the application ends it.
  let question = '';
  port.on('message', (message: ToWorker) => {
    if (message.type !== 'tellWhenIdle') return session.receive(message);
    ({ question } = message);
    port.unref();
  });
  process.on('beforeExit', () => {
    port.ref();
    host.post({ type: 'idle', question });
  });
  process.on('uncaughtException', session.fail);
  process.on('unhandledRejection', session.fail);
  session.run(() => importJob(init.job), Type);
}
