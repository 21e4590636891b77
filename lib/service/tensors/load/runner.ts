// Runs a model on host tensors.
import { now } from '../../../clock.ts';
import { array, type DeviceArray } from '../../../device/array.ts';
import { synchronize } from '../../../device/task.ts';
import { hasCode, messageOf } from '../../../errors.ts';
import type { Model } from '../../../models/model.ts';
import type { Tensor, TensorInfo } from '../../../models/tensors.ts';
import type { Given, HostTensor, Shape } from '../plan.ts';

export class Runner {
  readonly net: Model;
  readonly inputs: readonly TensorInfo[];
  readonly onGpu: boolean;
  /** Why the model last refused a run that was only tried. */
  refusal: unknown;
  readonly #refusedShapes = new Map<string, unknown>();

  constructor(net: Model) {
    this.net = net;
    this.inputs = [...net.inputs, ...net.optionalInputs];
    this.onGpu = net.device.startsWith('cuda');
  }

  run(given: Given): Promise<HostTensor[]> {
    return this.#with(given, async (run) =>
      Promise.all((await run()).map(async ({ data, shape }) => ({ data: await data.read(), shape }))),
    );
  }

  /** Leaves the outputs on the device, and tells how long the run took. */
  time(given: Given): Promise<{ shapes: Shape[]; ms: number }> {
    return this.#with(given, async (run) => {
      await synchronize();
      const startedAt = now();
      const outputs = await run();
      await synchronize();
      return { shapes: outputs.map(({ shape }) => shape), ms: now() - startedAt };
    });
  }

  /** Undefined if the model refuses the run, or the device has no room for it. */
  async attempt<T>(run: Promise<T>): Promise<T | undefined> {
    try {
      return await run;
    } catch (error) {
      if (!hasCode(error, 'MODEL_FAILED') && !hasCode(error, 'OUT_OF_MEMORY')) throw error;
      this.refusal = error;
      return undefined;
    }
  }

  /** A convolution refuses shapes, whatever their values, and on a GPU each refusal costs a new session. */
  async accepts(given: Given): Promise<boolean> {
    // A single number may choose a branch.
    const key = given.map((it) => it && (it.data.length === 1 ? `=${it.data[0]}` : it.shape)).join(';');
    if (this.#refusedShapes.has(key)) {
      this.refusal = this.#refusedShapes.get(key);
      return false;
    }
    if (await this.attempt(this.run(given))) return true;
    if (/Conv\w* node/.test(messageOf(this.refusal))) this.#refusedShapes.set(key, this.refusal);
    return false;
  }

  /** Copies the inputs to the device, and frees them and the outputs after `use`. */
  async #with<T>(given: Given, use: (run: () => Promise<Tensor[]>) => Promise<T>): Promise<T> {
    const arrays: DeviceArray[] = [];
    try {
      const inputs: Record<string, Tensor> = {};
      for (const [at, { name, type }] of this.inputs.entries()) {
        const tensor = given[at];
        if (!tensor) continue;
        const data = array(tensor.data) as DeviceArray;
        arrays.push(data);
        inputs[name] = { data: data.view(type), shape: tensor.shape };
      }
      return await use(async () => {
        const made = await this.net.run(inputs);
        arrays.push(...Object.values(made).map(({ data }) => data));
        return this.net.outputs.map(({ name }) => made[name]);
      });
    } finally {
      for (const each of arrays) each.dispose();
    }
  }
}
