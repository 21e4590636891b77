// Checks of what users pass in. Each error names the argument, what was wanted and what came.
import { inspect } from 'node:util';

/** A short rendering of any value, for a message. */
export function show(value: unknown): string {
  const text = inspect(value, { depth: 1, maxArrayLength: 4, maxStringLength: 80, breakLength: Infinity });
  return text.length > 160 ? `${text.slice(0, 160)}...` : text;
}

/** Like show(), for a value that may be a caller's data, which must stay out of logs: it tells only what kind it is. */
export function describe(value: unknown): string {
  if (Array.isArray(value)) return `an array of length ${value.length}`;
  if (typeof value === 'object' && value !== null) return `an object of type ${value.constructor?.name ?? 'Object'}`;
  return value === undefined || value === null ? String(value) : `a ${typeof value}`;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function checkInteger(name: string, value: unknown, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value !== 'number') throw new TypeError(`${name} must be a number, not ${describe(value)}.`);
  if (!Number.isInteger(value) || value < min || value > max) {
    const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
    throw new RangeError(`${name} must be an integer ${range}, not ${show(value)}.`);
  }
  return value;
}

export function checkBoolean(name: string, value: unknown): boolean {
  if (typeof value !== 'boolean') throw new TypeError(`${name} must be true or false, not ${show(value)}.`);
  return value;
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') throw new TypeError(`${name} must be a function, not ${show(value)}.`);
}

export function checkChoice<T extends string>(name: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  const Misuse = typeof value === 'string' ? RangeError : TypeError;
  throw new Misuse(`${name} must be one of ${choices.map(show).join(', ')}, not ${show(value)}.`);
}

export function checkSignal(value: unknown): AbortSignal | undefined {
  if (value === undefined || value instanceof AbortSignal) return value;
  throw new TypeError(`signal must be an AbortSignal, not ${show(value)}.`);
}

/** Refuses anything but an object whose keys are all known. `undefined` stands for no options. */
export function checkOptions<T extends object>(owner: string, options: T | undefined, known: readonly string[]): T {
  if (options === undefined) return {} as T;
  if (!isObject(options)) throw new TypeError(`The options of ${owner} must be an object, not ${describe(options)}.`);
  for (const key in options) {
    if (!known.includes(key))
      throw new TypeError(`${owner} has no option ${show(key)}. It has: ${known.join(', ') || 'none'}.`);
  }
  return options;
}
