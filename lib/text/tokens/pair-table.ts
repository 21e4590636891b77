/**
 * A hash table from two integers to one. It lies in a single typed array, since a Map for each node of a trie of 250,000
 * words would cost each producer hundreds of megabytes.
 *
 * As a trie, the key is a node and a character, and the slot of that key is the next node.
 */
export class PairTable {
  /** The node that a trie starts from. It is no slot. */
  static readonly ROOT = -2;

  /** Three for each slot: the first key, the second key + 1 (0 if the slot is free), and the value. */
  private readonly slots: Int32Array;
  /** From a hash of 30 bits to a slot. */
  private readonly scale: number;

  /** No more than `capacity` keys may be added. */
  constructor(capacity: number) {
    const size = Math.ceil(capacity * 1.1) + 1;
    this.slots = new Int32Array(3 * size);
    this.scale = size / 2 ** 30;
  }

  /** The slot of this key, or -1. */
  find(a: number, b: number): number {
    const slot = this.probe(a, b);
    return this.slots[slot + 1] === 0 ? -1 : slot;
  }

  /** The slot of this key. A new one has the value -1. */
  add(a: number, b: number): number {
    const { slots } = this;
    const slot = this.probe(a, b);
    if (slots[slot + 1] === 0) {
      slots[slot] = a;
      slots[slot + 1] = b + 1;
      slots[slot + 2] = -1;
    }
    return slot;
  }

  /** The node of a trie that `word` leads to. */
  addWord(word: string): number {
    let node = PairTable.ROOT;
    for (let i = 0; i < word.length; i++) node = this.add(node, word.charCodeAt(i));
    return node;
  }

  get(slot: number): number {
    return this.slots[slot + 2];
  }

  set(slot: number, value: number): void {
    this.slots[slot + 2] = value;
  }

  private probe(a: number, b: number): number {
    const { slots } = this;
    const hash = Math.imul(Math.imul(a, 0x9e3779b1) ^ b, 0x85ebca6b) >>> 2;
    let slot = 3 * ((hash * this.scale) | 0);
    while (slots[slot + 1] !== 0 && (slots[slot] !== a || slots[slot + 1] !== b + 1)) {
      slot += 3;
      if (slot === slots.length) slot = 0;
    }
    return slot;
  }
}
