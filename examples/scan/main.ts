// The byte histogram and newline count of any file.
import { createReadStream, fstatSync, openSync } from 'node:fs';
import { getSystemErrorMap } from 'node:util';
import { pipeline } from 'pinring';
import { commandLine, fail, integer, progress } from '../support/cli.ts';

const USAGE = `
Usage: npm run example -- scan FILE [flags]

Counts each byte value in FILE, and its newlines. FILE may be a pipe, or - for standard input.

  --producers N      threads that read (from the cores; always 1 for a pipe)
  --chunk-size SIZE  bytes in a slot, up to 1G (4M)
  --check            count again in plain JavaScript, and exit with 1 if the counts differ
  --json             print bytes, lines, histogram and the speed as JSON
  --help             print this`;

const NEWLINE = 10;

const { values: flags, positionals } = commandLine(USAGE, {
  producers: { type: 'string' },
  'chunk-size': { type: 'string', default: '4M' },
  check: { type: 'boolean' },
  json: { type: 'boolean' },
});
if (positionals.length !== 1) fail('Name one file: npm run example -- scan FILE. Try --help.', 2);
const [path] = positionals;
const chunkBytes = integer('chunk-size', flags['chunk-size'], 1, 1 << 30);
const producers = integer('producers', flags.producers);

function cannotRead(error: unknown): never {
  const { code, message } = error as NodeJS.ErrnoException;
  const known = [...getSystemErrorMap().values()].find(([name]) => name === code);
  return fail(`Cannot read ${JSON.stringify(path)}: ${known?.[1] ?? message}.`);
}

function open(): { file: number; size: number | undefined } {
  try {
    const file = path === '-' ? 0 : openSync(path, 'r');
    const stats = fstatSync(file);
    if (stats.isDirectory()) throw new Error('it is a directory');
    const seekable = stats.isFile() && path !== '-';
    if (flags.check && !seekable) fail('--check reads the file twice, so it needs a regular file.', 2);
    // Files under /proc say that they are empty.
    return { file, size: seekable && stats.size > 0 ? stats.size : undefined };
  } catch (error) {
    return cannotRead(error);
  }
}

async function scan(file: number, size: number | undefined) {
  const tasks = size === undefined ? undefined : Math.ceil(size / chunkBytes);
  const pipe = await pipeline<typeof import('./scan.job.ts')>(new URL('./scan.job.ts', import.meta.url), {
    params: { file, chunkBytes, size },
    producers: tasks === undefined || tasks === 1 ? 1 : producers,
    ordered: false,
  });
  // A chunk's counts fit in 32 bits, and a file's may not.
  const histogram = new Float64Array(256);
  let bytes = 0;
  const bar = progress(size);
  const start = performance.now();
  for await (const { output } of pipe.run(tasks, { onError: (error) => cannotRead(error.cause ?? error) })) {
    for (let value = 0; value < 256; value++) {
      histogram[value] += output.bins[value];
      bytes += output.bins[value];
    }
    bar.update(bytes, `${Math.round(bytes / 1e6)} MB`);
  }
  const seconds = (performance.now() - start) / 1000;
  bar.end();
  await pipe.close();
  const speed = { seconds, gigabytesPerSecond: bytes / 1e9 / seconds, device: pipe.devices[0] };
  return { bytes, lines: histogram[NEWLINE], histogram: [...histogram], ...speed };
}

/** Shares nothing with the scan: another descriptor, another way to read, and no kernel. */
async function check(histogram: number[]): Promise<void> {
  const counts = new Float64Array(256);
  const count = (bytes: Uint8Array): void => {
    for (let i = 0; i < bytes.length; i++) counts[bytes[i]]++;
  };
  for await (const bytes of createReadStream(path, { highWaterMark: 1 << 20 })) count(bytes);
  const value = histogram.findIndex((found, i) => found !== counts[i]);
  if (value < 0) return;
  fail(`The check failed: the scan counted ${histogram[value]} of byte ${value}, and the CPU ${counts[value]}.`);
}

function commonest(histogram: number[], bytes: number): string[] {
  const ranked = [...histogram.entries()].filter(([, count]) => count > 0).sort((a, b) => b[1] - a[1]);
  return ranked.slice(0, 8).map(([value, count]) => {
    const character = value >= 32 && value < 127 ? `'${String.fromCharCode(value)}'` : '';
    const name = `0x${value.toString(16).padStart(2, '0')} ${character.padEnd(3)}`;
    const share = `${((count / bytes) * 100).toFixed(1)}%`;
    return `  ${name} ${share.padStart(6)} ${'#'.repeat(Math.ceil((count / ranked[0][1]) * 40))}`;
  });
}

const { file, size } = open();
const found = await scan(file, size).catch(fail);
if (flags.check) await check(found.histogram).catch(cannotRead);

if (flags.json) {
  console.log(JSON.stringify({ ...found, checked: Boolean(flags.check) }));
} else {
  const { bytes, lines, histogram, seconds, gigabytesPerSecond, device } = found;
  console.log(`Bytes: ${bytes.toLocaleString('en-US')}\nLines: ${lines.toLocaleString('en-US')}`);
  if (bytes > 0) console.log(['The commonest bytes (--json gives all):', ...commonest(histogram, bytes)].join('\n'));
  if (flags.check) console.log('A second count, on the CPU, agrees.');
  console.log(`${seconds.toFixed(3)} s on ${device}: ${gigabytesPerSecond.toFixed(2)} GB/s`);
}
