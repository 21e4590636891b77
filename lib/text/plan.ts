// What the application, the producers and the consumer of a text model agree on.
import type { Description } from './files/description.ts';

/** The job's params. */
export interface Plan extends Description {
  onGpu: boolean;
  precision: 'float16' | 'float32';
  truncate: boolean;
  /** The most tokens in one run, padding included. */
  runTokens: number;
}

/** What one vector is made of: a text, or a text with a prompt before it or a second text after it, or token ids. */
export type Item = string | { text: string; prompt: string; pair?: string } | number[];

/** The sizes of a run, padding included. */
export interface Shape {
  tokens: number;
  texts: number;
  longest: number;
}

/** A chunk's meta value. */
export interface Packed extends Shape {
  /** The tokens of each item that the chunk had room for, or TOO_LONG. */
  lengths: number[];
}

export const TOO_LONG = -1;
/** The most rows in one run. */
export const MAX_TEXTS = 1024;
