// Turns the log of the host's compiler into an error that names the cause.
import { PinringError } from '../../errors.ts';
import { adviceFor, missingHeader, toolkitHeader } from '../advice.ts';
import type { Unit } from '../types.ts';

/** What only a GPU has, and how the log shows that a source uses it. */
const GPU_ONLY: [string, RegExp][] = [
  [
    'inline PTX',
    /Assembler messages|<inline asm>|Cannot pop empty stack|error: .*\b(asm|(in|out)put (operand )?constraint)\b/,
  ],
  ['tensor cores', /error: .*\b(mma\.h|nvcuda|wmma)\b|\/mma\.h:/],
  ['CUB, Thrust or libcu++', /(error: '?|\/)(cub|thrust|cuda)\/[\w/.]+('|:)/],
  ['cuRAND', /error: '?curand\w*\.h/],
  ['clusters', /error: .*\b(this_cluster|cluster_group)\b|__cluster_dims__/],
];

export function refusal(unit: Unit, log: string): PinringError {
  const { name, options } = unit;
  const feature = GPU_ONLY.find(([, sign]) => sign.test(log))?.[0];
  if (feature) {
    const remedy = 'run it on a GPU, or give it a second path under #ifdef __PINRING_CPU__';
    return new PinringError('COMPILE_FAILED', `${name} uses ${feature}, which the CPU device cannot run: ${remedy}.`, {
      cause: new Error(log),
    });
  }
  const header = missingHeader(log);
  const remedy = toolkitHeader.test(header ?? '')
    ? `The CPU device has no header ${header}. Run it on a GPU, or leave it out under #ifdef __PINRING_CPU__.`
    : adviceFor(unit, log, options.includePaths);
  const tidy = log.replace(/^(In file included| +) from main\.cc:.*\n/gm, '').replace(/^headers\//gm, '');
  return new PinringError('COMPILE_FAILED', `${name} did not compile.${remedy ? ` ${remedy}` : ''}\n${tidy}`);
}
