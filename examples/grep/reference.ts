// The same search in plain JavaScript, a line at a time. It shares no code with the pipeline.
import { createHash } from 'node:crypto';

/** Latin-1 gives each byte one character, so lengths are offsets and no byte is lost. */
export class Reference {
  readonly #hash = createHash('sha256');
  readonly #pattern: string;
  #unfinished = '';
  #offset = 0;

  constructor(pattern: Buffer) {
    this.#pattern = pattern.toString('latin1');
  }

  /** Takes the input's next bytes, cut anywhere. */
  add(bytes: Uint8Array): void {
    const lines = Buffer.from(bytes).toString('latin1').split('\n');
    lines[0] = this.#unfinished + lines[0];
    this.#unfinished = lines.pop() ?? '';
    for (const line of lines) {
      if (line.includes(this.#pattern)) this.#hash.update(`${this.#offset}:${line}\n`, 'latin1');
      this.#offset += line.length + 1;
    }
  }

  /** The SHA-256 of what should have been printed. */
  digest(): string {
    if (this.#unfinished) this.add(Uint8Array.of(10));
    return this.#hash.digest('hex');
  }
}
