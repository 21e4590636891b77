// Errors as JSON, for a slot's header or a message. Structured cloning would drop an error's code.
import { isObject, show } from '../../check.ts';
import { type ErrorCode, messageOf, PinringError } from '../../errors.ts';
import type { Headers } from '../../ring/headers.ts';

export type WireError =
  | { value: unknown }
  | {
      name: string;
      message: string;
      stack?: string;
      pinring: boolean;
      more: Record<string, unknown>;
      cause?: WireError;
    };

// Three errors deep, with every character escaped, this still fits a slot's header.
const MAX_TEXT = 1200;
const MAX_DEPTH = 3;

/** Whether JSON gives back exactly this value. It would write an object that occurs twice as two objects. */
export function isPlain(value: unknown, depth = 0, seen?: Set<object>): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean';
  if (value === null) return true;
  const isArray = Array.isArray(value);
  if (depth > 16 || !(isArray || Object.getPrototypeOf(value) === Object.prototype)) return false;
  if (seen?.has(value)) return false;
  seen?.add(value);
  const isPlainPart = (part: unknown): boolean => {
    if (typeof part === 'object') seen ??= new Set();
    return isPlain(part, depth + 1, seen);
  };
  if (!isArray) return Object.values(value).every(isPlainPart);
  // findIndex() sees holes too. Looking for extra fields is slow, so it comes last.
  return value.findIndex((item) => !isPlainPart(item)) < 0 && Object.values(value).length === value.length;
}

/** `maxText` cuts long messages and stacks. */
export function packError(error: unknown, maxText = Infinity, depth = 1): WireError {
  const isSmall = (value: unknown): boolean => isPlain(value) && JSON.stringify(value).length <= Math.min(maxText, 1e6);
  try {
    if (!isObject(error) || typeof error.message !== 'string') return { value: isSmall(error) ? error : show(error) };
    const more = Object.entries({ ...error, code: error.code }).filter(
      ([key, value]) => key !== 'cause' && isSmall(value),
    );
    return {
      name: String(error.name ?? 'Error').slice(0, 100),
      message: error.message.slice(0, maxText),
      stack: typeof error.stack === 'string' ? error.stack.slice(0, maxText) : undefined,
      pinring: error instanceof PinringError,
      more: Object.fromEntries(maxText <= MAX_TEXT ? more.filter(([key]) => key === 'code') : more),
      cause: error.cause !== undefined && depth < MAX_DEPTH ? packError(error.cause, maxText, depth + 1) : undefined,
    };
  } catch {
    return { value: messageOf(error).slice(0, MAX_TEXT) };
  }
}

/** Puts the error into the slot's header, cut short if it must be. */
export function storeError(headers: Headers, slot: number, error: unknown): void {
  [Infinity, 16 * MAX_TEXT, MAX_TEXT].some((maxText) =>
    headers.setText(slot, JSON.stringify(packError(error, maxText))),
  );
}

export function loadError(headers: Headers, slot: number): unknown {
  return unpackError(JSON.parse(headers.text(slot)));
}

const BUILT_IN: Record<string, ErrorConstructor | undefined> = { TypeError, RangeError, SyntaxError, ReferenceError };

export function unpackError(wire: WireError): unknown {
  if (!('message' in wire)) return wire.value;
  const { name, message, stack, pinring, more, cause } = wire;
  const details = cause ? { cause: unpackError(cause) } : {};
  const Type = (Object.hasOwn(BUILT_IN, name) && BUILT_IN[name]) || Error;
  const error = pinring ? new PinringError(more.code as ErrorCode, message, details) : new Type(message, details);
  if (error.name !== name) error.name = name;
  return Object.assign(error, more, stack === undefined ? {} : { stack });
}
