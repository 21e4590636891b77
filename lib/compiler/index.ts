// From what kernel() or program() was given to an image that a device can load. Any thread.
import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { show } from '../check.ts';
import { hasCode, messageOf, PinringError } from '../errors.ts';
import { keyOf, readEntry, writeEntry } from './cache.ts';
import { compileForCpu, cpuCompilerIdentity } from './cpu/compile.ts';
import { type Included, includedFiles, textOf } from './includes.ts';
import { compileForGpu, nvrtcIdentity } from './nvrtc/compile.ts';
import { readPrebuilt } from './prebuilt/load.ts';
import type { CompileRequest } from './request.ts';
import { decodeSignature, epilogueFor, explainName } from './signature.ts';
import { plainText } from './text.ts';
import type { Compiled, GpuTarget, Target, Unit } from './types.ts';
import { variablesUsedBy } from './variables.ts';

export { type CompileRequest, prepare } from './request.ts';

/** The compiles under way in this thread, by key. */
const running = new Map<string, Promise<Compiled>>();

async function readKernelFile(path: string): Promise<Buffer> {
  try {
    if (!(await stat(path)).isFile()) throw new Error('it is not a file');
    return await readFile(path);
  } catch (cause) {
    const reason = (cause as { code?: string }).code === 'ENOENT' ? 'there is no such file' : messageOf(cause);
    throw new PinringError('COMPILE_FAILED', `Cannot read the kernel's file ${path}: ${reason}.`, { cause });
  }
}

type Built = { compiled: Compiled; dependencies: string[] };

async function buildForCpu(unit: Unit): Promise<Built> {
  try {
    const { image, entries, variables, syncsGrid, signature, dependencies } = await compileForCpu({
      ...unit,
      epilogue: epilogueFor(unit),
    });
    const { parameters, elements } = decodeSignature(unit, signature);
    // The CPU device runs a graph's nodes in their order anyway.
    const traits = { hasHiddenState: false, variables: [] };
    const kernels = entries.map((entry, i) => ({
      entry,
      parameters: parameters[i],
      syncsGrid: syncsGrid[i],
      ...traits,
    }));
    const symbols = variables.map((entry, i) => ({ entry, element: elements[i] }));
    return { compiled: { image, kernels, symbols }, dependencies };
  } catch (error) {
    throw (hasCode(error, 'COMPILE_FAILED') && explainName(unit, error.message)) || error;
  }
}

/** The preludes declare these as Linux does. A source may give them another type, as it can elsewhere. */
function withOwnTypedefs(unit: Unit, text: string): Unit {
  const own = ['ulong', 'ssize_t'].filter((name) =>
    RegExp(`\\btypedef\\s[\\w\\s]*\\b${name}\\s*;|\\busing\\s+${name}\\s*=`).test(text),
  );
  const defines = { ...Object.fromEntries(own.map((name) => [name, `${name}_`])), ...unit.options.defines };
  return { ...unit, options: { ...unit.options, defines } };
}

async function build(given: Unit, target: Target, included: Included): Promise<Built> {
  const text = textOf(given, included);
  const unit = withOwnTypedefs(given, text);
  const built =
    target.kind === 'cuda'
      ? { compiled: await compileForGpu(unit, target, included), dependencies: [] }
      : await buildForCpu(unit);
  // Only kernel() warns of them.
  built.compiled.kernels[0].variables = variablesUsedBy(unit.kernels[0], text);
  return built;
}

function compileUnit(unit: Unit, target: Target): Compiled | Promise<Compiled> {
  const compiler = target.kind === 'cuda' ? [target, nvrtcIdentity()] : cpuCompilerIdentity();
  const keyWith = ({ files }: Included): string => keyOf([compiler, unit, epilogueFor(unit), [...files]]);
  const included = includedFiles(unit);
  if (!included.isComplete) return build(unit, target, included).then(({ compiled }) => compiled);

  const key = keyWith(included);
  const known = running.get(key) ?? readEntry(key);
  if (known) return known;
  const result = build(unit, target, included)
    .then(async ({ compiled, dependencies }) => {
      // The key must cover every file that the compiler read, as it was when it was read.
      const covered =
        dependencies.every((path) => included.files.has(resolve(path))) && keyWith(includedFiles(unit)) === key;
      if (covered) await writeEntry(key, compiled);
      return compiled;
    })
    .finally(() => running.delete(key));
  running.set(key, result);
  return result;
}

/** The GPUs that PINRING_CHECK names. */
function targetsToCheck(): GpuTarget[] {
  const setting = process.env.PINRING_CHECK?.trim();
  if (!setting || setting === 'none') return [];
  return setting.split(/[\s,]+/).map((name) => {
    const digits = /^sm_(\d{2,3})a?$/i.exec(name)?.[1];
    if (digits) return { kind: 'cuda', architecture: Number(digits) };
    throw new TypeError(`PINRING_CHECK must name architectures, as sm_90 or sm_80,sm_90 does, not ${show(setting)}.`);
  });
}

async function check(unit: Unit, target: GpuTarget): Promise<void> {
  try {
    await compileUnit(unit, target);
  } catch (cause) {
    if (!(cause instanceof PinringError)) throw cause;
    const start = `PINRING_CHECK asks that each kernel also compile for sm_${target.architecture}.`;
    throw new PinringError(cause.code, `${start} ${cause.message}`, { cause });
  }
}

async function compileAndCheck(unit: Unit, target: Target): Promise<Compiled> {
  const targets = target.kind === 'cpu' ? targetsToCheck() : [];
  const compiled = await compileUnit(unit, target);
  await Promise.all(targets.map((gpu) => check(unit, gpu)));
  return compiled;
}

/** The result may be shared with other callers, and must not be changed. */
export async function compile(request: CompileRequest, target: Target): Promise<Compiled> {
  const { origin, name, kernels, symbols, options } = request;
  const names = { name, kernels, symbols };
  if (origin.kind === 'text') {
    return compileAndCheck({ ...names, source: origin.text, fileName: 'kernel.cu', options }, target);
  }
  const { kind, path } = origin;
  if (kind === 'cu') {
    const source = plainText(String(await readKernelFile(path)));
    if (source.includes('\0')) throw new PinringError('COMPILE_FAILED', `${path} is not UTF-8 text. Save it as UTF-8.`);
    const includePaths = [dirname(path), ...options.includePaths];
    // The name goes between the quotes of a #line.
    const fileName = path.replace(/["\\\p{Cc}]/gu, '_');
    return compileAndCheck(
      { ...names, source, fileName, folder: dirname(path), options: { ...options, includePaths } },
      target,
    );
  }
  if (target.kind === 'cpu') {
    throw new PinringError('UNSUPPORTED', `${path} is compiled for a GPU. The CPU device needs the CUDA C source.`);
  }
  return readPrebuilt(request, path, await readKernelFile(path), target.architecture);
}
