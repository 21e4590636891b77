import { checkFunction, checkInteger, checkOptions, describe } from '../check.ts';
import { LONGEST_TIMER_MS } from '../clock.ts';
import { onReturn, openSource, type SourceIterator } from '../source-iterator.ts';

/** Options of {@link batches}. */
export interface BatchOptions<T> {
  /** The most that a batch holds, as `sizeOf` counts. Give this, `maxItems`, or both. */
  size?: number;
  /** The most items in a batch, whatever their sizes. */
  maxItems?: number;
  /** How long a batch waits for more after its first item. Default: until it is full or the source ends. */
  delayMs?: number;
  /** How much of `size` an item takes. Default 1. An item larger than `size` goes alone. */
  sizeOf?: (item: T) => number;
}

/**
 * Gathers items into arrays, in order. A batch is given when it is full, `delayMs` after its first item, or when the
 * source ends or throws; it is never empty. The source is pulled only while the caller waits for a batch.
 * `return()` closes the source, even during that wait.
 */
export function batches<T>(
  source: Iterable<T> | AsyncIterable<T>,
  options: BatchOptions<T>,
): AsyncGenerator<T[], void> {
  const given = checkOptions('batches()', options, ['size', 'maxItems', 'delayMs', 'sizeOf']);
  const { delayMs, sizeOf = () => 1 } = given;
  const maxItems = given.maxItems === undefined ? Infinity : checkInteger('maxItems', given.maxItems, 1);
  const needsSize = given.size !== undefined || given.sizeOf !== undefined || maxItems === Infinity;
  const size = needsSize ? checkInteger('size', given.size, 1) : Infinity;
  if (delayMs !== undefined) checkInteger('delayMs', delayMs, 0, LONGEST_TIMER_MS);
  checkFunction('sizeOf', sizeOf);
  if (!(Symbol.asyncIterator in Object(source) || Symbol.iterator in Object(source))) {
    throw new TypeError(`batches() takes an iterable or an async iterable, not ${describe(source)}.`);
  }
  let items: SourceIterator<T> | undefined;
  const open = (): SourceIterator<T> => (items ??= openSource(source));
  return onReturn(gather(open, size, maxItems, delayMs, sizeOf), () => open().close());
}

async function* gather<T>(
  open: () => SourceIterator<T>,
  size: number,
  maxItems: number,
  delayMs: number | undefined,
  sizeOf: (item: T) => number,
): AsyncGenerator<T[], void> {
  const items = open();
  let batch: T[] = [];
  let filled = 0;
  let timer: ReturnType<typeof setTimeout> | undefined;
  // A pull outlives a batch that the timer ends, and its item starts the next batch.
  let pull: Promise<IteratorResult<T>> | undefined;
  let onTimer: (nothing: undefined) => void;

  function take(): T[] {
    const taken = batch;
    clearTimeout(timer);
    batch = [];
    filled = 0;
    return taken;
  }

  try {
    for (;;) {
      // Not Promise.race(), which would pile a reaction on the timer's promise for every item.
      const next = await new Promise<IteratorResult<T> | undefined>((resolve, reject) => {
        onTimer = resolve;
        pull ??= Promise.resolve(items.next());
        pull.then(resolve, reject);
      });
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
      if (filled >= size || batch.length === maxItems) yield take();
      else if (batch.length === 1 && delayMs !== undefined) timer = setTimeout(() => onTimer(undefined), delayMs);
    }
    if (batch.length > 0) yield take();
  } catch (error) {
    if (batch.length > 0) yield take();
    throw error;
  } finally {
    clearTimeout(timer);
    await items.close();
  }
}
