// What the soak keeps count of, in memory that does not grow with the number of chunks.

/** Sees to it that each of the tasks 0, 1, 2... ends exactly once. */
export class Ledger {
  repeated = 0;
  outOfOrder = 0;
  #next = 0;
  readonly #ahead = new Set<number>();

  settle(task: number): void {
    if (task < this.#next || (this.#ahead.size > 0 && this.#ahead.has(task))) {
      this.repeated++;
    } else if (task === this.#next) {
      do this.#next++;
      while (this.#ahead.size > 0 && this.#ahead.delete(this.#next));
    } else {
      this.outOfOrder++;
      this.#ahead.add(task);
    }
  }

  lostOf(tasks: number): number {
    return tasks - this.#next - this.#ahead.size;
  }
}

export interface Trend {
  early: number;
  late: number;
  /** Null if there were too few samples to tell. */
  flat: boolean | null;
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0;

/** Compares the medians of the second and the last quarter. The first is the warm-up. */
export function trendOf(values: number[], allowance: number): Trend {
  const quarter = Math.ceil(values.length / 4);
  const [early, late] = [median(values.slice(quarter, 2 * quarter)), median(values.slice(-quarter))];
  return { early, late, flat: values.length < 20 ? null : late - early <= allowance };
}
