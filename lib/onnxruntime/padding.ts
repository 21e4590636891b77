// Texts share a run only once they are padded to one length. A trial shows to which lengths a model allows that.
import { float16, type HostTensor, type Model, type TensorInfo } from 'pinring';
import { hasCode } from '../errors.ts';
import { runDirectly } from './direct.ts';

const LENGTHS = [16, 32, 64, 128, 256, 512];
const TOKEN_INPUTS = ['input_ids', 'attention_mask', 'token_type_ids'];
/** As a share of an output's largest value. A GPU rounds differently for each shape. */
const TOLERANCE = 0.01;

/** One text of `tokens`, with zeros up to `length`. */
async function runText(net: Model, tokens: number, length: number): Promise<Record<string, HostTensor>> {
  const valueAt = (name: string, at: number): number =>
    at >= tokens || name === 'token_type_ids' ? 0 : name === 'attention_mask' ? 1 : 4 + ((at * 37) % 60);
  const inputs = net.inputs.map(({ name }) => {
    const data = BigInt64Array.from({ length }, (_, at) => BigInt(valueAt(name, at)));
    return [name, { data, shape: [1, length] }];
  });
  const names = net.outputs.map(({ name }) => name);
  return (await runDirectly(net, Object.fromEntries(inputs), names, new Set())) as Record<string, HostTensor>;
}

/** With one row, and the tokens on the next axis, the plain output must be the start of the padded one. */
function agree(port: TensorInfo, plain: HostTensor, padded: HostTensor, tokens: number, length: number): boolean {
  const shape = plain.shape.map((size, axis) => (axis === 1 && size === tokens ? length : size));
  if (plain.shape[0] !== 1 || String(shape) !== String(padded.shape)) return false;
  const [right, got] = [plain, padded].map(({ data }) =>
    port.onnxType === 'float16' ? Float32Array.from(data as Uint16Array, float16.fromBits) : (data as Float32Array),
  );
  const limit = TOLERANCE * right.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return right.every((value, at) => Math.abs(value - got[at]) <= limit);
}

async function allows(net: Model, length: number): Promise<boolean> {
  const tokens = length / 2 - 1;
  try {
    const [plain, padded] = [await runText(net, tokens, tokens), await runText(net, tokens, length)];
    return net.outputs.every((port) => agree(port, plain[port.name], padded[port.name], tokens, length));
  } catch (error) {
    if (hasCode(error, 'MODEL_FAILED')) return false;
    throw error;
  }
}

/** `service()`'s option `pad`, for an encoder that takes token ids and a mask. */
export async function findPadding(net: Model): Promise<Record<string, number[]> | undefined> {
  const [rows, name] = net.inputs.find((it) => it.name === 'attention_mask')?.shape ?? [];
  const isTokens = (port: TensorInfo): boolean =>
    TOKEN_INPUTS.includes(port.name) && port.onnxType === 'int64' && String(port.shape) === String([rows, name]);
  const isFloats = ({ onnxType }: TensorInfo): boolean => onnxType.startsWith('float');
  if (typeof rows !== 'string' || typeof name !== 'string') return undefined;
  if (!net.inputs.every(isTokens) || !net.outputs.every(isFloats)) return undefined;
  const lengths: number[] = [];
  for (const length of LENGTHS) {
    if (!(await allows(net, length))) break;
    lengths.push(length);
  }
  return lengths.length > 0 ? { [name]: lengths } : undefined;
}
