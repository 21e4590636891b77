/** An item's place in a LinkedList. */
export interface Link<T> {
  readonly item: T;
  previous: Link<T> | undefined;
  next: Link<T> | undefined;
}

/**
 * Items in the order in which they came, of which any may leave at a constant cost. A Set would do that too, but under
 * V8 its outgrown tables keep the items that have left alive through every minor collection, which then takes 10 ms.
 */
export class LinkedList<T> {
  size = 0;
  #first: Link<T> | undefined;
  #last: Link<T> | undefined;

  get first(): T | undefined {
    return this.#first?.item;
  }

  add(item: T): Link<T> {
    const link: Link<T> = { item, previous: this.#last, next: undefined };
    if (this.#last) this.#last.next = link;
    else this.#first = link;
    this.#last = link;
    this.size++;
    return link;
  }

  /** The link must be in this list. */
  remove(link: Link<T>): void {
    const { previous, next } = link;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    link.previous = link.next = undefined;
    this.size--;
  }

  toArray(): T[] {
    const items: T[] = [];
    for (let link = this.#first; link; link = link.next) items.push(link.item);
    return items;
  }
}
