// Searches a large log for a fixed string.
import { createHash } from 'node:crypto';
import { createReadStream, fstatSync, openSync, writeSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { isatty } from 'node:tty';
import { pipeline, recordReader } from 'pinring';
import { commandLine, fail, integer, progress } from '../support/cli.ts';
import { Printer } from './printer.ts';
import { Reference } from './reference.ts';

const { values, positionals } = commandLine(
  `Usage: grep [OPTIONS] [--] TEXT [FILE]

Prints the lines of FILE that hold TEXT, each after its byte offset, exactly as grep -F -b -a does.
Without FILE, or with -, it reads standard input. Exits with 0 if a line matched, 1 if none did, and 2 on an error.

  --chunk SIZE    bytes in a slot, up to 64M (default 4M)
  --producers N   threads that read a regular file (default: the cores less four, from 2 to 12)
  --check         search again in plain JavaScript, and fail if the output differs
  --json          print figures on standard error`,
  {
    chunk: { type: 'string', default: '4M' },
    producers: { type: 'string' },
    check: { type: 'boolean' },
    json: { type: 'boolean' },
  },
);
const [text, path = '-', extra] = positionals;
if (text === undefined || extra !== undefined) fail('Give one TEXT and at most one FILE. Try --help.', 2);
if (text.includes('\n')) fail('TEXT holds a line break. Search for one line at a time.', 2);
const pattern = Buffer.from(text);
const chunkBytes = integer('chunk', values.chunk);
if (chunkBytes > 64 << 20) fail(`--chunk is at most 64M, not ${values.chunk}.`, 2);
const readers = integer('producers', values.producers) ?? Math.max(2, Math.min(12, availableParallelism() - 4));

const printed = createHash('sha256');
let printedBytes = 0;

function write(bytes: Uint8Array): void {
  if (values.check) printed.update(bytes);
  printedBytes += bytes.length;
  for (let at = 0; at < bytes.length; ) {
    try {
      at += writeSync(1, bytes, at);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      // The reader has gone, as head does. Die of SIGPIPE like grep: an exit would wait for a read of idle input.
      if (code === 'EPIPE') process.on('SIGPIPE', fail).off('SIGPIPE', fail).kill(process.pid, 'SIGPIPE');
      if (code !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.1);
    }
  }
}

async function search(): Promise<void> {
  const source = path === '-' ? 0 : openSync(path, 'r');
  const [input, output] = [fstatSync(source), fstatSync(1)];
  if (input.isDirectory()) throw new Error(`${path} is a directory. Name a file in it.`);
  if (input.isFile() && input.ino === output.ino && input.dev === output.dev) {
    throw new Error('The input is also the output. Write to another file.');
  }
  // Standard input is read from where it stands, even if it is a file.
  const count = path === '-' ? undefined : recordReader(source, chunkBytes).count;
  const parallel = count !== undefined;
  const producers = Math.max(1, Math.min(readers, count ?? 1));
  const pipe = await pipeline<typeof import('./grep.job.ts')>(new URL('./grep.job.ts', import.meta.url), {
    params: { source, parallel, pattern, chunkBytes },
    producers,
    slots: Math.min(2 * producers + 4, count || Infinity),
    zeroOutput: false,
  });

  const startMs = performance.now();
  const printer = new Printer(pattern, write);
  const reference = new Reference(pattern);
  const bar = isatty(1) ? undefined : progress(parallel ? input.size : undefined);
  let bytes = 0;
  for await (const lease of pipe.run(count, { lease: true })) {
    printer.add(lease);
    if (values.check && !parallel) reference.add(lease.input.bytes);
    bytes += lease.meta.length;
    bar?.update(bytes, `${(bytes / 1e6).toFixed(0)} MB`);
    lease.release();
  }
  printer.flush();
  bar?.end();

  if (values.json) {
    const { searchedOnHostBytes } = printer;
    const times = { startMs, searchMs: performance.now() - startMs, bottleneck: pipe.stats().bottleneck };
    console.error(JSON.stringify({ device: pipe.devices[0], bytes, printedBytes, searchedOnHostBytes, ...times }));
  }
  await pipe.close();
  if (!values.check) return;
  if (parallel) for await (const piece of createReadStream(path)) reference.add(piece);
  if (reference.digest() !== printed.digest('hex'))
    throw new Error('Check failed: plain JavaScript finds other lines.');
  console.error('Checked: plain JavaScript finds the same lines.');
}

await search().catch((error) => fail(error, 2));
process.exitCode = printedBytes > 0 ? 0 : 1;
