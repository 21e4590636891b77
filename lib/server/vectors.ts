// Writes the reply of /v1/embeddings. A long one goes straight into bytes, which are not on the heap.
import { Refusal, type Reply } from './exchange.ts';

export type Format = 'float' | 'base64';

/** The most bytes that one number takes in a reply. */
export const NUMBER_BYTES: Record<Format, number> = { base64: 6, float: 26 };
const START = '{"object":"list","data":[';
const BRACKETS = { base64: ['"', '"}'], float: ['[', ']}'] };
const ENTRY_BYTES = 64;

export const notFinite = (): Refusal => new Refusal(500, 'The model gave a number that is not finite.', 'not_finite');

/** Each vector passes through this, since asking a small array for its buffer takes longer than copying it. */
let scratch = new Float32Array(0);
let scratchBytes = Buffer.alloc(0);

/** Cuts a vector and then normalises it, as OpenAI does. */
function toScratch(vector: Float32Array, dimensions: number): void {
  let squares = 0;
  for (let at = 0; at < dimensions; at++) squares += vector[at] * vector[at];
  if (!Number.isFinite(squares)) throw notFinite();
  if (scratch.length < dimensions) {
    scratch = new Float32Array(dimensions);
    scratchBytes = Buffer.from(scratch.buffer);
  }
  const length = Math.sqrt(squares) || 1;
  if (dimensions === vector.length) scratch.set(vector);
  else for (let at = 0; at < dimensions; at++) scratch[at] = vector[at] / length;
}

function numbersOf(vector: Float32Array, dimensions: number, format: Format): string {
  toScratch(vector, dimensions);
  return format === 'base64'
    ? scratchBytes.toString('base64', 0, 4 * dimensions)
    : scratch.subarray(0, dimensions).join();
}

/** `rest` is the JSON of the reply's other fields. */
export function writeVectors(vectors: Float32Array[], most: number, format: Format, rest: string): Reply['body'] {
  const dimensions = Math.min(most, vectors[0].length);
  const [open, close] = BRACKETS[format];
  const before = (index: number): string =>
    `${index ? `${close},` : START}{"object":"embedding","index":${index},"embedding":${open}`;
  const after = `${close}],${rest}}`;
  if (vectors.length === 1) return before(0) + numbersOf(vectors[0], dimensions, format) + after;
  const bytes = Buffer.allocUnsafe(
    vectors.length * (ENTRY_BYTES + dimensions * NUMBER_BYTES[format]) + START.length + 3 * after.length,
  );
  let end = 0;
  for (let index = 0; index < vectors.length; index++) {
    end += bytes.write(before(index), end, 'latin1');
    end += bytes.write(numbersOf(vectors[index], dimensions, format), end, 'latin1');
  }
  return bytes.subarray(0, end + bytes.write(after, end));
}
