// Reads the declarations in PTX. The driver checks the rest when it loads the text.
import { reachedFrom } from '../reach.ts';
import type { CompiledKernel, Contents, UsedVariable } from '../types.ts';

/** A variable's declaration. A pointer parameter names its state space too. */
const variable = /(?<![\w.]|\.ptr\s+)\.(?:global|const)\s[^;=[]*?([\w$]+)\s*(?=[;=[])[^;]*;/g;

function declaredBytes(declaration: string): number {
  const bits = /\.[busf](8|16|32|64|128)\b/.exec(declaration)?.[1];
  return (Number(bits ?? 64) / 8) * Number(/\[\s*(\d+)\s*\]/.exec(declaration)?.[1] ?? 1);
}

/** Throws an Error whose message is the reason that this is no PTX. */
export function readPtx(ptx: string): Contents {
  const text = ptx.replace(/"[^"\n]*"|\/\/.*|\/\*[\s\S]*?(\*\/|$)/g, ' ');
  const target = /^\s*\.version\s+\d+\.\d+\s+\.target\s+(?:sm|compute)_(\d+)/.exec(text);
  if (!target) throw new Error('it does not begin with .version and .target');
  if (text.split('{').length !== text.split('}').length) throw new Error('it is cut short');
  const entries = [...text.matchAll(/\.entry\s+([\w$]+)\s*(?:\(([^()]*)\))?[^{};()]*\{/g)].map(([, symbol, list]) => ({
    symbol,
    parameterBytes: list?.trim() ? list.split(',').map(declaredBytes) : [],
  }));
  return {
    architecture: Number(target[1]),
    entries,
    variables: Array.from(text.matchAll(variable), ([, name]) => name),
  };
}

type Traits = Pick<CompiledKernel, 'hasHiddenState' | 'syncsGrid' | 'variables'> & { usesTextures: boolean };

/** What a kernel does, with the functions that it calls. */
export function traitsOf(ptx: string, entry: string): Traits {
  const definitions = new Map<string, string>();
  const declared: UsedVariable[] = [];
  const code = ptx.replace(/"[^"\n]*"|\/\/.*/g, '').replace(variable, (text, name) => {
    const isConstant = text.startsWith('.const');
    // The compiler's own tables never change.
    const isOwn = /^(__cudart_|\$str|__unnamed_|pinring_)/.test(name);
    if (isConstant ? !text.includes('=') : !isOwn) declared.push({ name, isEmptyConstant: isConstant });
    // Only a table of addresses leads further.
    if (/^[^=]*\.[bu]64/.test(text)) definitions.set(name, text);
    return '';
  });
  for (const text of code.split(/\.(?:entry|func)\b/).slice(1)) {
    const name = /^\s*(?:\.attribute\s*\(.*\)\s*)?(?:\([^)]*\)\s*)?([\w$]+)/.exec(text)?.[1] ?? '';
    definitions.set(name, (definitions.get(name) ?? '') + text);
  }
  const words = reachedFrom(entry, definitions);
  const variables = declared.filter(({ name }) => words.has(name));
  return {
    variables,
    hasHiddenState: words.has('vprintf') || words.has('malloc') || variables.some((it) => !it.isEmptyConstant),
    // A cooperative launch leaves the address of the grid's barrier in this register, and sync() adds to it.
    syncsGrid: words.has('envreg2') && words.has('atom') && words.has('trap'),
    usesTextures: [...words].some((word) => /\s(tex|tld4|suld|sust)\./.test(definitions.get(word) ?? '')),
  };
}

/** Whether a variable is `__constant__`. */
export function isConstant(ptx: string, symbol: string): boolean {
  return [...ptx.matchAll(variable)].some(([text, name]) => name === symbol && text.startsWith('.const'));
}
