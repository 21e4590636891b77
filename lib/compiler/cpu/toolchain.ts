// Finds and runs the host's C++ compiler.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { messageOf, PinringError } from '../../errors.ts';
import { readText } from '../../platform/read-text.ts';

export interface Toolchain {
  program: string;
  /** The words after the program in a setting such as `CXX='ccache g++'`. */
  leading: string[];
  compileFlags: string[];
  /** Changes when the compiler does. */
  stamp: string;
}

const REMEDY = 'Install g++ (on Debian or Ubuntu, `apt install g++`), or set PINRING_CXX to a C++17 compiler.';

const commonFlags = [
  ...['-std=gnu++17', '-O3', '-fPIC', '-pipe', '-w', '-nostdinc', '-fdiagnostics-color=never', '-fvisibility=hidden'],
  ...['-fno-exceptions', '-fno-rtti', '-fno-threadsafe-statics', '-fno-asynchronous-unwind-tables'],
  ...['-fdata-sections', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-math-errno', '-fno-trapping-math'],
  // Each operation rounds once; kernels pun types freely; a bad pointer or a huge frame faults where it is used.
  ...['-ffp-contract=off', '-fno-strict-aliasing', '-fno-delete-null-pointer-checks', '-fstack-clash-protection'],
  // See cpu/include/checks.cuh. The linker can tell what each kernel needs.
  ...['-fsanitize=float-cast-overflow,shift-exponent', '-ffunction-sections'],
];
const clangFlags = ['-ferror-limit=20', '-Wno-c++11-narrowing'];
const gccFlags = [
  ...['-fmax-errors=20', '-Wno-narrowing', '-fwhole-program', '-fno-isolate-erroneous-paths-dereference'],
  // `extern __shared__` has no initialiser to call, and two modules' templates must not share their arrays.
  ...['-fno-extern-tls-init', '-fno-gnu-unique'],
];

let vectorFlags: string[] | undefined;

/** Named one by one, unlike -march=native, so that a cache shared between machines keeps them apart. */
function findVectorFlags(): string[] {
  if (process.arch !== 'x64') return [];
  const features = /^flags\s*:(.*)$/m.exec(readText('/proc/cpuinfo'))?.[1].split(' ') ?? [];
  return ['popcnt', 'avx2', 'fma', 'bmi2'].filter((name) => features.includes(name)).map((name) => `-m${name}`);
}

function findProgram(name: string): string | undefined {
  const folders = name.includes('/') ? ['.'] : (process.env.PATH ?? '/usr/bin').split(delimiter).filter(Boolean);
  return folders
    .map((folder) => resolve(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

function findCommand(): string[] {
  const variable = ['PINRING_CXX', 'CXX'].find((name) => process.env[name]?.trim());
  const setting = variable && process.env[variable]?.trim();
  const candidates = setting ? [[setting], setting.split(/\s+/)] : [['c++'], ['g++'], ['clang++']];
  for (const [name, ...leading] of candidates) {
    const program = findProgram(name);
    if (program) return [program, ...leading];
  }
  const cause = setting ? `${variable} names '${setting}', which is not a program` : 'there is none on PATH';
  throw new PinringError(
    'DEVICE_UNAVAILABLE',
    `The CPU device builds kernels with a C++ compiler, and ${cause}. ${REMEDY}`,
  );
}

export function findToolchain(): Toolchain {
  const [program, ...leading] = findCommand();
  const real = realpathSync(program);
  const { size, mtimeMs } = statSync(real);
  const isClang = [program, real, ...leading].some((word) => basename(word).includes('clang'));
  vectorFlags ??= findVectorFlags();
  const compileFlags = [...commonFlags, ...(isClang ? clangFlags : gccFlags), ...vectorFlags];
  return { program, leading, compileFlags, stamp: `${real} ${size} ${mtimeMs}` };
}

// The compiler runs in a process group of its own, out of the reach of Ctrl-C, which the application may handle.
// This script kills that group when its input closes, as it does however this process dies.
// The compiler's log goes to the standard output, apart from what the shell has to say.
const SUPERVISOR = `
exec 3<&0
{ read -r _ <&3; kill -s KILL 0; } &
(exec "$@" 2>&1 >/dev/null </dev/null 3<&-)
status=$?
{ kill -s KILL $!; wait $!; } 2>/dev/null
exit $status`;
/** From here on, a shell's status says that the program could not be run, or was killed. */
const FIRST_SHELL_STATUS = 126;

/** Resolves to the compiler's log if it refused the input, and to undefined if all went well. */
export async function runCompiler(toolchain: Toolchain, words: string[], folder: string): Promise<string | undefined> {
  const { program, leading } = toolchain;
  const { status, log, shellLog } = await supervise([program, ...leading, ...words], folder).catch((cause) => {
    const start = `Could not start the C++ compiler ${program} (${messageOf(cause)}).`;
    if (cause?.code !== 'EAGAIN') throw new PinringError('DEVICE_UNAVAILABLE', `${start} ${REMEDY}`, { cause });
    const remedy = "Raise the limit on threads and processes (`ulimit -u`, or the control group's pids.max).";
    throw new PinringError('OUT_OF_THREADS', `${start} ${remedy}`, { cause });
  });
  if (status === 0) return undefined;
  if (log.trim() && typeof status === 'number' && status < FIRST_SHELL_STATUS) return log.trimEnd();
  const said = (log + shellLog).trim();
  const cause = `The C++ compiler ${program} failed (${status})${said ? `: ${said}` : ', and did not say why'}.`;
  throw new PinringError('DEVICE_UNAVAILABLE', `${cause} ${REMEDY}`);
}

interface Ending {
  /** An exit status, or the name of a signal. */
  status: number | string;
  log: string;
  shellLog: string;
}

async function supervise(command: string[], folder: string): Promise<Ending> {
  // These would add headers that the cache does not know of.
  const { CPATH, CPLUS_INCLUDE_PATH, ...inherited } = process.env;
  const env = { ...inherited, LC_ALL: 'C', TMPDIR: folder };
  const shell = spawn('/bin/sh', ['-c', SUPERVISOR, 'sh', ...command], { cwd: folder, env, detached: true });
  await once(shell, 'spawn');
  const [[status, signal], log, shellLog] = await Promise.all([
    once(shell, 'exit'),
    text(shell.stdout),
    text(shell.stderr),
  ]);
  return { status: status ?? signal, log, shellLog };
}
