// Runs test/native/workload.child.ts on the CPU device, with the addon built under sanitizers.
// Usage, after a build and under Node 24: node scripts/sanitize.mjs [address] [thread]
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root } from './steps/common.mjs';
import { makeSanitized } from './steps/native.mjs';

const [compiler, ...compilerWords] = (process.env.CXX?.trim() || 'g++').split(/\s+/);
const EXIT_STATUS = 3; // the workload's own, since it ends in process.exit() with work in flight

const SANITIZERS = {
  address: {
    runtime: 'libasan.so',
    // The process exits with work in flight, so leaks are the business of test/native/fail-calls.test.ts.
    // The runtime misjudges the thread-local storage of a kernel that is loaded later.
    env: (log) => ({
      ASAN_OPTIONS: `log_path=${log}:detect_leaks=0:intercept_tls_get_addr=0`,
      UBSAN_OPTIONS: `log_path=${log}:print_stacktrace=1`,
      // The inspector makes the CPU device replay models. Its lock would hide races from ThreadSanitizer.
      PINRING_INSPECT: '1',
    }),
  },
  thread: {
    runtime: 'libtsan.so',
    env: (log) => ({ TSAN_OPTIONS: `log_path=${log}:exitcode=0:history_size=4:report_thread_leaks=0` }),
  },
};

// Node is not instrumented, so ThreadSanitizer misses its atomics and reports races within it. A report is dropped if
// Node itself made every access in it, which shows in the first frame that is no system library's.
function isOurs(report) {
  if (!report.includes('WARNING: ThreadSanitizer')) return true;
  const stacks = report
    .split('\n\n')
    .filter((stack) => !/^ {2}(Location|As if synchronized|Thread T\d+ |Mutex M\d+ \()/.test(stack));
  const isCaller = (line) => /^ +#\d/.test(line) && !/\(lib(tsan|stdc\+\+|c|pthread)\.so/.test(line);
  return stacks.some((stack) => stack.split('\n').find(isCaller)?.includes('(pinring.node+'));
}

// The runtime does not see memfd_create(), and takes a kernel's new file for the last one that had its number.
const isKernelFile = (report) => /Location is file descriptor/.test(report) && /cpu::SharedObject/.test(report);

// glibc frees an ended thread's thread-local storage from another thread, in an order that only the kernel sees.
const isEndedThread = (report) => /#0 free .*\n(.*\n)?.*_dl_deallocate_tls/.test(report);

// The runtime knows no symbols of a library that is loaded after its first report.
function withLines(report, addon) {
  return report.replace(/<null> <null> \(pinring\.node\+(0x\w+)\)/g, (frame, offset) => {
    const { stdout } = spawnSync('addr2line', ['-Cfips', '-e', addon, offset], { encoding: 'utf8' });
    return stdout?.trim() || frame;
  });
}

function check(name) {
  const { runtime, env } = SANITIZERS[name];
  const addon = makeSanitized(name);
  const logs = join(dirname(addon), 'logs');
  rmSync(logs, { recursive: true, force: true });
  mkdirSync(logs);

  const preload = execFileSync(compiler, [...compilerWords, `-print-file-name=${runtime}`], {
    encoding: 'utf8',
  }).trim();
  const { status, signal, stdout } = spawnSync(process.execPath, ['test/native/workload.child.ts'], {
    cwd: root,
    env: {
      ...process.env,
      ...env(join(logs, 'report')),
      LD_PRELOAD: preload,
      PINRING_ADDON: addon,
      PINRING_DEVICE: 'cpu',
      PINRING_SPIN: '1',
    },
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: process.env.PINRING_STRESS === '1' ? 1_800_000 : 300_000,
    killSignal: 'SIGKILL',
  });
  const reports = readdirSync(logs)
    .flatMap((file) => readFileSync(join(logs, file), 'utf8').split(/^={18}$/m))
    .filter((report) => report.trim() && !/^ThreadSanitizer: reported \d+ warnings$/.test(report.trim()));
  const ours = reports
    .filter(isOurs)
    .map((report) => withLines(report, addon))
    .filter((report) => !isKernelFile(report) && !isEndedThread(report));
  for (const report of ours) console.error(report);
  const finished = status === EXIT_STATUS && stdout.includes('exiting with work in flight');
  const ending = finished ? 'the workload passed' : `the workload ended with ${signal ?? status} after:\n${stdout}`;
  console.log(
    `${name}: ${ours.length} reports, ${reports.length - ours.length} dropped as Node's or the C library's; ${ending}`,
  );
  return finished && ours.length === 0;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SANITIZERS);
if (!names.every((name) => Object.hasOwn(SANITIZERS, name)) || !process.features.typescript || process.versions.bun) {
  console.error('Usage, under Node 24: node scripts/sanitize.mjs [address] [thread]');
  process.exit(2);
}
process.exitCode = names.map(check).every(Boolean) ? 0 : 1;
