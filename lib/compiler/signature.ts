// Parameter types come from the compiler. The epilogue packs each into a number, the numbers become the arguments of a
// template, and that type's mangled name, which both compilers will tell, spells them out.
import { PinringError } from '../errors.ts';
import describe from './include/signature.cuh';
import type { Parameter, Unit } from './types.ts';

const kinds = ['other', 'int', 'uint', 'char', 'bool', 'float', 'half', 'void', 'bfloat'] as const;
const POINTER = 16;
const CONSTANT = 32;
const REFERENCE = 64;
/** A code that starts the list of a kernel or a symbol. */
const START = 128;

/** What the log calls the names of the kernels and symbols, which have a line each. */
const NAMES_FILE = '<name>';

/** C++ to follow the user's source. It defines the type `pinring_signature`. */
export function epilogueFor({ kernels, symbols }: Unit): string {
  const calls = [
    ...kernels.map((name, i) => `pinring_describe<${i}>(&${name})`),
    ...symbols.map((name, i) => `pinring_describe_variable<${kernels.length + i}>(&${name})`),
  ];
  return `

#line 1 "<after the end of the source>"
${describe}
#line 1 "${NAMES_FILE}"
${calls.map((call, i) => `using pinring_type${i} = decltype(pinring_abi::${call});`).join('\n')}
using pinring_signature = pinring_abi::pinring_list<${calls.map((_, i) => `pinring_type${i}`).join(', ')}>;
`;
}

function decodeParameter(code: number): Parameter {
  return {
    kind: kinds[code & 15],
    bytes: Math.floor(code / 2 ** 24),
    alignment: (code >> 8) & 0xffff,
    pointer: (code & POINTER) !== 0,
    constant: (code & CONSTANT) !== 0,
  };
}

/** Reads a mangled name that contains `pinring_signature`: each kernel's parameters, and each symbol's element. */
export function decodeSignature(unit: Unit, mangled: string): { parameters: Parameter[][]; elements: Parameter[] } {
  const { name, kernels, symbols } = unit;
  const lists: Parameter[][] = [];
  for (const [, digits] of mangled.matchAll(/Lx(\d+)E/g)) {
    const code = Number(digits);
    const last = lists.length - 1;
    if (code & REFERENCE) throw referenceRefused(kernels[last], lists[last].length);
    if (code & START) lists.push([]);
    else lists[last].push(decodeParameter(code));
  }
  if (lists.length !== kernels.length + symbols.length) {
    throw new PinringError('COMPILE_FAILED', `The compiler did not tell the parameters of ${name}: ${mangled}`);
  }
  const elements = lists.slice(kernels.length).flat();
  const fixed = symbols[elements.findIndex(({ constant }) => constant)];
  if (fixed) {
    throw new PinringError(
      'COMPILE_FAILED',
      `${fixed} is const, so the compiler may build its values into the kernels. To make it a symbol, remove const.`,
    );
  }
  return { parameters: lists.slice(0, kernels.length), elements };
}

export function referenceRefused(name: string, index: number): PinringError {
  return new PinringError(
    'COMPILE_FAILED',
    `Parameter ${index + 1} of ${name} is a reference, which a launch cannot pass. Take a pointer or a value.`,
  );
}

/** If either compiler's first complaint is about the name of a kernel or a symbol, says so plainly. */
export function explainName({ kernels, symbols, fileName }: Unit, log: string): PinringError | undefined {
  const first = log.split('\n').find((line) => /[:)] (\w+ )?error\b/.test(line)) ?? '';
  const line = new RegExp(`(?:${NAMES_FILE}|__nv_name_map)[(:](\\d+)`).exec(first)?.[1];
  if (!line) return undefined;
  const index = Number(line) - 1;
  const isKernel = index < kernels.length;
  const unknown = /is undefined|has no member|not (been )?declared|undeclared|not a member|no member|must be a class/;
  const remedy = unknown.test(first)
    ? 'Check the spelling, and include its namespace.'
    : isKernel
      ? 'It must be one __global__ function that returns void: not overloaded, and a template with its arguments.'
      : 'It must be a __device__ or __constant__ variable, declared outside all functions.';
  const said = first.replace(/^.*?error[^:]*: /, '');
  const named = `${isKernel ? 'kernel' : 'variable'} named ${[...kernels, ...symbols][index]}`;
  return new PinringError('COMPILE_FAILED', `${fileName} has no ${named}. ${remedy} (${said})`);
}
