// The Open Inference Protocol for ONNX files, with Triton's binary tensors.
import type { Service, TensorInfo } from 'pinring';
import { isObject } from '../check.ts';
import { badRequest, type Exchange, JSON_HEADERS, json, type Reply } from './exchange.ts';
import { parseObject } from './json.ts';
import type { Share } from './limits.ts';
import type { Served } from './models.ts';
import { badInput, bytesOf, datatypeOf, type Elements, fromBytes, fromJson, lengthOf, toJson } from './tensors.ts';

type Fields = Record<string, unknown>;
type Tensors = Record<string, { data: Elements; shape: readonly number[] }>;
type Wanted = { port: TensorInfo; isBinary: boolean };

const JSON_LENGTH = 'inference-header-content-length';
const PLATFORM = 'onnxruntime_onnx';
const JSON_NUMBER_BYTES = 22;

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

function readInputs(service: Service, list: unknown, binary: Buffer): Tensors {
  let used = 0;
  const entries = match('inputs', list, [...service.inputs, ...service.optionalInputs]).map(
    ([port, { datatype, shape, data }, parameters]) => {
      if (datatype !== datatypeOf(port)) throw badInput(port, `must have the datatype ${datatypeOf(port)}`);
      if (!Array.isArray(shape) || !shape.every((size) => Number.isInteger(size) && size >= 0 && size < 2 ** 31)) {
        throw badInput(port, 'needs a shape that is a list of sizes');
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

/** How much memory the outputs will take, as far as the model declares their shapes. */
function outputBytes(service: Service, inputs: Tensors, wanted: Wanted[]): number {
  const sizes = new Map(
    service.inputs.flatMap(({ name, shape }) => shape.map((size, at) => [size, inputs[name]?.shape[at]])),
  );
  return service.outputs.reduce((sum, port) => {
    const length = lengthOf(port.shape.map((size) => (typeof size === 'number' ? size : (sizes.get(size) ?? 1))));
    const isJson = wanted.some((it) => it.port.name === port.name && !it.isBinary);
    return sum + length * (2 * port.type.BYTES_PER_ELEMENT + (isJson ? JSON_NUMBER_BYTES : 0));
  }, 0);
}

function writeReply(head: Fields, wanted: Wanted[], outputs: Tensors): Reply {
  const withField = (fields: Fields, key: string, text: string): string =>
    `${JSON.stringify(fields).slice(0, -1)},"${key}":${text}}`;
  const binary: Uint8Array[] = [];
  const entries = wanted.map(({ port, isBinary }) => {
    const { data, shape } = outputs[port.name];
    const fields = { name: port.name, datatype: datatypeOf(port), shape };
    if (!isBinary) return withField(fields, 'data', toJson(port, data));
    binary.push(bytesOf(data));
    return JSON.stringify({ ...fields, parameters: { binary_data_size: data.byteLength } });
  });
  const text = withField(head, 'outputs', `[${entries.join(',')}]`);
  if (binary.length === 0) return { status: 200, headers: JSON_HEADERS, body: text };
  const first = Buffer.from(text);
  const headers = { 'content-type': 'application/octet-stream', [JSON_LENGTH]: String(first.length) };
  return { status: 200, headers, body: Buffer.concat([first, ...binary]) };
}

// This is not async, so that nothing refers to the body while its tensors wait.
export function infer(
  { name, service }: Served<'onnx'>,
  body: Buffer,
  share: Share,
  exchange: Exchange,
): Promise<Reply> {
  const jsonBytes = Number(exchange.header(JSON_LENGTH) ?? body.length);
  if (!Number.isInteger(jsonBytes) || jsonBytes < 0 || jsonBytes > body.length) {
    throw badRequest('Inference-Header-Content-Length must be the length of the JSON that begins the body.');
  }
  const request = parseObject(body.subarray(0, jsonBytes));
  if (request.id != null && typeof request.id !== 'string') throw badRequest("'id' must be a string.");
  const head = { model_name: name, model_version: '1', id: request.id ?? undefined };
  const inputs = readInputs(service, request.inputs, body.subarray(jsonBytes));
  const wanted = readWanted(service, request);
  const inputBytes = Object.values(inputs).reduce((sum, { data }) => sum + data.byteLength, 0);
  share.reserve(inputBytes + outputBytes(service, inputs, wanted));
  return service.run(inputs, { signal: exchange.signal }).then((made) => writeReply(head, wanted, made as Tensors));
}
