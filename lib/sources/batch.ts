import { checkFunction, checkInteger, checkOptions, show } from '../check.ts';

/** Options of {@link batches}. */
export interface BatchOptions<T> {
  /** The most that a batch holds. */
  size: number;
  /** How long a batch waits for more after its first item. Default: until it is full or the source ends. */
  delayMs?: number;
  /** How much of `size` an item takes. Default 1. An item larger than `size` goes alone. */
  sizeOf?: (item: T) => number;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * Gathers items into arrays, in order. A batch is given when it is full, `delayMs` after its first item, or when the
 * source ends or throws; it is never empty. The source is pulled only while the caller waits for a batch.
 */
export function batches<T>(
  source: Iterable<T> | AsyncIterable<T>,
  options: BatchOptions<T>,
): AsyncGenerator<T[], void> {
  const { size, delayMs, sizeOf = () => 1 } = checkOptions('batches()', options, ['size', 'delayMs', 'sizeOf']);
  checkInteger('size', size, 1);
  if (delayMs !== undefined) checkInteger('delayMs', delayMs, 0, LONGEST_TIMER_MS);
  checkFunction('sizeOf', sizeOf);
  if (!(Symbol.asyncIterator in Object(source) || Symbol.iterator in Object(source))) {
    throw new TypeError(`batches() takes an iterable or an async iterable, not ${show(source)}.`);
  }
  return gather(source, size, delayMs, sizeOf);
}

async function* gather<T>(
  source: Iterable<T> | AsyncIterable<T>,
  size: number,
  delayMs: number | undefined,
  sizeOf: (item: T) => number,
): AsyncGenerator<T[], void> {
  const items: Iterator<T> | AsyncIterator<T> =
    Symbol.asyncIterator in Object(source)
      ? (source as AsyncIterable<T>)[Symbol.asyncIterator]()
      : (source as Iterable<T>)[Symbol.iterator]();
  let batch: T[] = [];
  let filled = 0;
  let timer: ReturnType<typeof setTimeout> | undefined;
  // A pull outlives a batch that the timer ends, and its item starts the next batch.
  let pull: Promise<IteratorResult<T>> | undefined;
  let onTimer: (nothing: undefined) => void;
  let isOpen = true;

  function take(): T[] {
    const taken = batch;
    clearTimeout(timer);
    batch = [];
    filled = 0;
    return taken;
  }

  try {
    for (;;) {
      let next: IteratorResult<T> | undefined;
      try {
        // Not Promise.race(), which would pile a reaction on the timer's promise for every item.
        next = await new Promise<IteratorResult<T> | undefined>((resolve, reject) => {
          onTimer = resolve;
          pull ??= Promise.resolve(items.next());
          pull.then(resolve, reject);
        });
      } catch (error) {
        isOpen = false;
        throw error;
      }
      if (!next) {
        yield take();
        continue;
      }
      pull = undefined;
      if (next.done) break;
      const itemSize = checkInteger("sizeOf()'s result", sizeOf(next.value), 0);
      if (batch.length > 0 && filled + itemSize > size) yield take();
      batch.push(next.value);
      filled += itemSize;
      if (filled >= size) yield take();
      else if (batch.length === 1 && delayMs !== undefined) timer = setTimeout(() => onTimer(undefined), delayMs);
    }
    isOpen = false;
    if (batch.length > 0) yield take();
  } catch (error) {
    if (batch.length > 0) yield take();
    throw error;
  } finally {
    clearTimeout(timer);
    // A generator answers return() only after a pending next(), which may be never.
    if (isOpen && pull) Promise.resolve(items.return?.()).catch(() => {});
    else if (isOpen) await items.return?.();
  }
}
