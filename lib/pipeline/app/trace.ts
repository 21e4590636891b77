// Writes a Chrome trace as the pipeline runs, so that memory stays bounded. For the application's thread.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { now } from '../../clock.ts';
import { messageOf } from '../../errors.ts';
import type { Span } from '../shared/messages.ts';

/** About 200 MB, which viewers still open. */
const MAX_EVENTS = 2_000_000;
const BUFFER_CHARACTERS = 64 << 10;

const CONSUMER_ROWS = ['consumer', 'copy in', 'kernel', 'copy out'];
const CONSUMER_EVENTS = ['enqueue', 'copy in', 'kernel', 'copy out'];

export class Trace {
  readonly #path: string | URL;
  readonly #origin = now();
  readonly #named = new Set<number>();
  #file: number | undefined;
  #text = '{"displayTimeUnit":"ms","traceEvents":[\n{"ph":"M","pid":1,"name":"process_name","args":{"name":"pinring"}}';
  #events = 0;

  constructor(path: string | URL) {
    this.#path = path;
    try {
      this.#file = openSync(path, 'w');
    } catch (cause) {
      throw new TypeError(`trace must name a file that can be written: ${messageOf(cause)}`, { cause });
    }
  }

  /** `producer` is -1 for the application. */
  fill(producer: number, index: number, start: number, end: number): void {
    this.#add(producer + 2, producer < 0 ? 'application' : `producer ${producer}`, 'fill', index, 1, start, end);
  }

  finish(finisher: number, index: number, start: number, end: number): void {
    this.#add(20_000 + finisher, `finisher ${finisher}`, 'finish', index, 1, start, end);
  }

  burst(consumer: number, { index, chunks, times }: Span, hasOutput: boolean): void {
    for (let row = 0; row < (hasOutput ? 4 : 3); row++) {
      const [start, end] = times.slice(row * 2);
      this.#add(
        10_000 + consumer * 4 + row,
        `${CONSUMER_ROWS[row]} ${consumer}`,
        CONSUMER_EVENTS[row],
        index,
        chunks,
        start,
        end,
      );
    }
  }

  close(): void {
    this.#write('\n]}\n');
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  #add(row: number, rowName: string, name: string, index: number, chunks: number, start: number, end: number): void {
    if (this.#file === undefined) return;
    const where = `"pid":1,"tid":${row}`;
    if (!this.#named.has(row)) {
      this.#named.add(row);
      this.#text += `,\n{"ph":"M",${where},"name":"thread_name","args":{"name":"${rowName}"}}`;
      this.#text += `,\n{"ph":"M",${where},"name":"thread_sort_index","args":{"sort_index":${row}}}`;
    }
    const us = (ms: number): string => (Math.max(0, ms) * 1000).toFixed(2);
    const when = `"ts":${us(start - this.#origin)},"dur":${us(end - start)}`;
    this.#text += `,\n{"ph":"X",${where},"name":"${name}",${when},"args":{"index":${index},"chunks":${chunks}}}`;
    if (this.#text.length > BUFFER_CHARACTERS) this.#write('');
    if (++this.#events < MAX_EVENTS) return;
    process.emitWarning(`pinring: the trace ${this.#path} ends after ${MAX_EVENTS} events.`);
    this.close();
  }

  #write(more: string): void {
    if (this.#file === undefined) return;
    try {
      writeFileSync(this.#file, this.#text + more);
    } catch (error) {
      process.emitWarning(`pinring: the trace ${this.#path} is incomplete: ${messageOf(error)}`);
      closeSync(this.#file);
      this.#file = undefined;
    }
    this.#text = '';
  }
}
