// Runs rows alone and beside different neighbours, to see whether their answers stay the same.
import { showShape } from '../../../models/tensors.ts';
import { batchAxisOf, type Given, type HostTensor, type Port, type Ports } from '../plan.ts';
import type { Runner } from './runner.ts';
import { agree, MILD, madeUp, NEIGHBOURS, placed, rowOf, same, type Values } from './samples.ts';

const isHalf = ({ onnxType }: Port): boolean => onnxType.endsWith('float16');

/** Between runs of different shapes, which may use different kernels. A GPU multiplies even float32 with few bits. */
export const looseTolerance = (runner: Runner, port: Port): number => (runner.onGpu || isHalf(port) ? 0.05 : 0.001);
/** Between runs of one shape, where only the order of atomic additions can differ. */
const tightTolerance = (port: Port): number => (isHalf(port) ? 2e-3 : 1e-5);

export function withRole(port: Port, axis: number, role: number): Port {
  const length = Math.max(port.roles.length, axis + 1);
  return { ...port, roles: Array.from({ length }, (_, at) => (at === axis ? role : (port.roles[at] ?? -1))) };
}

/**
 * Gives the outputs with their batch axes, or the reason that rows may not share a run, or undefined if the model refuses
 * too many of the runs. `adapt` changes made-up values.
 */
export async function trial(
  runner: Runner,
  { inputs, outputs }: Ports,
  sample: Given,
  adapt: (values: Values) => Values,
): Promise<Port[] | string | undefined> {
  const isBatched = (at: number): boolean => batchAxisOf(inputs[at]) >= 0;
  const rowWith = (values: Values): Given =>
    sample.map((tensor, at) => (tensor && isBatched(at) ? madeUp(inputs[at], tensor.shape, adapt(values)) : tensor));
  function together(...rows: Given[]): Promise<HostTensor[] | undefined> {
    const joined = sample.map((tensor, at) => {
      if (!tensor || !isBatched(at)) return tensor;
      const shape = tensor.shape.with(batchAxisOf(inputs[at]), rows.length);
      return placed(
        inputs[at],
        rows.map((row) => row[at] as HostTensor),
        shape,
      );
    });
    return runner.attempt(runner.run(joined));
  }
  async function accepted(values: Values): Promise<{ row: Given; alone: HostTensor[] } | undefined> {
    const row = rowWith(values);
    const alone = await together(row);
    return alone && { row, alone };
  }

  const alone = await together(sample);
  const other = (await accepted(MILD)) ?? (await accepted(same(1))) ?? (await accepted(same(0)));
  const pair = other && (await together(other.row, sample));
  if (!alone || !other || !pair) return undefined;

  const found: Port[] = [];
  for (const [at, port] of outputs.entries()) {
    const [one, two] = [alone[at].shape, pair[at].shape];
    const axis = one.findIndex((size, index) => size !== two[index]);
    if (axis < 0 || one[axis] !== 1 || String(one.with(axis, 2)) !== String(two)) {
      const shapes = `${showShape(one)} for one row and ${showShape(two)} for two`;
      return `The output '${port.name}' cannot be divided among callers: its shape is ${shapes}.`;
    }
    found.push(withRole(port, axis, 0));
  }
  const changed = (a: HostTensor[], rowA: number, b: HostTensor[], rowB: number, toleranceOf: (port: Port) => number) =>
    found.find((port, at) => !agree(port, rowOf(port, a[at], rowA), rowOf(port, b[at], rowB), toleranceOf(port)));
  const loose = (port: Port): number => looseTolerance(runner, port);
  const mixed = ({ name }: Port): string =>
    `In a trial, a row of the output '${name}' changed with the other rows of its run.`;

  let culprit = changed(other.alone, 0, pair, 0, loose) ?? changed(alone, 0, pair, 1, loose);
  // A row of zeros shows a neighbour's maximum, where the sample may hold that maximum itself.
  const second = (await accepted(same(0)))?.row ?? other.row;
  let first: HostTensor[] | undefined;
  let runs = 0;
  for (const neighbour of [other.row, sample, ...NEIGHBOURS.map(rowWith)]) {
    const four = culprit ? undefined : await together(neighbour, sample, second, neighbour);
    if (!four) continue;
    culprit = found.find((port, at) => String(four[at].shape) !== String(alone[at].shape.with(batchAxisOf(port), 4)));
    first ??= four;
    culprit ??= changed(alone, 0, four, 1, loose);
    culprit ??= changed(first, 1, four, 1, tightTolerance) ?? changed(first, 2, four, 2, tightTolerance);
    runs++;
  }
  if (culprit) return mixed(culprit);
  return runs > 2 ? found : undefined;
}
