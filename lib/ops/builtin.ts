// Kernels of pinring's own. Their callers cannot await a compiler, so their parameters are stated here.
import { prepare } from '../compiler/index.ts';
import { type Kernel, launcher } from '../compiler/kernel.ts';
import type { Parameter } from '../compiler/types.ts';
import { type FloatType, infoOf } from '../device/elements.ts';
import { shared } from '../thread-state.ts';

const kernels = shared('builtins', () => new Map<string, Kernel>());

export function scalar(kind: Parameter['kind'], bytes: number): Parameter {
  return { kind, bytes, alignment: bytes, pointer: false, constant: false };
}

export function floats(type: FloatType, constant: boolean): Parameter {
  return {
    ...scalar(infoOf(type).parameterKind, type.BYTES_PER_ELEMENT),
    pointer: true,
    constant,
    overwrites: !constant,
  };
}

/** The instance of the template `name` for `type`. */
export function builtin(source: string, name: string, type: FloatType, parameters: () => Parameter[]): Kernel {
  const { cName, include } = infoOf(type);
  const instance = `${name}<${cName}>`;
  const kernel = kernels.get(instance) ?? launcher(prepare(include + source, instance), parameters());
  kernels.set(instance, kernel);
  return kernel;
}
