// The worker of one videoFrames() call, as its caller's thread sees it.
import type { Worker } from 'node:worker_threads';
import script from 'worker:video';
import { type Deferred, deferred } from '../../clock.ts';
import { messageOf } from '../../errors.ts';
import { startThread } from '../../start-thread.ts';
import type { FromVideoWorker, ToVideoWorker, VideoWorkerData } from './messages.ts';

// Apart from the handle, so that the worker's listeners do not keep that from being collected.
interface Inbox {
  messages: FromVideoWorker[];
  arrived?: Deferred<void>;
  exited: Deferred<void>;
}

function listen(worker: Worker): Inbox {
  const inbox: Inbox = { messages: [], exited: deferred() };
  const receive = (message: FromVideoWorker): void => {
    if (message.type === 'stopped') return void worker.terminate();
    inbox.messages.push(message);
    inbox.arrived?.resolve();
  };
  const fail = (cause: unknown): void =>
    receive({ type: 'error', code: 'VIDEO_FAILED', message: `Reading video failed: ${messageOf(cause)}`, details: {} });
  worker.on('message', receive);
  worker.on('error', fail);
  worker.on('exit', () => {
    fail('its thread ended.');
    inbox.exited.resolve();
  });
  return inbox;
}

const dropped = new FinalizationRegistry<Worker>((worker) => worker.postMessage('stop' satisfies ToVideoWorker));

/** It keeps the process alive only while someone waits for it. */
export class VideoWorker {
  readonly #worker: Worker;
  readonly #inbox: Inbox;
  #isStopping = false;
  /** What the worker uses of this thread's. */
  readonly keeps: object;

  constructor(keeps: object, workerData: VideoWorkerData) {
    this.keeps = keeps;
    this.#worker = startThread(script, { name: 'pinring video', workerData, transferList: [] });
    this.#inbox = listen(this.#worker);
    dropped.register(this, this.#worker, this);
  }

  async next(): Promise<FromVideoWorker> {
    const inbox = this.#inbox;
    if (inbox.messages.length === 0 && !this.#isStopping) {
      inbox.arrived = deferred();
      this.#worker.ref();
      await inbox.arrived.promise;
    }
    if (this.#isStopping) return { type: 'end' };
    this.#worker.unref();
    return inbox.messages.shift() as FromVideoWorker;
  }

  free(): void {
    if (!this.#isStopping) this.#worker.postMessage('free' satisfies ToVideoWorker);
  }

  /** Resolves when the worker has ended, and with it its decoders and files. Twice is fine. */
  stop(): Promise<void> {
    if (!this.#isStopping) {
      this.#isStopping = true;
      dropped.unregister(this);
      this.#inbox.arrived?.resolve();
      this.#worker.ref();
      this.#worker.postMessage('stop' satisfies ToVideoWorker);
    }
    return this.#inbox.exited.promise;
  }
}
