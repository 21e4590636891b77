// What onnxruntime-common calls a session handler. It speaks in that package's tensors.
import { DeviceArray, type TensorInfo } from 'pinring';
import { PinringError } from '../errors.ts';
import type { Options, OrtTensor, TensorClass } from './common.ts';
import type { Value } from './direct.ts';
import { type Engine, openEngine } from './engine.ts';
import { checkRunOptions, readOptions } from './options.ts';

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView) => new Uint8Array(buffer, byteOffset, byteLength);

const metadataOf = ({ name, onnxType, shape }: TensorInfo) => ({
  name,
  isTensor: true,
  type: onnxType,
  shape: shape.map((size) => size ?? ''),
});

/** onnxruntime-node frees a session that is dropped without release(). */
const dropped = new FinalizationRegistry<Engine>((engine) => void engine.close());

function fromFeed({ name, onnxType, type }: TensorInfo, feed: OrtTensor | null): Value {
  if (feed?.type !== onnxType) {
    throw new TypeError(
      `The input '${name}' must be a Tensor of ${onnxType}${feed?.type ? `, not ${feed.type}` : ''}.`,
    );
  }
  const shape = feed.dims;
  if (feed.location === 'gpu-buffer' && feed.gpuBuffer instanceof DeviceArray) return { data: feed.gpuBuffer, shape };
  // It may be a Float16Array or a Uint8ClampedArray.
  const View = (onnxType === 'float16' ? Uint16Array : type) as Uint16ArrayConstructor;
  const { buffer, byteOffset, length } = feed.data;
  return { data: new View(buffer as ArrayBuffer, byteOffset, length), shape };
}

export class Session {
  readonly inputNames: string[];
  readonly outputNames: string[];
  readonly inputMetadata: ReturnType<typeof metadataOf>[];
  readonly outputMetadata: ReturnType<typeof metadataOf>[];
  readonly #Tensor: TensorClass;
  readonly #runs = new Set<Promise<unknown>>();
  #engine: Engine | undefined;

  static async open(Tensor: TensorClass, file: string | Uint8Array, options: Options): Promise<Session> {
    const settings = readOptions(options);
    if (!Tensor.fromGpuBuffer) settings.staysOnDevice = () => false;
    const engine = await openEngine(file, settings);
    const unusable = [...engine.inputs, ...engine.outputs].find(({ onnxType }) => onnxType === 'bfloat16');
    if (!unusable) return new Session(Tensor, engine);
    await engine.close();
    throw new PinringError('UNSUPPORTED', `'${unusable.name}' is bfloat16, which a Tensor cannot hold. Use service().`);
  }

  private constructor(Tensor: TensorClass, engine: Engine) {
    this.#Tensor = Tensor;
    this.#engine = engine;
    this.inputMetadata = engine.inputs.map(metadataOf);
    this.outputMetadata = engine.outputs.map(metadataOf);
    this.inputNames = engine.inputs.map(({ name }) => name);
    this.outputNames = engine.outputs.map(({ name }) => name);
    dropped.register(this, engine, this);
  }

  async run(
    feeds: Record<string, OrtTensor>,
    fetches: Record<string, OrtTensor | null>,
    options: Options,
  ): Promise<Record<string, OrtTensor>> {
    const engine = this.#open();
    checkRunOptions(options);
    const inputs = Object.fromEntries(engine.inputs.map((port) => [port.name, fromFeed(port, feeds[port.name])]));
    const wanted = engine.outputs.filter(({ name }) => Object.hasOwn(fetches, name));
    const run = engine.run(inputs, Object.keys(fetches));
    this.#runs.add(run);
    const made = await run.finally(() => this.#runs.delete(run));
    const outputs: Record<string, OrtTensor> = {};
    for (const port of wanted) {
      const target = fetches[port.name];
      outputs[port.name] = target ? await this.#fill(target, port, made[port.name]) : this.#wrap(port, made[port.name]);
    }
    return outputs;
  }

  async dispose(): Promise<void> {
    const engine = this.#open();
    this.#engine = undefined;
    dropped.unregister(this);
    await Promise.allSettled(this.#runs);
    await engine.close();
  }

  /** As in onnxruntime-node, these do nothing without `enableProfiling`. */
  startProfiling(): void {}
  endProfiling(): void {}

  #open(): Engine {
    if (this.#engine) return this.#engine;
    throw new PinringError('DISPOSED', 'Session already disposed.');
  }

  #wrap({ onnxType }: TensorInfo, { data, shape }: Value): OrtTensor {
    const Tensor = this.#Tensor as Required<TensorClass> & TensorClass;
    if (!(data instanceof DeviceArray)) return new Tensor(onnxType, data, shape);
    const download = async () => new Tensor(onnxType, await data.read(), shape).data;
    return Tensor.fromGpuBuffer(data, { dataType: onnxType, dims: shape, download, dispose: () => data.dispose() });
  }

  /** For a tensor that the caller gave to hold an output. */
  async #fill(target: OrtTensor, { name, onnxType }: TensorInfo, { data, shape }: Value): Promise<OrtTensor> {
    if (target.type !== onnxType || String(target.dims) !== String(shape)) {
      throw new RangeError(`The output '${name}' needs a Tensor of ${onnxType} with the dims [${shape.join(', ')}].`);
    }
    bytesOf(target.data).set(bytesOf(data instanceof DeviceArray ? await data.read() : data));
    if (data instanceof DeviceArray) data.dispose();
    return target;
  }
}
