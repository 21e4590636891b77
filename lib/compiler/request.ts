// Checks what kernel() or program() was given, before any work starts. Names and defines go into C++ source, so they are held to
// forms that cannot end the line or the expression that they are put in.
import { extname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkBoolean, checkOptions, isObject, show } from '../check.ts';
import { parameterOf, parseType } from './prebuilt/c-types.ts';
import { plainText } from './text.ts';
import type { CompileOptions, Parameter, ProgramOptions, Unit } from './types.ts';

/** A source, the names wanted from it, and options, checked. Outside this folder, only `name` is to be read. */
export interface CompileRequest extends Pick<Unit, 'name' | 'kernels' | 'symbols' | 'options'> {
  readonly origin: { kind: 'text'; text: string } | { kind: 'cu' | 'ptx' | 'cubin'; path: string };
  /** By kernel. */
  readonly parameters: Map<string, Parameter[]>;
}

const sourceOptions = ['defines', 'headers', 'includePaths', 'fmad', 'nvrtcOptions'] as const;

/** NVRTC's options that would hide an input from the cache, or give an image that cannot be loaded. */
const reserved: [RegExp, string][] = [
  [/^(-I|--include-path)/, 'Use includePaths.'],
  [/^(-include|--pre-include)/, 'Use #include.'],
  [/^(-arch|--gpu-architecture)/, 'The device decides the architecture.'],
  [/^--?(dlto|dlink-time-opt|optix-ir|dc|device-c|rdc|relocatable-device-code)\b/, 'Kernels are not linked.'],
];

function checkText(what: string, value: unknown): string {
  if (typeof value !== 'string') throw new TypeError(`${what} must be a string, not ${show(value)}.`);
  if (value.includes('\0')) throw new TypeError(`${what} must not contain a NUL character.`);
  return value;
}

function checkList(what: string, value: unknown = []): unknown[] {
  if (!Array.isArray(value)) throw new TypeError(`${what} must be an array, not ${show(value)}.`);
  return [...value];
}

function checkRecord(what: string, value: unknown = {}): [string, unknown][] {
  if (!isObject(value) || Symbol.iterator in value) {
    throw new TypeError(`${what} must be a plain object, not ${show(value)}.`);
  }
  return Object.entries(value);
}

function checkPath(what: string, value: unknown): string {
  if (!(value instanceof URL) && !checkText(what, value).startsWith('file://')) return resolve(value as string);
  const url = new URL(value as string | URL);
  if (url.protocol !== 'file:') throw new TypeError(`${what} must be a file: URL, not ${show(url.href)}.`);
  return fileURLToPath(url);
}

function checkOrigin(source: unknown): CompileRequest['origin'] {
  if (!(source instanceof URL)) {
    if (typeof source !== 'string') {
      throw new TypeError(`A kernel's source must be CUDA C, or the path or URL of a file, not ${show(source)}.`);
    }
    checkText("A kernel's source", source);
    // One line of source may end in a comment that names a file. A path of another kind is refused below.
    if (!/^([^\n{]*\.(cuh?|ptx|cubin)|[\w./:-]+\.\w+)$/.test(source)) return { kind: 'text', text: plainText(source) };
  }
  const path = checkPath("A kernel's file", source);
  const kind = extname(path).slice(1).replace(/^cuh$/, 'cu');
  if (kind === 'cu' || kind === 'ptx' || kind === 'cubin') return { kind, path };
  throw new TypeError(`A kernel's file must end in .cu, .cuh, .ptx or .cubin, and ${path} does not.`);
}

function checkName(value: unknown, kind: 'kernel' | 'symbol'): string {
  const name = checkText(`A ${kind}'s name`, value);
  let bare = name;
  for (let before = ''; name.length <= 4096 && bare !== before; ) {
    before = bare;
    bare = bare.replace(/<[\w :,*+\-.@]*>/g, '@');
  }
  if (!name.includes('@') && /^(::)?[A-Za-z_]\w*(::[A-Za-z_]\w*)*@?$/.test(bare)) return name;
  throw new TypeError(`A ${kind}'s name must look like 'scale', 'image::blur' or 'sum<float, 4>', not ${show(name)}.`);
}

function checkDefine([name, value]: [string, unknown]): [string, string] {
  if (!/^[A-Za-z_]\w*$/.test(name)) throw new TypeError(`A define's name must be an identifier, not ${show(name)}.`);
  if (typeof value === 'boolean' || Number.isFinite(value)) return [name, String(value)];
  if (typeof value === 'string' && !/[\0\n\r]|\/\*|\\\s*$/.test(value)) return [name, value];
  throw new TypeError(
    `defines.${name} must be a finite number, a boolean, or one line with no /* and no final backslash, ` +
      `not ${show(value)}.`,
  );
}

function checkHeader([name, text]: [string, unknown]): [string, string] {
  if (!name.split('/').every((part) => /^\w[\w.+-]*$/.test(part))) {
    throw new TypeError(`A header's name must look like 'util.h' or 'lib/util.cuh', not ${show(name)}.`);
  }
  return [name, plainText(checkText(`headers[${show(name)}]`, text))];
}

function checkNvrtcOption(value: unknown, index: number): string {
  const option = checkText(`nvrtcOptions[${index}]`, value).trim();
  const remedy = reserved.find(([pattern]) => pattern.test(option))?.[1];
  if (remedy) throw new TypeError(`nvrtcOptions cannot have ${show(option)}. ${remedy}`);
  return option;
}

function checkParameter(value: unknown, index: number): Parameter {
  const parameter = parameterOf(parseType(checkText(`parameters[${index}]`, value)));
  if (parameter) return parameter;
  throw new TypeError(
    `parameters[${index}] must be a type such as 'int', 'uint64_t', 'float4' or 'const float*', not ${show(value)}. ` +
      "For a pointer to a struct, write 'void*'.",
  );
}

function checkNames(kind: 'kernel' | 'symbol', value: unknown): string[] {
  return [...new Set(checkList(`${kind}s`, value).map((name) => checkName(name, kind)))];
}

function requestFor(
  source: unknown,
  kernels: string[],
  symbols: string[],
  given: Record<string, unknown>,
): CompileRequest {
  const origin = checkOrigin(source);
  if (origin.kind === 'ptx' || origin.kind === 'cubin') {
    const useless = sourceOptions.find((option) => given[option] !== undefined);
    if (useless) throw new TypeError(`The option ${useless} is for source, and ${origin.path} is already compiled.`);
  } else if (given.parameters !== undefined) {
    throw new TypeError('The option parameters is for PTX and cubin files. With source, the compiler tells the types.');
  }
  const parameters = checkRecord('parameters', given.parameters).map(([name, list]): [string, Parameter[]] => {
    if (!kernels.includes(name)) throw new TypeError(`parameters names ${show(name)}, which is not among kernels.`);
    return [name, checkList('parameters', list).map(checkParameter)];
  });
  return {
    name: kernels.length === 1 ? kernels[0] : `The program of ${kernels[0]}`,
    kernels,
    symbols,
    origin,
    options: {
      defines: Object.fromEntries(checkRecord('defines', given.defines).map(checkDefine)),
      headers: Object.fromEntries(checkRecord('headers', given.headers).map(checkHeader)),
      includePaths: checkList('includePaths', given.includePaths).map((p, i) => checkPath(`includePaths[${i}]`, p)),
      fmad: given.fmad === undefined || checkBoolean('fmad', given.fmad),
      nvrtcOptions: checkList('nvrtcOptions', given.nvrtcOptions).map(checkNvrtcOption),
    },
    parameters: new Map(parameters),
  };
}

/** Checks kernel()'s arguments and copies them, so that the caller may change its own. It reads no file. */
export function prepare(source: string | URL, name: string, options?: CompileOptions): CompileRequest {
  const given = checkOptions('kernel()', options, [...sourceOptions, 'parameters']);
  const kernel = checkName(name, 'kernel');
  const parameters = given.parameters === undefined ? undefined : { [kernel]: given.parameters };
  return requestFor(source, [kernel], [], { ...given, parameters });
}

/** The same for program(). */
export function prepareProgram(
  source: string | URL,
  options?: Partial<Record<keyof ProgramOptions, unknown>>,
): CompileRequest {
  const given = checkOptions('program()', options, ['kernels', 'symbols', ...sourceOptions, 'parameters']);
  const kernels = checkNames('kernel', given.kernels);
  if (kernels.length === 0) throw new TypeError("program() needs at least one name, as in { kernels: ['scale'] }.");
  return requestFor(source, kernels, checkNames('symbol', given.symbols), given);
}
