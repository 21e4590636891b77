// Fuzzes pinring's own readers of untrusted files with libFuzzer, under AddressSanitizer and UBSan.
// Usage: node test/fuzz/run.mjs [--seconds N] [jpeg] [onnx]
// It needs clang and its runtime. On Debian 12: apt install clang libclang-rt-dev libonnx-testdata
import { execFile } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';

const READERS = {
  jpeg: {
    sources: ['media/exif.cc', 'media/jpeg_file.cc', 'media/jpeg_rewrite.cc', 'media/jpeg_walk.cc', 'media/ppm.cc'],
    seeds: 'test/media/jpeg',
    extension: '.jpg',
  },
  onnx: { sources: ['models/scan.cc'], seeds: '/usr/share/libonnx-testdata', extension: '.onnx' },
};
const FLAGS = '-std=c++17 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS';

process.chdir(fileURLToPath(new URL('../..', import.meta.url)));
const { values, positionals } = parseArgs({
  options: { seconds: { type: 'string', default: '3' } },
  allowPositionals: true,
});
const run = (program, args) => promisify(execFile)(program, args, { maxBuffer: 1 << 28 });

// The corpus stays in the build folder, so each run goes on from the last.
async function fuzz(name) {
  const { sources, seeds, extension } = READERS[name];
  const [program, corpus] = ['fuzzer', 'corpus'].map((file) => join('build/fuzz', name, file));
  if (!existsSync(corpus)) {
    const files = readdirSync(seeds, { recursive: true }).filter((file) => file.endsWith(extension));
    mkdirSync(corpus, { recursive: true });
    for (const [i, file] of files.entries()) copyFileSync(join(seeds, file), join(corpus, `seed-${i}`));
  }
  const included = sources.flatMap((source) => ['-include', source]);
  await run(process.env.CLANG ?? 'clang++', [
    ...FLAGS.split(' '),
    '-Inative',
    ...included,
    `test/fuzz/${name}.cc`,
    '-o',
    program,
  ]);
  const limits = [`-max_total_time=${values.seconds}`, '-max_len=8192', '-timeout=10', '-malloc_limit_mb=256'];
  const { stderr } = await run(program, [...limits, `-artifact_prefix=build/fuzz/${name}/`, corpus]);
  console.log(`${name}: ${stderr.trim().split('\n').at(-1)}`);
}

const names = positionals.length > 0 ? positionals : Object.keys(READERS);
if (!names.every((name) => Object.hasOwn(READERS, name)) || !/^[1-9]\d*$/.test(values.seconds)) {
  console.error('Usage: node test/fuzz/run.mjs [--seconds N] [jpeg] [onnx]');
  process.exit(2);
}
for (const { reason } of await Promise.allSettled(names.map(fuzz))) {
  if (!reason) continue;
  console.error(reason.stderr?.slice(-6000) || reason.message);
  process.exitCode = 1;
}
