// A run's inputs lie one after another in a single field of the slot, so that one copy takes them to the device.
import type { Plan, Shape } from './plan.ts';

/** Each has a word for each token, unless it says otherwise. Those that the model does not take are empty. */
export interface Fields<Words> {
  /** The number of the token's text. */
  owners: Words;
  /** Its weight in that text's vector, as a float. */
  shares: Words;
  /** For a model's own ONNX file: the ids, then the mask, then the types, each as int64. */
  wide: Words;
  ids: Words;
  /** Its row in the table of types and positions. */
  places: Words;
  /** Where each text begins, and where the last ends. */
  offsets: Words;
}

export function countWords({ bert }: Plan, { tokens, texts }: Omit<Shape, 'longest'>): number {
  return bert ? 4 * tokens + texts + 1 : 8 * tokens;
}

/** For an Int32Array or a DeviceArray. */
export function fieldsOf<Words extends { subarray(from: number, to: number): Words }>(
  words: Words,
  { bert }: Plan,
  { tokens, texts }: Shape,
): Fields<Words> {
  let end = 0;
  const next = (length: number): Words => {
    end += length;
    return words.subarray(end - length, end);
  };
  const [owners, shares, wide] = [next(tokens), next(tokens), next(bert ? 0 : 6 * tokens)];
  const [ids, places, offsets] = [tokens, tokens, texts + 1].map((length) => next(bert ? length : 0));
  return { owners, shares, wide, ids, places, offsets };
}
