import { checkBoolean, checkOptions } from '../check.ts';
import type { DeviceArray } from '../device/array.ts';
import { checkApart, checkArray, checkIndexed, checkLength } from './operands.ts';
import { bitsTypeOf, clamp, cTypeOf, kernelFamily, powerOfTwoFor } from './operator-kernels.ts';
import source from './sort.cu';
import { workspace } from './workspace.ts';

/** Options of {@link sort}. */
export interface SortOptions {
  /** An array of any type and of the keys' length, whose elements move with their keys. */
  values?: DeviceArray;
  /** The greatest key comes first. Default false. */
  descending?: boolean;
}

// As in sort.cu.
const MAX_IN_BLOCK = 2048;
const THREADS = 384;
const DIGITS = 256;

const sortInBlock = kernelFamily(source, 'sortInBlock', 'inout', 'inout', 'unsigned', 'bool');
const countDigits = kernelFamily(source, 'countDigits', 'in', 'out', 'out', 'unsigned', 'unsigned', 'unsigned', 'bool');
const scatter = kernelFamily(
  source,
  'scatter',
  'in',
  'in',
  'out',
  'out',
  'in',
  'out',
  'out',
  'unsigned',
  'unsigned',
  'bool',
);

function radixSort(types: string, keys: DeviceArray, values: DeviceArray | null, descending: boolean): void {
  const { length } = keys;
  const keyBytes = keys.type.BYTES_PER_ELEMENT;
  // An even number, so that the keys end where they began.
  const passes = Math.max(keyBytes, 2);
  const isWide = keyBytes > 4 || values?.type.BYTES_PER_ELEMENT === 8;
  const tiles = Math.ceil(length / (THREADS * (isWide ? 10 : 20)));
  const [countBytes, statusBytes] = [keyBytes * DIGITS * 4, tiles * DIGITS * 4];
  const [counts, status, ...spare] = workspace.take(
    countBytes + passes * 4,
    passes * statusBytes,
    keys.byteLength,
    values?.byteLength ?? 0,
  );

  const span = Math.ceil(length / 2048 / 4096) * 4096;
  const counting = { grid: Math.ceil(length / span), block: 256 };
  countDigits(cTypeOf(keys.type))(counting, keys, counts.fill(0), status, status.length / 16, length, span, descending);
  let [from, to]: (DeviceArray | null)[][] = [[keys, values], spare];
  for (let pass = 0; pass < passes; pass++, [from, to] = [to, from]) {
    const state = [counts, counts.subarray(countBytes + pass * 4), status.subarray(pass * statusBytes)];
    scatter(types)(
      { grid: tiles, block: THREADS },
      ...from,
      ...to,
      ...state,
      length,
      (pass % keyBytes) * 8,
      descending,
    );
  }
}

/** Queues a stable sort of `keys`, in place. NaN comes last in both directions, and -0 equals 0. */
export function sort(keys: DeviceArray, options?: SortOptions): void {
  const { values, descending = false } = checkOptions('sort()', options, ['values', 'descending']);
  checkArray("sort()'s keys", keys);
  const { length } = keys;
  checkIndexed("sort()'s keys", length);
  checkBoolean('descending', descending);
  if (values !== undefined) {
    checkArray("sort()'s values", values);
    checkLength("sort()'s values", values, length);
    checkApart("sort()'s values", values, 'keys', keys);
  }
  if (length < 2) return;
  const types = `${cTypeOf(keys.type)}, ${values ? bitsTypeOf(values.type) : 'None'}`;
  if (length > MAX_IN_BLOCK) {
    radixSort(types, keys, values ?? null, descending);
  } else {
    const shape = { grid: 1, block: clamp(powerOfTwoFor(length) / 2, 32, 512) };
    sortInBlock(types)(shape, keys, values ?? null, length, descending);
  }
}
