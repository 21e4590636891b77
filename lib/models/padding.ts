// The option batchSizes: whether a model's batches may be padded, and padding one.
import { checkInteger, show } from '../check.ts';
import { sayOnce } from '../device/addon/load.ts';
import type { ModelRequest } from '../device/addon/models.ts';
import { type Port, showShape } from './tensors.ts';

export function checkBatchSizes(sizes: unknown = []): number[] {
  if (!Array.isArray(sizes)) throw new TypeError(`batchSizes must be a list of numbers, not ${show(sizes)}.`);
  return Array.from(sizes, (size) => checkInteger('Each of batchSizes', size, 1, 2 ** 24)).sort((a, b) => a - b);
}

/** Throws if the declared shapes rule padding out. False if they neither do that nor show that it is right. */
export function canPad(name: string, inputs: Port[], outputs: Port[]): boolean {
  const ports = [...inputs.filter(({ isOptional }) => !isOptional), ...outputs];
  const batch = ports[0].shape[0];
  const misfit = ports.find(
    ({ shape }, at) =>
      typeof shape[0] === 'number' ||
      // ONNX Runtime describes an output of unknown rank as it does a scalar.
      (shape.length === 0 && at < ports.length - outputs.length) ||
      (batch !== null && shape.lastIndexOf(batch) > 0),
  );
  if (misfit) {
    throw new RangeError(
      `batchSizes needs every input and output to start with the open batch dimension, and '${misfit.name}' does not: ` +
        `it is ${showShape(misfit.shape)}. Leave out batchSizes.`,
    );
  }
  const unproven = ports.find(({ shape }) => batch === null || shape[0] !== batch);
  if (!unproven) return true;
  const message =
    `batchSizes has no effect on ${name}, since nothing shows that '${unproven.name}' ${showShape(unproven.shape)} ` +
    'starts with the batch dimension. Export it with one name for that dimension in all inputs and outputs.';
  sayOnce(message, message);
  return false;
}

/** Gives the request's inputs as many rows as the next of `sizes`. */
export function pad(request: ModelRequest, ports: Port[], sizes: number[]): void {
  const portOf = (number: number): Port => ports.find(({ port }) => port === number) as Port;
  const batched = request.inputs.filter(({ port }) => portOf(port).shape[0] === ports[0].shape[0]);
  const rows = batched[0]?.shape[0] ?? 0;
  const other = batched.find(({ shape }) => shape[0] !== rows);
  if (other) throw new RangeError(`With batchSizes, '${portOf(other.port).name}' needs ${rows} rows too.`);
  request.rows = rows;
  request.paddedRows = rows && (sizes.find((size) => size >= rows) ?? rows);
  for (const input of batched) input.shape = input.shape.with(0, request.paddedRows);
}
