// Finds tensors in a safetensors file: eight bytes give the length of a JSON index, and the tensors follow that.
import { closeSync, openSync, readSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { PinringError } from '../../errors.ts';
import type { TensorType, Weight } from '../../models/onnx-writer.ts';

interface Entry {
  dtype: string;
  shape: number[];
  data_offsets: [number, number];
}

const TYPES: Record<string, TensorType | undefined> = { F32: 'float32', F16: 'float16', BF16: 'bfloat16' };
/** The format's own limit. */
const MAX_INDEX_BYTES = 100_000_000;

export class Safetensors {
  /** With links followed, since ONNX Runtime refuses weights that a link leads out of the model's folder. */
  readonly folder: string;
  readonly #path: string;
  readonly #size: number;
  readonly #start: number;
  readonly #entries = new Map<string, Entry>();

  constructor(path: string) {
    this.#path = realpathSync(path);
    this.folder = dirname(this.#path);
    this.#size = statSync(path).size;
    const length = Number(this.#read(0, 8).readBigUInt64LE());
    if (length > MAX_INDEX_BYTES) throw this.#refusal('is not a safetensors file');
    this.#start = 8 + length;
    for (const [name, entry] of this.#parse(this.#read(8, length))) {
      // A model that was saved with a task's layers has a prefix, and an old one has TensorFlow's names.
      const bare = name.replace(/^(bert|roberta|distilbert)\./, '');
      this.#entries.set(bare.replace(/\.gamma$/, '.weight').replace(/\.beta$/, '.bias'), entry);
    }
  }

  /** A weight that points into the file. With `isCopied` it holds its bytes instead. */
  weight(name: string, shape: readonly number[], isCopied = false): Weight {
    const entry = this.#entries.get(name);
    if (!entry) throw this.#refusal(`has no tensor ${name}`);
    const type = TYPES[entry.dtype];
    if (!type) throw this.#refusal(`holds ${name} as ${entry.dtype}, and pinring needs F32, F16 or BF16`);
    if (String(entry.shape) !== String(shape))
      throw this.#refusal(`gives ${name} the shape [${entry.shape}], and the model's settings say [${shape}]`);
    const [offset, end] = entry.data_offsets.map((at) => this.#start + at);
    const length = end - offset;
    this.#checkReaches(end);
    return {
      type,
      shape,
      data: isCopied ? this.#read(offset, length) : { file: basename(this.#path), offset, length },
    };
  }

  #parse(index: Buffer): [string, Entry][] {
    try {
      return Object.entries(JSON.parse(index.toString()));
    } catch {
      throw this.#refusal('is damaged. Download it again');
    }
  }

  #refusal(problem: string): PinringError {
    return new PinringError('MODEL_LOAD_FAILED', `${this.#path} ${problem}.`);
  }

  #checkReaches(end: number): void {
    if (end > this.#size) throw this.#refusal('is cut short. Download it again');
  }

  #read(offset: number, length: number): Buffer {
    this.#checkReaches(offset + length);
    const bytes = Buffer.alloc(length);
    const file = openSync(this.#path, 'r');
    try {
      readSync(file, bytes, 0, length, offset);
    } finally {
      closeSync(file);
    }
    return bytes;
  }
}
