// What the application, the producers and the consumer of a text model agree on.
import type { Description } from './files/description.ts';

/** The type that an encoder computes in. */
export type Precision = 'float16' | 'float32';

/** The job's params. */
export interface Plan extends Description {
  onGpu: boolean;
  precision: Precision;
  truncate: boolean;
  /** How many tokens a task should have. */
  taskTokens: number;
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
  /** The tokens of each item that the chunk had room for, or TOO_LONG or FOREIGN_IDS. */
  lengths: number[];
}

/** What a task gives. */
export interface Vectors {
  /** One after another. */
  vectors: Float32Array;
  lengths: number[];
  paddedTokens: number;
}

export const TOO_LONG = -1;
export const FOREIGN_IDS = -2;
/** The most rows in one run. */
export const MAX_TEXTS = 1024;
