// Finds a kernel and its parameters in a PTX or cubin file. No compiler is needed.
import { messageOf, PinringError } from '../../errors.ts';
import type { CompileRequest } from '../request.ts';
import { referenceRefused } from '../signature.ts';
import { plainText } from '../text.ts';
import type { Compiled, CompiledSymbol, Contents, Entry, Parameter } from '../types.ts';
import { parameterOf, parseType, spell } from './c-types.ts';
import { readCubin } from './cubin.ts';
import { demangle } from './demangle.ts';
import { readPtx, traitsOf } from './ptx.ts';

/** A kernel's name in one spelling, so that `sum<unsigned, 4u>` is `sum<unsigned int, 4>`. */
function normalize(name: string): string {
  const [, base, list] = /^(?:::)?([^<]*)(?:<(.*)>)?$/.exec(name) ?? [];
  const argument = (text: string): string =>
    spell(
      parseType(
        text
          .trim()
          .replace(/^true$/, '1')
          .replace(/^false$/, '0')
          .replace(/^(-?\d+)[ul]+$/i, '$1'),
      ),
    );
  return list ? `${base}<${list.split(',').map(argument).join(', ')}>` : base;
}

function nameOf({ symbol }: Entry): string {
  const { name, templateArguments } = demangle(symbol);
  if (!templateArguments) return symbol;
  return templateArguments.length > 0 ? `${name}<${templateArguments.join(', ')}>` : name;
}

function findEntry(name: string, path: string, entries: Entry[]): Entry {
  const wanted = normalize(name);
  const found = entries.filter((entry) => entry.symbol === name || nameOf(entry) === wanted);
  if (found.length === 1) return found[0];
  const present = entries.map(nameOf).filter((other) => !other.includes('pinring_tag'));
  throw new PinringError(
    'COMPILE_FAILED',
    found.length > 1
      ? `${name} is overloaded in ${path}. Name one of: ${found.map(({ symbol }) => symbol).join(', ')}.`
      : `${path} has no kernel named ${name}. It has: ${present.slice(0, 20).join(', ') || 'none'}.`,
  );
}

function findSymbol(name: string, path: string, variables: string[]): CompiledSymbol {
  const entry = variables.find((symbol) => symbol === name || demangle(symbol).name === name.replace(/^::/, ''));
  // The file does not tell a variable's type.
  if (entry) return { entry, element: { kind: 'uint', bytes: 1, alignment: 1, pointer: false, constant: false } };
  const present = variables.map((symbol) => demangle(symbol).name).filter((other) => !/^(\$|__|pinring_)/.test(other));
  const message = `${path} has no variable named ${name}. It has: ${present.slice(0, 20).join(', ') || 'none'}.`;
  throw new PinringError('COMPILE_FAILED', message);
}

function parametersOf(name: string, given: Parameter[] | undefined, path: string, entry: Entry): Parameter[] {
  const { symbol, parameterBytes } = entry;
  const types = demangle(symbol).parameters;
  const reference = types?.findIndex((type) => 'referenceTo' in type) ?? -1;
  if (reference >= 0) throw referenceRefused(name, reference);
  const parameters = given ?? (parameterBytes.length === 0 ? [] : types?.map(parameterOf));
  const stated = `In ${path}, ${name} has ${parameterBytes.length} parameters (of ${parameterBytes.join(', ')} bytes)`;
  if (!parameters?.every((parameter) => parameter !== undefined)) {
    throw new TypeError(
      `${stated}, but the file does not tell their types. Give them, as in { parameters: ['const float*', 'int'] }.`,
    );
  }
  const bytes = parameters.map((parameter) => (parameter.pointer ? 8 : parameter.bytes));
  if (bytes.join() === parameterBytes.join()) return parameters;
  const origin = given ? 'the option parameters' : 'its mangled name';
  throw new TypeError(`${stated}, but ${origin} has ${bytes.length} (of ${bytes.join(', ') || 0} bytes).`);
}

export function readPrebuilt(request: CompileRequest, path: string, data: Buffer, architecture: number): Compiled {
  const isPtx = request.origin.kind === 'ptx';
  const text = isPtx ? plainText(String(data)) : data.toString('latin1');
  let file: Contents;
  try {
    file = isPtx ? readPtx(text) : readCubin(data);
  } catch (error) {
    const message = `${path} is not ${isPtx ? 'PTX' : 'a cubin'} that can be loaded: ${messageOf(error)}.`;
    throw new PinringError('COMPILE_FAILED', `${message} Make it with nvcc ${isPtx ? '-ptx' : '-cubin'}.`);
  }
  // PTX runs on any later GPU, and a cubin only within its generation.
  const sameGeneration = Math.floor(file.architecture / 10) === Math.floor(architecture / 10);
  if (file.architecture > architecture || !(isPtx || sameGeneration)) {
    throw new PinringError(
      'COMPILE_FAILED',
      `${path} is for sm_${file.architecture}, and this GPU is sm_${architecture}. ` +
        `Compile it with -arch=sm_${architecture}.`,
    );
  }
  // A cubin shows only that it has variables, and not whether they are used.
  const ofCubin = { hasHiddenState: /\.nv\.global|vprintf/.test(text), syncsGrid: false, variables: [] };
  const kernels = request.kernels.map((name) => {
    const entry = findEntry(name, path, file.entries);
    const parameters = parametersOf(name, request.parameters.get(name), path, entry);
    return { entry: entry.symbol, parameters, ...(isPtx ? traitsOf(text, entry.symbol) : ofCubin) };
  });
  const symbols = request.symbols.map((name) => findSymbol(name, path, file.variables));
  // The driver reads PTX up to a NUL.
  return { image: new Uint8Array(isPtx ? Buffer.from(`${text}\0`) : data), kernels, symbols };
}
