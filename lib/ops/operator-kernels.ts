// The operators' kernels: templates that are compiled for each element type at its first use.
import { prepare } from '../compiler/index.ts';
import { type Kernel, launcher } from '../compiler/kernel.ts';
import type { Parameter } from '../compiler/types.ts';
import { type ElementType, infoOf } from '../device/elements.ts';
import { scalar } from './builtin.ts';
import entries from './entries.cuh';
import numbers from './numbers.cuh';
import prefix from './prefix.cuh';
import tiles from './tiles.cuh';

/** `in`, `out` and `inout` are pointers, which are read, written or both. The operators check their types themselves. */
type ParameterName = 'in' | 'out' | 'inout' | 'unsigned' | 'size_t' | 'float' | 'bool';

function parameterNamed(name: ParameterName): Parameter {
  if (name === 'in' || name === 'out' || name === 'inout') {
    return { ...scalar('other', 1), pointer: true, constant: name === 'in', overwrites: name === 'out' };
  }
  if (name === 'bool') return scalar('bool', 1);
  return scalar(name === 'float' ? 'float' : 'uint', name === 'size_t' ? 8 : 4);
}

/** Gives the instance of the kernel `name` for some template arguments, if it has any. */
export function kernelFamily(source: string, name: string, ...parameters: ParameterName[]): (types?: string) => Kernel {
  const instances = new Map<string | undefined, Kernel>();
  return (types) => {
    let kernel = instances.get(types);
    if (!kernel) {
      const headers = { 'entries.cuh': entries, 'numbers.cuh': numbers, 'prefix.cuh': prefix, 'tiles.cuh': tiles };
      const program = prepare(source, types ? `${name}<${types}>` : name, { headers });
      kernel = launcher(program, parameters.map(parameterNamed));
      instances.set(types, kernel);
    }
    return kernel;
  };
}

/** The type's name in numbers.cuh. */
export function cTypeOf(type: ElementType): string {
  const { parameterKind, cName } = infoOf(type);
  return parameterKind === 'half' ? 'Half' : parameterKind === 'bfloat' ? 'Bfloat' : cName;
}

/** For a kernel that only moves elements, so that types of one size share it. */
export function bitsTypeOf(type: ElementType): string {
  return `uint${type.BYTES_PER_ELEMENT * 8}_t`;
}

/** The least power of two that is at least `count`, which is at most 2^31. */
export function powerOfTwoFor(count: number): number {
  return count <= 1 ? 1 : 2 ** (32 - Math.clz32(count - 1));
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(value, most));
}
