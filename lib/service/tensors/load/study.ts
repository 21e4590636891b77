// Decides whether calls may share a run. The declared dimensions say where the batch may be, the operators can rule
// sharing out, and a trial has the last word. Whatever cannot be shown leaves calls to run one at a time.
import { show } from '../../../check.ts';
import { sayOnce } from '../../../device/addon/load.ts';
import { kindOf } from '../../../device/elements.ts';
import { messageOf } from '../../../errors.ts';
import { lengthOf, type TensorInfo } from '../../../models/tensors.ts';
import { inputChecker } from '../inputs.ts';
import { batchAxisOf, type Findings, type Given, type Port, type Ports, type Settings, typeOf } from '../plan.ts';
import type { Graph } from './graph.ts';
import { type Traits, traitsOf } from './operators.ts';
import type { Runner } from './runner.ts';
import { agree, MILD, madeUp, neverZero, partOf, placed, resized, rowOf, same, type Values } from './samples.ts';
import { looseTolerance, trial, withRole } from './trial.ts';

/** For open dimensions. Not 1, which would be broadcast, and so would hide that a dimension must match the rows. */
const GUESSED_SIZES = [32, 64, 224, 256, 512, 16_000];
const MAX_GUESSED_ELEMENTS = 4 << 20;
const MAX_BRANCH_VALUES = 4;

const isOpen = (size: unknown): boolean => typeof size !== 'number';
const withoutRows = (port: Port): Port => ({ ...port, roles: port.roles.map((role) => role || -1) });

function portsOf({ net, inputs }: Runner, { pads, batch }: Settings): Ports {
  const open = new Set(net.inputs.flatMap(({ shape }) => shape.filter((size) => typeof size === 'string')));
  for (const [option, name] of [['batch', batch], ...pads.map((pad) => ['pad', pad.name])]) {
    if (typeof name !== 'string' || open.has(name)) continue;
    const names = [...open].map(show).join(', ') || 'none';
    throw new RangeError(
      `${option} names ${show(name)}, which is not an open dimension of the inputs. They have: ${names}.`,
    );
  }
  const portOf = (info: TensorInfo): Port => ({
    name: info.name,
    typeName: info.type.name,
    elementBytes: info.type.BYTES_PER_ELEMENT,
    onnxType: info.onnxType,
    shape: info.shape,
    isOptional: net.optionalInputs.includes(info),
    roles: info.shape.map((size) => pads.findIndex(({ name }) => name === size) + 1 || -1),
  });
  return { inputs: inputs.map(portOf), outputs: net.outputs.map(portOf) };
}

/** The inputs with their batch axes: by name, and then, for exporters that name every axis anew, by place. */
function batchChoices(inputs: readonly Port[], wanted: string | undefined): { name: string; inputs: Port[] }[] {
  const firstOpen = ({ shape, roles, isOptional }: Port): number =>
    isOptional ? -1 : shape.findIndex((size, axis) => isOpen(size) && roles[axis] < 0);
  const open = inputs.flatMap(({ shape, roles, isOptional }) =>
    shape.filter((size, at) => !isOptional && isOpen(size) && roles[at] < 0),
  );
  if (open.length === 0) return [];
  const name = wanted ?? open.find((size) => /batch/i.test(String(size))) ?? open[0];
  const axisOf = (port: Port, byPlace: boolean): number => {
    const named = name === null || port.isOptional ? -1 : port.shape.indexOf(name);
    return named < 0 && (byPlace || port.shape[firstOpen(port)] === null) ? firstOpen(port) : named;
  };
  const [byName, byPlace] = [false, true].map((it) => inputs.map((port) => withRole(port, axisOf(port, it), 0)));
  const choices = byName.every((port, at) => batchAxisOf(port) === batchAxisOf(byPlace[at]))
    ? [byName]
    : [byName, byPlace];
  return choices.map((it) => ({ name: String(name ?? 'batch'), inputs: it }));
}

class Study {
  readonly #runner: Runner;
  readonly #settings: Settings;
  readonly #example: Given | undefined;
  readonly inputs: readonly Port[];
  readonly traits: Traits | undefined;

  constructor(runner: Runner, graph: Graph | undefined, settings: Settings, inputs: readonly Port[]) {
    this.#runner = runner;
    this.#settings = settings;
    this.inputs = inputs;
    this.#example = settings.example && inputChecker(inputs.map(withoutRows))(settings.example);
    const facts = inputs.map(
      (port) => [port.name, { axis: batchAxisOf(port), isInteger: kindOf(typeOf(port)) !== 'float' }] as const,
    );
    this.traits = graph && traitsOf(graph, new Map(facts));
  }

  readonly #adapt = (values: Values): Values => (this.traits?.dividesByInput === false ? values : neverZero(values));

  /** The first of `#samples()`. */
  async sample(): Promise<Given | undefined> {
    for await (const sample of this.#samples()) return sample;
    return undefined;
  }

  /** Rows that the model accepts, one of each size. `shared` is the value of the inputs that have no rows. */
  async *#samples(shared?: number): AsyncGenerator<Given> {
    const runner = this.#runner;
    if (this.#example && shared === undefined) {
      const row = this.#example.map((it, at) =>
        it && batchAxisOf(this.inputs[at]) >= 0 ? rowOf(this.inputs[at], it, 0) : it,
      );
      const padded = resized(this.inputs, row, [1, ...this.#settings.pads.map(({ sizes }) => sizes[0])]);
      if (await runner.attempt(runner.run(padded))) yield padded;
      return;
    }
    const isGuessed = (port: Port): boolean => port.shape.some((size, axis) => isOpen(size) && port.roles[axis] < 0);
    for (const guess of this.inputs.some(isGuessed) ? GUESSED_SIZES : [0]) {
      const sizes = [1, ...this.#settings.pads.map((pad) => pad.sizes[0])];
      const shapes = this.inputs.map(({ shape, roles }) =>
        shape.map((size, axis) => (typeof size === 'number' ? size : (sizes[roles[axis]] ?? guess))),
      );
      if (guess > GUESSED_SIZES[0] && shapes.some((shape) => lengthOf(shape) > MAX_GUESSED_ELEMENTS)) break;
      for (const values of [MILD, same(1)]) {
        const given = this.inputs.map((port, at) => {
          const isSteered = batchAxisOf(port) < 0 && this.traits?.steering.has(port.name);
          const own = isSteered
            ? same(shared ?? 1)
            : batchAxisOf(port) < 0 && lengthOf(shapes[at]) === 1
              ? same(1)
              : values;
          return port.isOptional ? undefined : madeUp(port, shapes[at], isSteered && shared ? own : this.#adapt(own));
        });
        if (!(await runner.accepts(given))) continue;
        yield given;
        break;
      }
    }
  }

  /** Gives the outputs with their batch axes and a sample, or the reason against. */
  async judge(outputs: readonly Port[]): Promise<{ outputs: Port[]; sample: Given } | string> {
    const { traits, inputs } = this;
    if (!traits) return 'pinring cannot read the operators of an .ort file. Use the ONNX file.';
    if (traits.mixer) return `The operator ${traits.mixer} computes each row from the other rows of its run.`;
    const steered = inputs.find((port) => batchAxisOf(port) >= 0 && traits.steering.has(port.name));
    if (steered) {
      return `Through the operator ${traits.steering.get(steered.name)}, the values of '${steered.name}' may decide a shape for the whole run.`;
    }
    // An input with no rows may choose between branches, and each of those needs a trial.
    const hasBranches = inputs.some(({ name, isOptional }) => !isOptional && traits.steering.has(name));
    const values = hasBranches
      ? [...new Set([0, ...traits.landmarks])].filter((it) => it !== 1).slice(0, MAX_BRANCH_VALUES)
      : [];
    let found: { outputs: Port[]; sample: Given } | undefined;
    let refusal: string | undefined;
    for (const shared of [undefined, ...values, ...(hasBranches && this.#example ? [1] : [])]) {
      for await (const sample of this.#samples(shared)) {
        const verdict = await trial(this.#runner, { inputs, outputs }, sample, this.#adapt);
        if (typeof verdict === 'string') return verdict;
        if (verdict) {
          found ??= { outputs: verdict, sample };
          break;
        }
        // That shows nothing against sharing, and another guess may do.
        refusal ??= `The model refused a trial run of several rows: ${messageOf(this.#runner.refusal)}`;
      }
    }
    return (
      found ??
      refusal ??
      `No made-up inputs suit the model, so it had no trial. Give the option example. ${messageOf(this.#runner.refusal)}`
    );
  }
}

/** Finds the axes of the outputs that follow a padded dimension under another name, and tells if padding does harm. */
async function tryPadding(
  runner: Runner,
  { inputs, outputs }: Ports,
  sample: Given,
  { pads }: Settings,
): Promise<Port[]> {
  let found = [...outputs];
  for (const [at, { name, sizes }] of pads.entries()) {
    const size = sizes.find((it) => it > 1) ?? 2;
    const withSize = (length: number): Given =>
      resized(inputs, sample, [undefined, ...pads.map((_, it) => (it === at ? length : undefined))]);
    const [short, long] = [withSize(size >> 1), withSize(size)];
    const zeroed = short.map((tensor, input) => tensor && placed(inputs[input], [tensor], long[input]?.shape ?? []));
    const [plain, padded] = [await runner.attempt(runner.run(short)), await runner.attempt(runner.run(zeroed))];
    if (!plain || !padded) continue;
    found = found.map((port, output) => {
      const [one, other] = [plain[output].shape, padded[output].shape];
      // A declared name can be wrong, as when an output is half as long as the input of the same name.
      const roleOf = (axis: number): number => (port.roles[axis] === at + 1 ? -1 : (port.roles[axis] ?? -1));
      return {
        ...port,
        roles: other.map((length, axis) => (length === size && one[axis] === size >> 1 ? at + 1 : roleOf(axis))),
      };
    });
    const harmed = found.find((port, output) => {
      const shape = padded[output].shape.map((length, axis) => (port.roles[axis] === at + 1 ? size >> 1 : length));
      return !agree(port, plain[output], partOf(port, padded[output], shape), looseTolerance(runner, port));
    });
    const notice = `padding ${show(name)} with zeros changes the model's output '${harmed?.name}'. pad suits a model with a mask.`;
    if (harmed) sayOnce(notice, notice);
  }
  return found;
}

export async function study(runner: Runner, graph: Graph | undefined, settings: Settings): Promise<Findings> {
  const declared = portsOf(runner, settings);
  const choices = batchChoices(declared.inputs, settings.batch || undefined);
  const studies = choices.map(({ inputs }) => new Study(runner, graph, settings, inputs));
  const first = studies[0] ?? new Study(runner, graph, settings, declared.inputs);
  // The example must be one that the model takes, or its warm-up would be lost in silence.
  if (settings.example) await runner.run(inputChecker(declared.inputs)(settings.example));

  async function findings(
    of: Study,
    ports: Ports,
    sample: Given | undefined,
    dimension: string | null,
    why: string | null,
  ) {
    const { inputs } = ports;
    const { traits } = of;
    return {
      inputs,
      outputs: sample ? await tryPadding(runner, ports, sample, settings) : ports.outputs,
      batching: { dimension, why },
      steering: traits && inputs.flatMap(({ name }, at) => (traits.steering.has(name) ? at : [])),
      sample,
      hasOpenShapes: inputs.some(({ shape, roles }) => shape.some((size, axis) => isOpen(size) && roles[axis] < 0)),
      hasConvolutions: traits?.hasConvolutions ?? true,
    };
  }

  let why = settings.batch === false ? 'The option batch is false.' : undefined;
  for (const [at, each] of settings.batch === false ? [] : studies.entries()) {
    const verdict = await each.judge(declared.outputs);
    if (typeof verdict === 'string') why ??= verdict;
    else
      return findings(each, { inputs: each.inputs, outputs: verdict.outputs }, verdict.sample, choices[at].name, null);
  }
  why ??= 'No input has an open dimension for the batch. Export the model with one.';
  return findings(first, declared, await first.sample(), null, why);
}
