// The chunk of the hand-off peers: made in a worker, checked on the main thread.

let source: Uint32Array | undefined;

/** Workers only. Each keeps one source. */
export function makeChunk(buffer: ArrayBuffer, k: number, fill: boolean): void {
  const words = new Uint32Array(buffer);
  if (fill) {
    source ??= words.map((_, i) => Math.imul(i, 2654435761));
    words.set(source);
  }
  words[0] = words[words.length - 1] = k;
}

export function checkChunk(buffer: ArrayBuffer, k: number, fill: boolean): void {
  const words = new Uint32Array(buffer);
  if (words[0] !== k || words[words.length - 1] !== k || (fill && words[1] !== 2654435761)) {
    throw new Error(`Wrong result: chunk ${k} arrived as ${words[0]}, ${words[1]} ... ${words[words.length - 1]}`);
  }
}
