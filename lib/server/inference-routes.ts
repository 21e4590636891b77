// The Open Inference Protocol for ONNX files, with Triton's binary tensors.
import type { Service, TensorInfo } from 'pinring';
import { isObject } from '../check.ts';
import { badRequest, type Exchange, JSON_HEADERS, json, type Reply } from './exchange.ts';
import { parseObject } from './json.ts';
import { MAX_JSON_VALUES, MAX_OUTPUT_BYTES, MAX_RUNS, type Share, tooLarge } from './limits.ts';
import type { Served } from './models.ts';
import {
  badInput,
  bytesOf,
  datatypeOf,
  type Elements,
  fromBytes,
  fromJson,
  lengthOf,
  notForJson,
  toJson,
} from './tensors.ts';

type Fields = Record<string, unknown>;
type Tensors = Record<string, { data: Elements; shape: readonly number[] }>;
type Wanted = { port: TensorInfo; isBinary: boolean };

const JSON_LENGTH = 'inference-header-content-length';
const PLATFORM = 'onnxruntime_onnx';
const JSON_NUMBER_BYTES = 22;
const COMMA = Buffer.from(',');
const MAX_RANK = 32;
/** A service splits a request into runs at once, by default of this many rows, and each holds memory while it waits. */
const [RUN_ROWS, RUN_BYTES] = [32, 2048];

const isSize = (size: number): boolean => Number.isInteger(size) && size >= 0 && size < 2 ** 31;
const sumOf = <T>(list: readonly T[], value: (it: T) => number): number => list.reduce((sum, it) => sum + value(it), 0);
const sizesOf = ({ shape }: TensorInfo): number[] => shape.map((size) => (typeof size === 'number' ? size : -1));

export function metadata({ name, service }: Served<'onnx'>): Reply {
  const describe = (port: TensorInfo) => ({ name: port.name, datatype: datatypeOf(port), shape: sizesOf(port) });
  const [inputs, outputs] = [service.inputs.map(describe), service.outputs.map(describe)];
  return json({ name, versions: ['1'], platform: PLATFORM, inputs, outputs });
}

/** Triton's form, which its perf_analyzer reads. A `max_batch_size` of 0 says that `dims` has every dimension. */
export function configuration({ name, service }: Served<'onnx'>): Reply {
  const describe = (port: TensorInfo) => ({
    name: port.name,
    data_type: `TYPE_${datatypeOf(port)}`,
    dims: sizesOf(port),
  });
  const [input, output] = [service.inputs.map(describe), service.outputs.map(describe)];
  return json({ name, platform: PLATFORM, backend: 'onnxruntime', max_batch_size: 0, input, output });
}

/** The entries of `inputs` or `outputs`, each with the model's own description of it. */
function match(field: string, list: unknown, ports: readonly TensorInfo[]): [TensorInfo, Fields, Fields][] {
  if (!Array.isArray(list) || !list.every(isObject)) throw badRequest(`'${field}' must be a list of objects.`);
  return list.map((entry, at) => {
    const port = ports.find(({ name }) => name === entry.name);
    if (!port)
      throw badRequest(`${field}[${at}] must be named one of: ${ports.map((it) => `'${it.name}'`).join(', ')}.`);
    if (list.findIndex(({ name }) => name === port.name) < at) throw badRequest(`'${field}' has '${port.name}' twice.`);
    const parameters = isObject(entry.parameters) ? entry.parameters : {};
    const unknown = ['shared_memory_region', 'classification'].find((key) => parameters[key]);
    if (unknown) throw badRequest(`This server does not have the parameter ${unknown}.`);
    return [port, entry, parameters];
  });
}

function readInputs(service: Service, list: unknown, binary: Uint8Array): Tensors {
  let used = 0;
  const entries = match('inputs', list, [...service.inputs, ...service.optionalInputs]).map(
    ([port, { datatype, shape, data }, parameters]) => {
      if (datatype !== datatypeOf(port)) throw badInput(port, `must have the datatype ${datatypeOf(port)}`);
      if (!Array.isArray(shape) || shape.length > MAX_RANK || !shape.every(isSize)) {
        throw badInput(port, `needs a shape that is a list of at most ${MAX_RANK} sizes`);
      }
      const size = parameters.binary_data_size as number | undefined;
      if (size === undefined) return [port.name, { shape, data: fromJson(port, shape, data) }];
      if (!Number.isInteger(size) || size < 0 || used + size > binary.length) {
        throw badInput(port, `has a binary_data_size that is not within the ${binary.length} bytes after the JSON`);
      }
      used += size;
      return [port.name, { shape, data: fromBytes(port, shape, binary.subarray(used - size, used)) }];
    },
  );
  if (used < binary.length) throw badRequest(`${binary.length - used} bytes after the JSON belong to no input.`);
  return Object.fromEntries(entries);
}

function readWanted(service: Service, { outputs, parameters }: Fields): Wanted[] {
  const areBinary = isObject(parameters) && parameters.binary_data_output === true;
  const named = match('outputs', outputs ?? [], service.outputs);
  if (named.length === 0) return service.outputs.map((port) => ({ port, isBinary: areBinary }));
  return named.map(([port, , { binary_data = areBinary }]) => ({ port, isBinary: binary_data === true }));
}

/** How much memory a request will take, as far as the model declares its outputs' shapes. Its body may be far smaller. */
function bytesNeeded({ service, maxRows = RUN_ROWS }: Served<'onnx'>, inputs: Tensors, wanted: Wanted[]): number {
  const axes = service.inputs.flatMap(({ name, shape }) => shape.map((size, at) => [size, inputs[name]?.shape[at]]));
  const sizeOf = (name: string | null) => axes.find(([it]) => it === name)?.[1] as number | undefined;
  const { dimension } = service.batching;
  // The model may give its batch dimension no name.
  const rows = dimension === null ? 1 : (sizeOf(dimension) ?? sizeOf(null) ?? 1);
  const runs = Math.ceil(rows / maxRows);
  if (runs > MAX_RUNS) throw tooLarge('rows', MAX_RUNS * maxRows);
  const lengthIn = ({ shape }: TensorInfo): number =>
    lengthOf(shape.map((size, at) => (typeof size === 'string' ? sizeOf(size) : size) ?? (at === 0 ? rows : 1)));
  const outputBytes = sumOf(service.outputs, (port) => lengthIn(port) * port.type.BYTES_PER_ELEMENT);
  if (outputBytes > MAX_OUTPUT_BYTES) throw tooLarge('bytes of outputs', MAX_OUTPUT_BYTES);
  const inputBytes = sumOf(Object.values(inputs), ({ data }) => data.byteLength);
  const jsonValues = sumOf(wanted, ({ port, isBinary }) => (isBinary ? 0 : lengthIn(port)));
  return runs * RUN_BYTES + inputBytes + 2 * outputBytes + Math.min(jsonValues, MAX_JSON_VALUES) * JSON_NUMBER_BYTES;
}

function writeReply(head: Fields, wanted: Wanted[], outputs: Tensors): Reply {
  if (sumOf(wanted, ({ port, isBinary }) => (isBinary ? 0 : outputs[port.name].data.length)) > MAX_JSON_VALUES)
    throw notForJson(`The outputs have more than ${MAX_JSON_VALUES} values, too many for JSON`);
  const withList = (fields: Fields, key: string, list: Buffer[]): Buffer[] => [
    Buffer.from(`${JSON.stringify(fields).slice(0, -1)},"${key}":[`),
    ...list,
    Buffer.from(']}'),
  ];
  const binary: Uint8Array[] = [];
  const entries = wanted.map(({ port, isBinary }) => {
    const { data, shape } = outputs[port.name];
    const fields = { name: port.name, datatype: datatypeOf(port), shape };
    if (!isBinary) return withList(fields, 'data', toJson(port, data));
    binary.push(bytesOf(data));
    return [Buffer.from(JSON.stringify({ ...fields, parameters: { binary_data_size: data.byteLength } }))];
  });
  const text = withList(head, 'outputs', entries.flatMap((entry) => [COMMA, ...entry]).slice(1));
  const body = Buffer.concat([...text, ...binary]);
  if (binary.length === 0) return { status: 200, headers: JSON_HEADERS, body };
  const jsonBytes = String(sumOf(text, ({ length }) => length));
  return { status: 200, headers: { 'content-type': 'application/octet-stream', [JSON_LENGTH]: jsonBytes }, body };
}

// This is not async, so that nothing refers to the body while its tensors wait.
export function infer(model: Served<'onnx'>, body: Uint8Array, share: Share, exchange: Exchange): Promise<Reply> {
  const { name, service } = model;
  const jsonBytes = Number(exchange.header(JSON_LENGTH) ?? body.length);
  if (!Number.isInteger(jsonBytes) || jsonBytes < 0 || jsonBytes > body.length) {
    throw badRequest('Inference-Header-Content-Length must be the length of the JSON that begins the body.');
  }
  const request = parseObject(body.subarray(0, jsonBytes));
  if (request.id != null && typeof request.id !== 'string') throw badRequest("'id' must be a string.");
  const head = { model_name: name, model_version: '1', id: request.id ?? undefined };
  const inputs = readInputs(service, request.inputs, body.subarray(jsonBytes));
  const wanted = readWanted(service, request);
  share.reserve(bytesNeeded(model, inputs, wanted));
  return service.run(inputs, { signal: exchange.signal }).then((made) => writeReply(head, wanted, made as Tensors));
}
