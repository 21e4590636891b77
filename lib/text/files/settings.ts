// Reads a model's JSON files. A setting that could change the vectors is either understood or refused by name.
import { readFile } from 'node:fs/promises';
import { isObject, show } from '../../check.ts';
import { messageOf, PinringError } from '../../errors.ts';
import type { Source } from '../hub.ts';

export const unsupported = (message: string): PinringError => new PinringError('UNSUPPORTED', message);

/** Undefined if the model has no such file. */
export async function readJson(source: Source, file: string): Promise<unknown> {
  const path = await source.get(file);
  if (!path) return undefined;
  const bytes = await readFile(path);
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw new PinringError('MODEL_LOAD_FAILED', `${path} is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

/** The settings of one file. One that is null counts as absent, as in Python. */
export class Settings {
  readonly file: string;
  readonly values: Record<string, unknown>;

  constructor(file: string, values: unknown = {}) {
    if (!isObject(values)) throw new PinringError('MODEL_LOAD_FAILED', `The model's ${file} must hold an object.`);
    this.file = file;
    this.values = Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
  }

  static async read(source: Source, file: string): Promise<Settings> {
    return new Settings(file, await readJson(source, file));
  }

  refusal(key: string): PinringError {
    const value = this.values[key];
    const problem = value === undefined ? `lacks ${key}` : `sets ${key} to ${show(value)}, which pinring cannot follow`;
    return unsupported(`The model's ${this.file} ${problem}.`);
  }

  /** A positive number. */
  number(key: string, otherwise?: number): number {
    const value = this.values[key] ?? otherwise;
    if (typeof value === 'number' && value > 0) return value;
    throw this.refusal(key);
  }

  /** The first of `choices` is the default. */
  choice<T>(key: string, ...choices: T[]): T {
    const value = (this.values[key] ?? choices[0]) as T;
    if (choices.includes(value)) return value;
    throw this.refusal(key);
  }

  /** Refuses all other keys, unless they hold an empty object. */
  only(...keys: string[]): this {
    const isEmpty = (value: unknown): boolean => isObject(value) && Object.keys(value).length === 0;
    const other = Object.keys(this.values).find((key) => !keys.includes(key) && !isEmpty(this.values[key]));
    if (other) throw this.refusal(other);
    return this;
  }
}
