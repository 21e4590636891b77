// Runs every shape that callers are known to bring, until it has its graph. Meanwhile it measures how large a run should be.
import {
  bytesIn,
  type Findings,
  type Given,
  type Limits,
  offsetsOf,
  type Pad,
  type Settings,
  type Shape,
  shapesKey,
} from '../plan.ts';
import type { Runner } from './runner.ts';
import { resized } from './samples.ts';

const ROW_SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256];
/** Each graph of a convolutional model needs a copy of the model, and is slow to make. */
const FEW_ROW_SIZES = [1, 4, 16, 32, 64, 128, 256];
/** The default for shapes that were not measured. */
const OTHER_ROWS = 32;
/** A run may grow until it takes this long. After that it grows only while doubling it saves 5% of a row's time. */
const RUN_MS = 5;
const MIN_GAIN = 1.05;
/** The limit lasts for the service's life, so a busy moment must not set it: a slow run is timed again, and there is a floor. */
const TIMINGS = 3;
const MIN_ROWS = 8;
/** For a run's inputs, and for its outputs. */
const RUN_BYTES = 48 << 20;
const OTHER_BYTES = 16 << 20;
/** A larger run goes without a slot. */
const MAX_SLOT_BYTES = 256 << 20;
/** A shape's first run is plain, its second records the graph, and its third is the first replay. */
const RUNS_TO_REPLAY = 3;

/** Every combination of the padded sizes. */
const bucketsOf = (pads: readonly Pad[]): number[][] =>
  pads.reduce<number[][]>((all, { sizes }) => all.flatMap((bucket) => sizes.map((size) => [...bucket, size])), [[]]);

function rowSizesOf(
  { batching, hasConvolutions }: Findings,
  { batchSizes, maxRows }: Settings,
  isPrepared: boolean,
): number[] {
  if (batching.dimension === null) return [1];
  const sizes =
    batchSizes.length > 0 ? [...batchSizes] : [...(hasConvolutions && isPrepared ? FEW_ROW_SIZES : ROW_SIZES)];
  if (maxRows === undefined) return sizes;
  while (sizes[sizes.length - 1] < maxRows) sizes.push(2 * sizes[sizes.length - 1]);
  return [...sizes.filter((size) => size < maxRows), maxRows];
}

class WarmUp {
  readonly warmShapes = new Map<string, readonly Shape[]>();
  readonly slotBytes = { input: 1, output: 1 };
  /** The most bytes of output that a byte of input has given. */
  growth = 0;
  readonly #runner: Runner;
  readonly #findings: Findings;

  constructor(runner: Runner, findings: Findings) {
    this.#runner = runner;
    this.#findings = findings;
  }

  /** Runs the inputs until one run is a replay, or `times` have gone by. Undefined if the model refuses them. */
  async run(given: Given, times: number): Promise<{ ms: number; bytes: number } | undefined> {
    const runner = this.#runner;
    const { replayed } = runner.net.stats();
    let last: Awaited<ReturnType<Runner['time']>> | undefined;
    for (let time = 0; time < times && runner.net.stats().replayed === replayed; time++) {
      last = await runner.attempt(runner.time(given));
      if (!last) break;
    }
    if (!last) return undefined;
    const { inputs, outputs } = this.#findings;
    const shapes = given.map((tensor) => tensor?.shape ?? null);
    const key = shapesKey(this.#findings, shapes, (at) => given[at]?.data as ArrayBufferView);
    const [input, output] = [offsetsOf(inputs, shapes)[inputs.length], offsetsOf(outputs, last.shapes)[outputs.length]];
    this.growth = Math.max(this.growth, output / (input || 1));
    if (key !== undefined) {
      this.warmShapes.set(key, last.shapes);
      this.makeRoom(input, output);
    }
    return { ms: last.ms, bytes: Math.max(input, output) };
  }

  makeRoom(input: number, output: number): void {
    const { slotBytes } = this;
    slotBytes.input = Math.min(MAX_SLOT_BYTES, Math.max(slotBytes.input, Math.ceil(input)));
    slotBytes.output = Math.min(MAX_SLOT_BYTES, Math.max(slotBytes.output, Math.ceil(output)));
  }

  /** Goes up through the sizes, and gives the last that is worth it. With `isFixed`, all are that the device can run. */
  async climb(row: Given, sizes: readonly number[], isFixed: boolean): Promise<number> {
    const rowMs = new Map<number, number>();
    let most = 1;
    for (const [at, rows] of sizes.entries()) {
      const given = resized(this.#findings.inputs, row, [rows]);
      const run = await this.run(given, RUNS_TO_REPLAY);
      if (!run) break;
      most = rows;
      if (isFixed) continue;
      let { ms } = run;
      for (let i = 1; i < TIMINGS && ms >= RUN_MS; i++) ms = Math.min(ms, (await this.run(given, 1))?.ms ?? ms);
      rowMs.set(rows, ms / rows);
      const half = rowMs.get(sizes.findLast((size) => size <= rows / 2) ?? 0) ?? Infinity;
      const isLongEnough = rows >= MIN_ROWS && ms >= RUN_MS && half < (MIN_GAIN * ms) / rows;
      if (isLongEnough || (run.bytes / rows) * sizes[at + 1] > RUN_BYTES) break;
    }
    return most;
  }
}

/** With `earlier`, it warms the same shapes as that, and keeps its limits. */
export async function warmUp(
  runner: Runner,
  findings: Findings,
  settings: Settings,
  earlier: Limits | undefined,
): Promise<Limits> {
  const { inputs, sample, steering, hasOpenShapes, batching } = findings;
  // Only a GPU has much to prepare for each shape. A guessed shape is one that no caller is likely to bring.
  const isPrepared = runner.onGpu || runner.net.stats().whyNoGraphs === null;
  const isClimbed = isPrepared && (!hasOpenShapes || settings.example !== undefined);
  const rowSizes = earlier?.rowSizes ?? rowSizesOf(findings, settings, isPrepared);
  const isFixed = settings.maxRows !== undefined || settings.batchSizes.length > 0;
  const otherRows = isFixed || batching.dimension === null ? rowSizes[rowSizes.length - 1] : OTHER_ROWS;
  const measuredRows = new Map<number, number>();
  const warm = new WarmUp(runner, findings);
  const rowOf = (bucket: number[]): Given => resized(inputs, sample ?? [], [undefined, ...bucket]);
  const bytesInRow = (row: Given): number => row.reduce((sum, it, at) => sum + bytesIn(inputs[at], it?.shape), 0);

  const buckets = sample ? bucketsOf(settings.pads) : [];
  for (const row of buckets.map(rowOf)) {
    const rowBytes = bytesInRow(row);
    const known = earlier?.measuredRows.get(rowBytes) ?? measuredRows.get(rowBytes);
    const sizes = rowSizes.filter((size) => size <= (known ?? Infinity));
    if (isClimbed) measuredRows.set(rowBytes, await warm.climb(row, sizes, isFixed || known !== undefined));
    else await warm.run(row, 1);
  }
  // A larger run may have freed memory that the graph of a smaller one used.
  for (const row of isClimbed && runner.net.stats().whyNoGraphs === null ? buckets.map(rowOf) : []) {
    const most = measuredRows.get(bytesInRow(row)) ?? 1;
    for (const rows of rowSizes) if (rows <= most) await warm.run(resized(inputs, row, [rows]), RUNS_TO_REPLAY);
  }

  // Shapes that were not run need room in the slots too, and their outputs are taken to grow as the sample's did.
  const likelyBytes = Math.min(OTHER_BYTES, (2 * OTHER_BYTES) / warm.growth);
  const otherBytes = isFixed ? MAX_SLOT_BYTES : likelyBytes;
  if (steering && hasOpenShapes) warm.makeRoom(likelyBytes, Math.max(OTHER_BYTES / 4, likelyBytes * warm.growth));
  else if (!isClimbed) {
    const { input, output } = warm.slotBytes;
    const rows = Math.min(otherRows, otherBytes / input);
    warm.makeRoom(input * rows, output * rows);
  }
  return { rowSizes, measuredRows, otherRows, otherBytes, slotBytes: warm.slotBytes, warmShapes: warm.warmShapes };
}
