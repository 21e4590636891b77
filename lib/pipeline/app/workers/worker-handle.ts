// The application's end of one worker: a thread, or a session on this thread.
import { MessageChannel, threadId } from 'node:worker_threads';
import { type Deferred, deferred } from '../../../clock.ts';
import { runTask } from '../../../device/scope.ts';
import { type Inlined, isInlined } from '../../../inlined.ts';
import { mainScript } from '../../../platform/main-script.ts';
import { startThread } from '../../../start-thread.ts';
import { unpackError } from '../../shared/errors.ts';
import type { FromWorker, JobModule, ToWorker, WorkerData, WorkerInit } from '../../shared/messages.ts';
import type { ValueStore } from '../../shared/slot-values.ts';
import { WorkerStatus } from '../../shared/worker-status.ts';
import { Session } from '../../worker/session.ts';
import { ROLES } from './roles.ts';

export interface HandleEvents extends ValueStore {
  message(message: FromWorker): void;
  /** It can write no more. `cause` says why, if it ended by itself. */
  exit(cause: unknown): void;
}

interface Thread {
  /** Throws if the message cannot be cloned. */
  post(message: ToWorker): void;
  terminate(): void;
}

function startWorker(job: string | Inlined, init: WorkerInit, events: HandleEvents): Thread {
  const { port1: answers, port2: valuePort } = new MessageChannel();
  const worker = startThread(ROLES[init.role].source, {
    name: `pinring ${init.role} ${init.index}`,
    workerData: { ...init, job, valuePort, parentId: threadId, mainScript: mainScript() } satisfies WorkerData,
    transferList: [valuePort],
  });
  let cause: unknown;
  worker.on('message', (message: FromWorker) => {
    if (message?.type === 'getValue') answers.postMessage({ value: events.getValue(message.slot) });
    else if (message?.type === 'putValue') answers.postMessage({ value: events.putValue(message.slot, message.value) });
    // The job may post messages of its own.
    else if (message) events.message(message);
  });
  worker.on('error', (error) => {
    cause = error;
  });
  worker.on('exit', (status) => {
    answers.close();
    events.exit(cause ?? new Error(`The worker exited with code ${status}.`));
  });
  // After the listeners, since adding one undoes unref(). Pending work keeps the process alive through a timer.
  worker.unref();
  return { post: (message) => worker.postMessage(message), terminate: () => void worker.terminate() };
}

// For tests and debuggers. Nothing can stop the job's own code here, so terminate() only ends its slots or chunks.
function startHere(job: JobModule, init: WorkerInit, events: HandleEvents): Thread {
  let ended = false;
  const session = new Session({
    init: { ...init, params: structuredClone(init.params) },
    mayBlock: false,
    post(message) {
      const sent = 'value' in message ? structuredClone(message) : message;
      queueMicrotask(() => ended || events.message(sent));
    },
    getValue: (slot) => structuredClone(events.getValue(slot)),
    putValue: events.putValue,
  });
  runTask(init.device, 'normal', () => session.run(async () => job, ROLES[init.role].Loop));
  return {
    post: (message) => session.receive(message.type === 'start' ? message : structuredClone(message)),
    terminate() {
      session.halt();
      setImmediate(() => {
        if (!ended) events.exit(new Error('It was stopped.'));
        ended = true;
      });
    },
  };
}

export class WorkerHandle {
  readonly init: WorkerInit;
  /** Such as "producer 2". */
  readonly name: string;
  readonly status: WorkerStatus;
  /** Its function has ended, one way or another. */
  readonly finished = deferred<void>();
  readonly exited = deferred<void>();
  /** `retired`: it has been replaced, and is ended once the slots that it holds are done. */
  state: 'starting' | 'running' | 'returned' | 'retired' | 'failed' = 'starting';
  /** Why it was retired or has failed. */
  failure: unknown;
  hasExited = false;
  /** Whether it has begun any task. Workers that keep dying before they do are not replaced. */
  tookTask = false;
  value: unknown;
  readonly #thread: Thread;
  readonly #calls = new Map<number, Deferred<unknown>>();
  #lastCall = 0;
  readonly #idle = { asked: '', answered: '' };

  constructor(job: string | Inlined | JobModule, init: WorkerInit, events: HandleEvents) {
    this.init = init;
    this.name = `${init.role} ${init.index}`;
    this.status = new WorkerStatus(init.status);
    const own: HandleEvents = {
      ...events,
      message: (message) => {
        if (message.type === 'answer') this.#answered(message);
        else if (message.type === 'idle') this.#idle.answered = message.question;
        else events.message(message);
      },
      exit: (cause) => {
        this.hasExited = true;
        events.exit(cause);
        this.finished.resolve();
        this.exited.resolve();
      },
    };
    this.#thread = typeof job === 'string' || isInlined(job) ? startWorker(job, init, own) : startHere(job, init, own);
  }

  /** Whether it takes work, or soon will. */
  get isActive(): boolean {
    return this.state === 'starting' || this.state === 'running';
  }

  post(message: ToWorker): void {
    if (!this.hasExited) this.#thread.post(message);
  }

  /** Whether its event loop has run out of work since this `question` was first asked. Then only we can wake it. */
  hasGoneIdle(question: string): boolean {
    if (this.#idle.asked !== question) this.post({ type: 'tellWhenIdle', question });
    this.#idle.asked = question;
    return this.#idle.answered === question;
  }

  async call(path: string[], args: unknown[] | undefined): Promise<unknown> {
    if (this.state === 'failed') throw this.failure;
    const id = ++this.#lastCall;
    this.post({ type: 'call', id, path, args });
    const answer = deferred<unknown>();
    this.#calls.set(id, answer);
    return answer.promise;
  }

  rejectCalls(reason: unknown): void {
    for (const { reject } of this.#calls.values()) reject(reason);
    this.#calls.clear();
  }

  whenAnswered(): Promise<unknown> {
    return Promise.allSettled([...this.#calls.values()].map(({ promise }) => promise));
  }

  terminate(reason: unknown): void {
    this.rejectCalls(reason);
    if (!this.hasExited) this.#thread.terminate();
  }

  #answered({ id, value, error }: Extract<FromWorker, { type: 'answer' }>): void {
    const answer = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) answer?.reject(unpackError(error));
    else answer?.resolve(value);
  }
}
