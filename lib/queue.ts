/** First in, first out, at a constant cost for each item. */
export class Queue<T> {
  #items: (T | undefined)[] = new Array(16);
  #head = 0;
  length = 0;

  push(item: T): void {
    this.#grow();
    this.#items[(this.#head + this.length++) & (this.#items.length - 1)] = item;
  }

  peek(): T | undefined {
    return this.#items[this.#head];
  }

  /** The item that has `index` others before it. There must be one. */
  at(index: number): T {
    return this.#items[(this.#head + index) & (this.#items.length - 1)] as T;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.#items[this.#head];
    this.#items[this.#head] = undefined;
    this.#head = (this.#head + 1) & (this.#items.length - 1);
    this.length--;
    return item;
  }

  /** Puts an item back at the front. */
  unshift(item: T): void {
    this.#grow();
    this.#head = (this.#head - 1) & (this.#items.length - 1);
    this.#items[this.#head] = item;
    this.length++;
  }

  /** Takes out all the items. */
  drain(): T[] {
    return Array.from({ length: this.length }, () => this.shift() as T);
  }

  #grow(): void {
    if (this.length < this.#items.length) return;
    this.#items = [...this, ...new Array(this.length)];
    this.#head = 0;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let i = 0; i < this.length; i++) yield this.at(i);
  }
}
