// Times examples/grep against grep -F -b on a cached log, start-up included, and compares what they print.
import { spawnSync } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { commandLine, fail, integer } from '../examples/support/cli.ts';

const { values, positionals } = commandLine(
  `Usage: bench/grep.ts [OPTIONS] [-- FLAGS OF THE EXAMPLE]

  --size SIZE     of the log (default 1G)
  --from FILE     repeat this text, in place of a made-up access log
  --rare TEXT     (default 'status=503', in one made-up line of 100,000)
  --common TEXT   (default 'status=404', in one of 20)
  --runs N        of each program; the median counts (default 3)
  --dir FOLDER    where the log and the outputs lie meanwhile, such as /dev/shm
  --json`,
  {
    size: { type: 'string', default: '1G' },
    from: { type: 'string' },
    rare: { type: 'string', default: 'status=503' },
    common: { type: 'string', default: 'status=404' },
    runs: { type: 'string', default: '3' },
    dir: { type: 'string', default: tmpdir() },
    json: { type: 'boolean' },
  },
);
const [bytes, runs] = [integer('size', values.size), integer('runs', values.runs)];

function accessLog(): Buffer {
  let state = 1;
  const below = (limit: number): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  const paths = ['users', 'sessions', 'search', 'assets/styles', 'orders', 'settings', 'messages'];
  const lines = Array.from({ length: 200_000 }, (_, i) => {
    const status = i % 100_000 === 777 ? 503 : below(20) === 0 ? 404 : 200;
    const request = `${below(5) ? 'GET' : 'POST'} /api/${paths[below(paths.length)]}/${below(1e6)}`;
    const from = `host=web-${below(40)} client=10.${below(256)}.${below(256)}.${below(256)}`;
    const time = new Date(17e11 + i * 7).toISOString();
    return `${time} ${from} "${request}" status=${status} bytes=${below(90_000)} ms=${below(900)}\n`;
  });
  return Buffer.from(lines.join(''));
}

/** The wall time of one run, with its output in a file: grep stops at the first match if that is /dev/null. */
function timed([program, ...args]: string[], outputPath: string, env = process.env) {
  const output = openSync(outputPath, 'w');
  const startMs = performance.now();
  const { status, stderr, error } = spawnSync(program, args, { stdio: ['ignore', output, 'pipe'], env });
  const seconds = (performance.now() - startMs) / 1000;
  closeSync(output);
  if (status !== 0 && status !== 1) fail(`${program} failed: ${error ?? stderr}`);
  return { seconds, status, stderr: String(stderr) };
}
const medianRun = <T extends { seconds: number }>(run: () => T): T =>
  Array.from({ length: runs }, run).sort((a, b) => a.seconds - b.seconds)[runs >> 1];

const text = values.from === undefined ? accessLog() : readFileSync(values.from);
if (text.length === 0) fail(`${values.from} is empty.`);
const folder = mkdtempSync(join(values.dir, 'pinring-grep-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));
const [log, ourPath, theirPath] = ['log', 'ours', 'theirs'].map((name) => join(folder, name));
for (let left = bytes; left > 0; left -= text.length) writeFileSync(log, text.subarray(0, left), { flag: 'a' });

const main = fileURLToPath(new URL('../examples/grep/main.ts', import.meta.url));
const example = [process.execPath, main, '--json', ...positionals, '--'];
timed([...example, 'x', '/dev/null'], ourPath); // fills the kernel cache
for (const pattern of [values.rare, values.common]) {
  // The C locale is grep's quickest.
  const theirs = medianRun(() =>
    timed(['grep', '-Fba', '--', pattern, log], theirPath, { ...process.env, LC_ALL: 'C' }),
  );
  const ours = medianRun(() => timed([...example, pattern, log], ourPath));
  if (ours.status !== theirs.status || spawnSync('cmp', ['-s', ourPath, theirPath]).status !== 0) {
    fail(`The outputs for '${pattern}' differ. ${ours.stderr}`);
  }
  const inside = JSON.parse(ours.stderr.trim().split('\n').at(-1) as string);
  const speedup = theirs.seconds / ours.seconds;
  console.log(
    values.json
      ? JSON.stringify({ pattern, grepSeconds: theirs.seconds, pinringSeconds: ours.seconds, speedup, ...inside })
      : `'${pattern}' in ${(bytes / 1e9).toFixed(2)} GB, the same ${statSync(ourPath).size} bytes out: ` +
          `grep ${theirs.seconds.toFixed(2)} s, pinring on ${inside.device} ${ours.seconds.toFixed(2)} s ` +
          `(${(inside.startMs / 1000).toFixed(2)} s to start, ${(inside.searchMs / 1000).toFixed(2)} s to search): ` +
          `${speedup.toFixed(2)}x`,
  );
}
