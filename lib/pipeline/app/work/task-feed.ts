// Where a run's or a map's tasks come from: a count, an iterable, or nothing. For the application's thread.
import { checkInteger, describe } from '../../../check.ts';
import { dropFrames } from '../../../errors.ts';
import { openSource } from '../../../source-iterator.ts';
import { NO_TASK } from '../slots/slot-table.ts';

/** What next() gives when no task is there now. */
export const NOT_YET = Symbol('not yet');

export class TaskFeed {
  readonly hasTasks: boolean;
  /** Whether more tasks may come. */
  isOpen = true;
  /** Whether it waits for an async iterable. */
  #isPulling = false;
  /** What the iterable threw. */
  failure: { error: unknown } | undefined;
  readonly #count: number = Infinity;
  readonly #source: ReturnType<typeof openSource<unknown>> | undefined;
  readonly #onChange: () => void;
  #counted = 0;
  #pulled: unknown = NOT_YET;

  /** Throws if `tasks` is none of the three. `onChange` is called when an async iterable has answered. */
  constructor(method: string, tasks: unknown, onChange: () => void) {
    this.hasTasks = tasks !== undefined;
    this.#onChange = onChange;
    if (typeof tasks === 'number') {
      this.#count = tasks === Infinity ? tasks : checkInteger('The count of tasks', tasks, 0);
      this.isOpen = tasks > 0;
    } else if (typeof tasks === 'object' && tasks && (Symbol.asyncIterator in tasks || Symbol.iterator in tasks)) {
      this.#source = openSource(tasks as Iterable<unknown>);
    } else if (this.hasTasks) {
      throw new TypeError(
        `${method} takes a count, an iterable or an async iterable of tasks, not ${describe(tasks)}.`,
      );
    }
  }

  /** The next task, NO_TASK in a run without tasks, or NOT_YET. */
  next(): unknown {
    if (!this.isOpen) return NOT_YET;
    if (!this.#source) {
      this.isOpen = ++this.#counted < this.#count;
      return this.hasTasks ? this.#counted - 1 : NO_TASK;
    }
    this.#lookAhead();
    const task = this.#pulled;
    this.#pulled = NOT_YET;
    return task;
  }

  /** Pulls a task without giving it out, to learn whether there are more. */
  #lookAhead(): void {
    const source = this.#source;
    if (!source || !this.isOpen || this.#isPulling || this.#pulled !== NOT_YET) return;
    this.#isPulling = true;
    try {
      const step = source.next();
      if (source.isAsync) Promise.resolve(step).then(this.#take).catch(this.#fail).then(this.#onChange);
      else this.#take(step as IteratorResult<unknown>);
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Whether closing now would leave tasks undone. */
  hasTasksLeft(): boolean {
    // An iterator that merely waits for room may have nothing more.
    if (!this.#source?.isAsync) this.#lookAhead();
    return this.isOpen && this.hasTasks;
  }

  close(): void {
    const wasOpen = this.isOpen;
    this.isOpen = false;
    if (wasOpen) this.#source?.close().catch(() => {});
  }

  readonly #take = (step: IteratorResult<unknown>): void => {
    this.#isPulling = false;
    if (step.done) this.isOpen = false;
    else if (this.isOpen) this.#pulled = step.value;
  };

  readonly #fail = (error: unknown): void => {
    this.#isPulling = false;
    if (this.isOpen) this.failure = { error: dropFrames(error) };
    this.isOpen = false;
  };
}
