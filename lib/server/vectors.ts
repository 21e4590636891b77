// Writes the reply of /v1/embeddings. This is most of what the server's thread does, so it goes straight into bytes.
import { Refusal } from './exchange.ts';

export type Format = 'float' | 'base64';

/** The most bytes that one number takes in a reply. */
export const NUMBER_BYTES: Record<Format, number> = { base64: 6, float: 26 };
const START = '{"object":"list","data":[';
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

/** `rest` is the JSON of the reply's other fields. */
export function writeVectors(vectors: Float32Array[], most: number, format: Format, rest: string): Buffer<ArrayBuffer> {
  const dimensions = Math.min(most, vectors[0].length);
  const entryBytes = ENTRY_BYTES + dimensions * NUMBER_BYTES[format];
  const bytes = Buffer.allocUnsafe(START.length + vectors.length * entryBytes + 3 * rest.length + 8);
  const [open, close] = format === 'base64' ? ['"', '"}'] : ['[', ']}'];
  let end = 0;
  for (let index = 0; index < vectors.length; index++) {
    toScratch(vectors[index], dimensions);
    const before = `${index ? `${close},` : START}{"object":"embedding","index":${index},"embedding":${open}`;
    const numbers =
      format === 'base64' ? scratchBytes.toString('base64', 0, 4 * dimensions) : scratch.subarray(0, dimensions).join();
    end += bytes.write(before, end, 'latin1');
    end += bytes.write(numbers, end, 'latin1');
  }
  return bytes.subarray(0, end + bytes.write(`${close}],${rest}}`, end));
}
