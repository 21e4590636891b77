// Puts a worker's output out before the call that logs it returns. The runtimes pass it through the application's
// thread a piece at a time, and drop the rest when either thread ends.
import { writeSync } from 'node:fs';
import type { Writable } from 'node:stream';

const pause = new Int32Array(new SharedArrayBuffer(4));

function writeAll(fd: number, bytes: Uint8Array): void {
  for (let written = 0, waitMs = 0.05; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written, Math.min(bytes.length - written, 2 ** 30));
      waitMs = 0.05;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      // The pipe is full. terminate() can interrupt this wait.
      Atomics.wait(pause, 0, 0, waitMs);
      waitMs = Math.min(waitMs * 2, 10);
    }
  }
}

// Changes the stream in place, since the console and preloads already hold it.
function writeDirectly(stream: Writable, fd: number): void {
  const sendToApplication = stream._writev?.bind(stream);
  stream._writev = (chunks, done) => {
    try {
      for (const { chunk, encoding } of chunks) {
        writeAll(fd, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
      }
    } catch {
      // The application's stream meets the same error, such as EPIPE, where the application can handle it.
      // Bun's console, which listens while it writes, ignores errors on the main thread too.
      if (!('bun' in process.versions && stream.listenerCount('error'))) sendToApplication?.(chunks, () => {});
    }
    done();
  };
  // After a preload has logged, Node holds all later writes until the application's thread has answered.
  const answer = Object.getOwnPropertySymbols(Object.getPrototypeOf(stream)).find(
    (key) => key.description === 'kStdioWantsMoreDataCallback',
  );
  if (answer) Reflect.get(stream, answer).call(stream);
}

/** Call it first in each worker thread. */
export function setUpStdio(): void {
  writeDirectly(process.stdout, 1);
  writeDirectly(process.stderr, 2);
}
