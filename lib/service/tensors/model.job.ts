// A service's job. The layout depends on the model, so making it is what loads, studies and warms the model.
import { readFileSync, statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { DeviceArray } from '../../device/array.ts';
import { viewOn } from '../../device/elements.ts';
import { task } from '../../device/task.ts';
import { PinringError } from '../../errors.ts';
import { model } from '../../models/model.ts';
import { lengthOf, type Tensor } from '../../models/tensors.ts';
import type { Chunks } from '../../pipeline/job-types.ts';
import { readGraph } from './load/graph.ts';
import { Runner } from './load/runner.ts';
import { study } from './load/study.ts';
import { warmUp } from './load/warm-up.ts';
import {
  bytesIn,
  type HostTensor,
  hostTypeOf,
  offsetsOf,
  type Plan,
  type Port,
  type Settings,
  type Shape,
  typeOf,
} from './plan.ts';

type Shapes = readonly (Shape | null)[];
type Layout = Awaited<ReturnType<typeof layout>>;

let runner: Runner;
let plan: Plan;

export const getPlan = (): Plan => plan;

function versionOf(file: string | Uint8Array): string {
  const stats = typeof file === 'string' ? statSync(file, { throwIfNoEntry: false }) : undefined;
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : '';
}

/** `earlier` is the plan of another device, or of the process before a restart. */
export async function layout({ settings, earlier }: { settings: Settings; earlier: Plan | undefined }) {
  const { file } = settings;
  const version = versionOf(file);
  runner = new Runner(await model(file, settings.model));
  const isKnown = earlier?.version === version;
  const findings = isKnown
    ? earlier
    : await study(runner, readGraph(typeof file === 'string' ? readFileSync(file) : file), settings);
  if (earlier && !isDeepStrictEqual([findings.inputs, findings.outputs], [earlier.inputs, earlier.outputs])) {
    throw new PinringError('MODEL_LOAD_FAILED', `${file} has been replaced by a model of another form. Call reload().`);
  }
  plan = { ...findings, ...(await warmUp(runner, findings, settings, earlier)), device: runner.net.device, version };
  const { input, output } = plan.slotBytes;
  return { input: { bytes: [Uint8Array, input] }, output: { bytes: [Uint8Array, output] } } as const;
}

function tensorsIn(
  bytes: DeviceArray,
  ports: readonly Port[],
  shapes: Shapes,
  offsets: number[],
): Record<string, Tensor> {
  const tensors: Record<string, Tensor> = {};
  for (const [at, port] of ports.entries()) {
    const shape = shapes[at];
    if (!shape) continue;
    tensors[port.name] = {
      data: bytes.subarray(offsets[at], offsets[at] + bytesIn(port, shape)).view(typeOf(port)),
      shape,
    };
  }
  return tensors;
}

export async function consumer(chunks: Chunks<Layout, [inputs: Shapes, outputs: Shapes]>): Promise<void> {
  const { inputs, outputs } = plan;
  for await (const chunk of chunks) {
    const [given, wanted] = chunk.meta;
    const offsets = offsetsOf(outputs, wanted);
    try {
      const from = tensorsIn(chunk.input.bytes, inputs, given, offsetsOf(inputs, given));
      runner.net(from, tensorsIn(chunk.output.bytes, outputs, wanted, offsets));
      chunk.trim({ bytes: offsets[outputs.length] });
    } catch (error) {
      chunk.fail(error);
    }
  }
  runner.net.dispose();
}

/** For a run that no slot suits. `bytes` are laid out as in a slot. */
export function runAnyShape(bytes: Uint8Array, shapes: Shapes): Promise<HostTensor[]> {
  const offsets = offsetsOf(plan.inputs, shapes);
  const given = plan.inputs.map((port, at) => {
    const shape = shapes[at];
    return shape
      ? { data: viewOn(hostTypeOf(port), bytes.buffer, bytes.byteOffset + offsets[at], lengthOf(shape)), shape }
      : undefined;
  });
  return task(() => runner.run(given));
}
