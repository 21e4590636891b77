// Compiles CUDA C for the CPU device: the host's C++ compiler makes a shared object of it, which native/cpu loads.
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { messageOf, PinringError } from '../../errors.ts';
import { includedFiles } from '../includes.ts';
import type { Unit } from '../types.ts';
import { withoutComments } from '../variables.ts';
import { type ElfSymbol, symbolsOf } from './elf.ts';
import { standardHeaders } from './headers.ts';
import { refusal } from './refusal.ts';
import { findToolchain, runCompiler, type Toolchain } from './toolchain.ts';

/** `epilogue` is C++ that follows the source and defines the type `pinring_signature`. */
export type CpuRequest = Unit & { epilogue: string };

export interface CpuImage {
  image: Uint8Array;
  /** The symbols of each kernel's pinring_abi::Module, and of each pinring_abi::Variable. */
  entries: string[];
  variables: string[];
  /** For each kernel, whether it has a barrier of the whole grid. */
  syncsGrid: boolean[];
  /** The mangled name of `pinring_signature`, as `typeid` gives it. */
  signature: string;
  /** The files that were read through `includePaths`. */
  dependencies: string[];
}

const entryOf = (index: number): string => `pinring_module${index}`;
const variableOf = (index: number): string => `pinring_variable${index}`;
const DYNAMIC_SHARED = 'pinring_dynamic_shared';
/** How the name of `void pinring_signed(T*)` starts. The name of T follows. */
const SIGNED = '_Z14pinring_signedP';
const SYNCS_GRID = '_ZN11pinring_cpuL9syncsGridE';
const MAX_STATIC_SHARED_BYTES = 48 * 1024;
/** The prelude's own thread-local variables. */
const builtIn = /^(_ZL?\d+(threadIdx|blockIdx|blockDim|gridDim)|_ZN11pinring_cpu|pinring_dynamic_shared)/;

const linkFlags = ['-shared', '-nodefaultlibs', '-Wl,-z,defs,-z,noexecstack,-Bsymbolic,--gc-sections'];
/** With these, each basic block calls cpu/include/checks.cuh, and the code keeps the order of the source. */
const inStepFlags = [
  ...['-DPINRING_IN_STEP', '-fsanitize-coverage=trace-pc'],
  ...['-O1', '-fno-reorder-blocks', '-fno-thread-jumps', '-fno-tree-ch'],
];
/** With these, each volatile access calls it too. */
const volatileFlags = [
  '-fsanitize=thread',
  '--param=tsan-distinguish-volatile=1',
  '--param=tsan-instrument-func-entry-exit=0',
];

/** All but the user's input that decides the image. It starts no process. */
export function cpuCompilerIdentity(): string {
  return JSON.stringify([findToolchain(), linkFlags, inStepFlags, volatileFlags, process.arch, standardHeaders]);
}

/** C++ that defines PINRING_BOUND. No attribute can carry `__launch_bounds__`, so a number or macro is read as text. */
function launchBound(source: string, name: string): string {
  const bare = /(\w+)\s*(<|$)/.exec(name)?.[1];
  const code = withoutComments(source);
  const bound = new RegExp(`__launch_bounds__\\s*\\(\\s*(\\w+)\\s*(?:,[^)]*)?\\)[\\w\\s]*?\\b${bare}\\s*\\(`).exec(
    code,
  )?.[1];
  if (!bound) return '#define PINRING_BOUND 0';
  if (/^\d/.test(bound)) return `#define PINRING_BOUND ${bound}`;
  return `#ifdef ${bound}\n#define PINRING_BOUND ${bound}\n#else\n#define PINRING_BOUND 0\n#endif`;
}

function mainFile(request: CpuRequest): string {
  const { source, fileName, kernels, symbols, options, epilogue } = request;
  const exported = (type: string, name: string): string =>
    `extern "C" { PINRING_KEEP __attribute__((visibility("default"))) pinring_abi::${type} ${name}`;
  return [
    ...(Object.hasOwn(options.defines, 'NDEBUG') ? ['#define NDEBUG'] : []),
    '#include "standard/pinring_prelude.cuh"',
    ...Object.entries(options.defines).map(([macro, value]) => `#undef ${macro}\n#define ${macro} ${value}`),
    `#line 1 "${fileName}"`,
    source,
    epilogue,
    'PINRING_KEEP void pinring_signed(pinring_signature*) {}',
    ...kernels.flatMap((name, i) => [
      launchBound(source, name),
      `${exported('Module', entryOf(i))} = pinring_cpu::pinring_module_of<&${name}>(&${name}, PINRING_BOUND); }`,
      '#undef PINRING_BOUND',
    ]),
    ...symbols.map((name, i) => `${exported('Variable', variableOf(i))} = {&${name}, sizeof(${name})}; }`),
    '',
  ].join('\n');
}

async function writeFiles(folder: string, files: Record<string, string>): Promise<void> {
  const entries = Object.entries(files).map(([name, text]) => ({ name, path: resolve(folder, name), text }));
  const outside = entries.find(({ path }) => !path.startsWith(`${folder}/`));
  if (outside) throw new RangeError(`The header name '${outside.name}' must be a relative path with no '..'.`);
  for (const parent of new Set(entries.map(({ path }) => dirname(path)))) await mkdir(parent, { recursive: true });
  await Promise.all(entries.map(({ path, text }) => writeFile(path, text)));
}

/** The absolute paths in a rule of make. Our own files have relative ones. */
function readDependencies(rule: string): string[] {
  const words = rule.replaceAll('\\\n', ' ').match(/(?:\\ |\S)+/g) ?? [];
  return words.map((word) => word.replace(/\\([ #])/g, '$1').replaceAll('$$', '$')).filter((path) => isAbsolute(path));
}

/** Fills in the first two fields of pinring_abi::Module, which only the linker knows. */
function noteSharedMemory(request: Unit, image: Buffer): void {
  const symbols = symbolsOf(image);
  const total = (some: ElfSymbol[]): number => some.reduce((sum, { bytes }) => sum + bytes, 0);
  const zeroed = symbols.filter(({ threadLocal, fileOffset }) => threadLocal && fileOffset === undefined);
  const own = zeroed.filter(({ name }) => !builtIn.test(name));
  // The image does not tell which of a program's kernels an array belongs to.
  if (total(own) > MAX_STATIC_SHARED_BYTES * request.kernels.length) {
    const excess = `It has ${total(own)} bytes of static shared memory, and the limit is ${MAX_STATIC_SHARED_BYTES}.`;
    throw refusal(request, `${excess} Use extern __shared__ and sharedBytes for more.`);
  }
  for (const index of request.kernels.keys()) {
    const module = symbols.find(({ name }) => name === entryOf(index))?.fileOffset;
    if (module === undefined) throw refusal(request, `The linker left out ${entryOf(index)}.`);
    image.writeUInt32LE(Math.min(total(own), MAX_STATIC_SHARED_BYTES), module);
    image.writeUInt32LE(Math.max(0, ...zeroed.map(({ address, bytes }) => address + bytes)), module + 4);
  }
}

/** The user's code, less its comments and the headers in memory that nothing names. */
function codeOf(unit: Unit): string {
  const { headers, defines } = unit.options;
  const parts = new Set([unit.source, ...includedFiles(unit).files.values(), ...Object.values(defines)]);
  for (const part of parts) {
    for (const [name, text] of Object.entries(headers)) if (part.includes(basename(name))) parts.add(text);
  }
  return withoutComments([...parts].join('\n'));
}

async function build(request: CpuRequest, toolchain: Toolchain, folder: string): Promise<CpuImage> {
  const { source, fileName, options } = request;
  const run = async (...words: string[]): Promise<void> => {
    const log = await runCompiler(toolchain, words, folder);
    if (log !== undefined) throw refusal(request, log);
  };

  // The compiler quotes lines from the file that #line names.
  const quoted = /^\w+\.cu$/.test(fileName) ? { [fileName]: source } : {};
  await writeFiles(folder, { ...quoted, 'main.cc': mainFile(request) });
  await writeFiles(join(folder, 'standard'), standardHeaders);
  await writeFiles(join(folder, 'headers'), options.headers);
  const includes = ['headers', 'standard', ...options.includePaths].map((path) => `-I${path}`);
  // A file's neighbour may have the name of a standard header.
  const near = request.folder ? ['-iquote', 'headers', '-iquote', request.folder] : [];
  const flags = [...toolchain.compileFlags, ...near, ...includes];
  const text = codeOf(request);
  const plain = ['-MMD', '-c', 'main.cc', '-o', 'main.o'];
  const sharesVolatile = /\b__shared__\b/.test(text) && /(?<!\basm\s+)\bvolatile\b/.test(text);
  if (sharesVolatile || /\b(__activemask|coalesced_threads)\b/.test(text)) {
    const inStep = [...inStepFlags, ...(sharesVolatile ? volatileFlags : [])];
    const log = await runCompiler(toolchain, [...flags, ...inStep, ...plain], folder);
    if (log !== undefined) await run(...flags, '-DPINRING_OUT_OF_STEP', ...plain);
  } else {
    await run(...flags, ...plain);
  }

  const symbolsIn = async (file: string): Promise<ElfSymbol[]> => symbolsOf(await readFile(join(folder, file)));
  const symbols = await symbolsIn('main.o');
  const signature = symbols.find(({ name }) => name.startsWith(SIGNED))?.name.slice(SIGNED.length) ?? '';
  const aliases = symbols
    .filter(({ threadLocal, defined }) => threadLocal && !defined)
    .map(({ name }) => `-Wl,--defsym,"${name}"=${DYNAMIC_SHARED}`);
  await run(...linkFlags, ...aliases, 'main.o', '-lm', '-lc', '-lgcc', '-o', 'main.so');

  const image = await readFile(join(folder, 'main.so'));
  noteSharedMemory(request, image);
  const dependencies = readDependencies(await readFile(join(folder, 'main.d'), 'utf8'));
  const entries = request.kernels.map((_, i) => entryOf(i));
  const hasGridBarrier = (some: ElfSymbol[]): boolean => some.some(({ name }) => name === SYNCS_GRID);
  const syncsGrid = entries.map(() => false);
  for (const [i, entry] of hasGridBarrier(symbols) ? entries.entries() : []) {
    await run('-r', '-nostdlib', `-Wl,--gc-sections,-u,${entry}`, 'main.o', '-o', 'one.o');
    syncsGrid[i] = hasGridBarrier(await symbolsIn('one.o'));
  }
  const variables = request.symbols.map((_, i) => variableOf(i));
  return { image, entries, variables, syncsGrid, signature, dependencies };
}

export async function compileForCpu(request: CpuRequest): Promise<CpuImage> {
  const toolchain = findToolchain();
  const folder = await mkdtemp(resolve(tmpdir(), 'pinring-')).catch((cause: unknown) => {
    const message = `The CPU device needs a temporary folder to build kernels in: ${messageOf(cause)}. Set TMPDIR.`;
    throw new PinringError('DEVICE_UNAVAILABLE', message, { cause });
  });
  try {
    return await build(request, toolchain, folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
