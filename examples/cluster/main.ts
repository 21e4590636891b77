import { isDeepStrictEqual } from 'node:util';
import { Redis } from 'ioredis';
import { commandLine, fail, integer, progress } from '../support/cli.ts';
import { blocksOf, results } from './client.ts';
import { MAX_BLOCK_BYTES } from './count.job.ts';
import { work } from './host.ts';
import { countBytes } from './reference.ts';

const { values, positionals } = commandLine(
  `
Usage: npm run example -- cluster work [OPTIONS]            on each machine
       npm run example -- cluster count FILE... [OPTIONS]   anywhere

Measures the entropy of files' bytes on many machines. BullMQ hands out blocks of the files, which every machine
must see at the same path. See examples/cluster/README.md.

  --redis URL    a redis:// URL, or the path of a socket (default redis://127.0.0.1:6379)
  --queue NAME   default pinring

work (SIGTERM or SIGINT stops it, once the tasks that it holds are done):
  --lock-ms N    how long a task stays with a host that has gone silent (default 10000)
  --job FILE     a job to run in place of count.job.ts, with the same tasks and output

count:
  --block N      bytes in a task (default and at most 4M)
  --no-check     do not count again in plain JavaScript`,
  {
    redis: { type: 'string', default: 'redis://127.0.0.1:6379' },
    queue: { type: 'string', default: 'pinring' },
    'lock-ms': { type: 'string', default: '10000' },
    job: { type: 'string' },
    block: { type: 'string', default: '4M' },
    'no-check': { type: 'boolean' },
  },
);
const [command, ...paths] = positionals;
if (command !== (paths.length > 0 ? 'count' : 'work')) fail("Say 'work' or 'count FILE...'. Try --help.", 2);
const lockMs = integer('lock-ms', values['lock-ms']);
const blockBytes = integer('block', values.block);
if (blockBytes > MAX_BLOCK_BYTES) fail(`--block is at most ${MAX_BLOCK_BYTES}, not ${blockBytes}.`, 2);

// Once it has connected, the client rides out any break. A Redis that was never there is a mistake to report.
const connection = new Redis(values.redis, { maxRetriesPerRequest: null });
await new Promise((resolve, reject) => connection.once('ready', resolve).on('error', reject)).catch((error) =>
  fail(`Cannot reach Redis (${error.message || error.code}). Start redis-server, or name one with --redis.`),
);

if (command === 'work') {
  const bar = progress();
  const job = values.job ?? new URL('./count.job.ts', import.meta.url);
  const done = await work({ connection, queue: values.queue, job, lockMs, onDone: bar.update }).catch((error) =>
    fail(`This host is leaving, and its tasks will go to others. ${error.code}: ${error.message}`),
  );
  bar.end();
  console.log(`Did ${done} tasks.`);
} else {
  const blocks = paths.flatMap((path) => blocksOf(path, blockBytes));
  const bar = progress(blocks.length);
  const bins = new Float64Array(256);
  const start = performance.now();
  let done = 0;
  bar.update(0, "waiting for a host ('cluster work')");
  for await (const result of results(connection, values.queue, blocks)) {
    for (const [value, count] of result.entries()) bins[value] += count;
    bar.update(++done);
  }
  bar.end();
  const seconds = (performance.now() - start) / 1000;
  const bytes = bins.reduce((sum, count) => sum + count);
  const entropy = bins.reduce((sum, count) => (count ? sum - (count / bytes) * Math.log2(count / bytes) : sum), 0);
  console.log(`${bytes} bytes in ${done} tasks and ${seconds.toFixed(2)} s: ${entropy.toFixed(4)} bits a byte.`);
  if (!values['no-check']) {
    if (!isDeepStrictEqual(bins, await countBytes(paths))) fail('The hosts and plain JavaScript disagree.');
    console.log('Plain JavaScript agrees.');
  }
}
connection.disconnect();
