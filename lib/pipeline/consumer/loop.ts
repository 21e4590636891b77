// A consumer's chunks: when to hand the job the next one, and how to wait for it. For that consumer's thread.
import { checkFunction } from '../../check.ts';
import { MAY_SPIN, now, turn } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { joinProfiler } from '../../device/profiler.ts';
import { beforeWait } from '../../device/stream-memops.ts';
import { synchronize } from '../../device/task.ts';
import { RingWord } from '../../ring/layout.ts';
import { Status, whenRung } from '../../ring/ring.ts';
import { isKeptAwake } from '../../ring/staying-awake.ts';
import type { Loop, LoopContext } from '../shared/messages.ts';
import { DeviceChunk } from './chunk.ts';
import { DeviceQueue } from './device-queue.ts';
import { type Body, isThenable, Repeater } from './repeater.ts';

/** How long the loop may run before it lets timers and messages run. */
const TURN_MS = 2;
/** Sleeping and waking take tens of microseconds, so when chunks are quicker than this the thread spins for as long. */
const SPIN_MS = 0.1;
/** With `release: 'poll'`, it spins for this long after the last chunk too. */
const POLL_SPIN_MS = 10 * SPIN_MS;
/** With no chunk for this long, the thread stops blocking and sleeps in its event loop. */
const IDLE_MS = 4;
/** How long a job that has left its loop gets to throw its own error. */
const LEFT_MS = 2000;

const DONE: IteratorResult<DeviceChunk> = Object.freeze({ value: undefined, done: true });

function leftEarly(): Error {
  return new Error('It left its loop before the pipeline closed. To give up on one chunk, call its fail().');
}

export class ConsumerLoop implements Loop {
  readonly #context: LoopContext;
  readonly #queue: DeviceQueue;
  readonly #profiled: boolean;
  #current: DeviceChunk | undefined;
  #asked = false;
  #sleeping = false;
  #halted = false;
  #flushDue = false;
  #left: NodeJS.Timeout | undefined;
  #turnedAt = now();

  constructor(context: LoopContext) {
    this.#context = context;
    this.#queue = new DeviceQueue(context);
    this.#profiled = joinProfiler(`pinring consumer ${context.host.init.index}`);
    beforeWait.add(this.#flush);
  }

  run(job: (first: unknown) => unknown): unknown {
    return job(this.#forJob);
  }

  readonly #forJob = {
    [Symbol.asyncIterator]: (): AsyncIterator<DeviceChunk> => ({
      next: () => this.#next(),
      return: async () => this.#leave(),
    }),
    repeat: async (body: Body): Promise<void> => {
      checkFunction("repeat()'s body", body);
      const repeater = new Repeater(this.#queue, { end: () => this.#end(), give: () => this.#give().value }, body);
      for await (const chunk of this.#forJob) {
        const result = repeater.run(chunk);
        if (isThenable(result)) await result;
      }
    },
  };

  async finish(value: unknown): Promise<unknown> {
    if (!this.isOver())
      throw new Error('It returned before the pipeline closed. A consumer must loop over all its chunks.');
    if (!this.#halted) await synchronize();
    this.halt();
    return value;
  }

  halt(): void {
    this.#halted = true;
    clearTimeout(this.#left);
    if (this.#current) DeviceChunk.abandon(this.#current);
    beforeWait.delete(this.#flush);
    this.#queue.dispose();
  }

  isOver(): boolean {
    return this.#halted || this.#queue.views.ring.read(RingWord.status) !== Status.open;
  }

  // When the job awaits or parks its stream in the middle of a burst, the chunks before must not wait with it.
  readonly #flush = (): void => {
    this.#flushDue = false;
    try {
      this.#queue.flush();
    } catch (error) {
      this.#context.fail(error);
    }
  };

  // The job has left its loop. Its last chunk may have only part of its work queued, so it must never become a result.
  #leave(): IteratorResult<DeviceChunk> {
    if (!this.isOver()) this.#left ??= setTimeout(() => this.#context.fail(leftEarly()), LEFT_MS);
    return DONE;
  }

  #next(): Promise<IteratorResult<DeviceChunk>> {
    if (this.#sleeping) return Promise.reject(new TypeError('A consumer takes one chunk at a time, in one loop.'));
    if (this.#halted) return Promise.resolve(DONE);
    const queue = this.#queue;
    try {
      if (this.#left) throw leftEarly();
      this.#end();
      if (!this.#asked) {
        this.#asked = true;
        this.#context.host.post({ type: 'ready' });
      }
      const turnDue = now() - this.#turnedAt > TURN_MS;
      // A burst may overrun the turn a little: cut in two, it would no longer match its recorded graph.
      if (queue.waiting.length > 0 && (!turnDue || now() - this.#turnedAt < 2 * TURN_MS))
        return Promise.resolve(this.#give());
      queue.flush();
      queue.reap();
      return !turnDue && queue.begin() ? Promise.resolve(this.#give()) : this.#wait();
    } catch (error) {
      return Promise.reject(this.#failed(error));
    }
  }

  // The burst is only partly queued, so the pipeline fails even if the job catches the error.
  #failed(error: unknown): unknown {
    this.#context.fail(error);
    return error;
  }

  #end(): void {
    if (!this.#current) return;
    DeviceChunk.end(this.#current);
    this.#current = undefined;
    if (this.#profiled) addon().popRange();
  }

  #give(): IteratorYieldResult<DeviceChunk> {
    if (!this.#flushDue) setImmediate(this.#flush);
    this.#flushDue = true;
    this.#current = new DeviceChunk(this.#queue, this.#queue.next());
    if (this.#profiled) addon().pushRange('enqueue');
    return { value: this.#current, done: false };
  }

  #maySpin(quietMs: number): boolean {
    if (!MAY_SPIN || quietMs >= IDLE_MS) return false;
    const queue = this.#queue;
    if (quietMs < (this.#context.settings.release === 'poll' ? POLL_SPIN_MS : queue.chunkMs < SPIN_MS ? SPIN_MS : 0))
      return true;
    const time = now();
    return queue.releases.isDueSoon(time) || isKeptAwake(queue.views.ring, time);
  }

  async #wait(): Promise<IteratorResult<DeviceChunk>> {
    const queue = this.#queue;
    const { ready } = queue;
    const { ring } = queue.views;
    const { host } = this.#context;
    const bell = ring.bellOf(host.init.index);
    let activeAt = now();
    let tried: number | undefined;
    this.#sleeping = true;
    try {
      for (;;) {
        if (now() - this.#turnedAt > TURN_MS) {
          await turn();
          this.#turnedAt = now();
        }
        const seen = ring.read(bell);
        if (this.isOver()) return DONE;
        if (queue.reap()) activeAt = now();
        if (queue.waiting.length > 0 || ((seen !== tried || ready.slots.length > 0) && queue.begin()))
          return this.#give();
        tried = seen;

        const quietMs = host.mayBlock ? now() - activeAt : Infinity;
        if (ready.slots.length > 0 || this.#maySpin(quietMs)) {
          // Yielding is a system call, which would add to a quick round trip.
          if (quietMs > SPIN_MS / 2) addon().yieldCore();
        } else if (quietMs < IDLE_MS && !queue.isBusy) Atomics.wait(ring.words, bell, seen, TURN_MS);
        else await whenRung(ring, bell, seen);
      }
    } catch (error) {
      throw this.#failed(error);
    } finally {
      this.#sleeping = false;
    }
  }
}
