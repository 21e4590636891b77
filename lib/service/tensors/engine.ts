// Runs a service's tasks on a pipeline for each device. This thread fills the slots itself, which spares a lone call the
// hop through a producer.
//
// A slot suits a run whose outputs' shapes are known beforehand, and which fits. Any other run goes to the consumer as a
// message, which is slower, and tells those shapes for the next time.
import job from 'inline:./model.job.ts';
import { bytesOf } from '../../device/elements.ts';
import { messageOf, PinringError } from '../../errors.ts';
import { showShape } from '../../models/tensors.ts';
import type { Pipeline } from '../../pipeline/pipeline-types.ts';
import { isFatal } from '../core/fatal.ts';
import type { Engine, EngineContext } from '../core/types.ts';
import type { Box } from './boxes.ts';
import type * as ModelJob from './model.job.ts';
import {
  batchAxisOf,
  bytesIn,
  fill,
  offsetsOf,
  type Plan,
  type Port,
  type Result,
  ROWS,
  type Settings,
  type Shape,
  shapesKey,
  type Task,
  type Template,
} from './plan.ts';
import { joinInputs, resultOf } from './transfer.ts';

/** For each device: one task that runs, one that is being copied, and one more for a call that cannot wait. */
const LANES = 3;
const MAX_KNOWN_SHAPES = 8192;
const WARM_UP_TASKS = 3;

interface Copy {
  readonly pipe: Pipeline<typeof ModelJob>;
  tasks: number;
}

const boxesOf = <S extends Shape | null>(bytes: Uint8Array, offsets: number[], shapes: readonly S[]) =>
  shapes.map((shape, at) => shape && { bytes, offset: offsets[at], shape });

// net() refuses an output's true shape if the model declares another.
const isAsDeclared = ({ shape: declared }: Port, shape: Shape): boolean =>
  declared.length === 0 ||
  (declared.length === shape.length && declared.every((size, at) => typeof size !== 'number' || size === shape[at]));

class TensorEngine implements Engine<Plan, Task, Result> {
  readonly info: Plan;
  readonly lanes: number;
  readonly closed: Promise<unknown>;
  readonly #copies: Copy[];
  #outputShapes: Map<string, readonly Shape[]>;

  constructor(plan: Plan, pipes: Copy['pipe'][]) {
    this.info = plan;
    this.lanes = LANES * pipes.length;
    this.closed = Promise.all(pipes.map(({ closed }) => closed));
    this.closed.catch(() => {}); // while it opens, the warm-up reports a failure
    this.#copies = pipes.map((pipe) => ({ pipe, tasks: 0 }));
    this.#outputShapes = new Map(plan.warmShapes);
  }

  async run(task: Task): Promise<Result> {
    const copy = this.#copies.reduce((idlest, it) => (it.tasks < idlest.tasks ? it : idlest));
    copy.tasks++;
    try {
      return await this.#runOn(copy.pipe, task);
    } catch (error) {
      if (isFatal(error) || task.sizes.length > 1) throw error;
      const [[rows]] = task.sizes;
      if (rows !== task.padded[0]) return await this.run({ ...task, padded: task.padded.with(0, rows) });
      throw this.#explain(task, error);
    } finally {
      copy.tasks--;
    }
  }

  close(): Promise<unknown> {
    return Promise.allSettled(this.#copies.map(({ pipe }) => pipe.close()));
  }

  /** Takes the sample through the slots, whose first use is slow too. */
  async warmUp(): Promise<void> {
    const { sample } = this.info;
    if (!sample) return;
    const data = Buffer.concat(sample.flatMap((tensor) => (tensor ? bytesOf(tensor.data) : [])));
    const task = { templates: sample.map((tensor) => tensor?.shape ?? null), padded: [1], sizes: [[1]], data: [data] };
    for (const { pipe } of this.#copies) for (let i = 0; i < WARM_UP_TASKS; i++) await this.#runOn(pipe, task);
  }

  async #runOn(pipe: Copy['pipe'], task: Task): Promise<Result> {
    const { inputs, outputs, slotBytes } = this.info;
    const shapes = task.templates.map((template) => template && fill(template, task.padded));
    const offsets = offsetsOf(inputs, shapes);
    const inputBytes = offsets[inputs.length];
    const key = shapesKey(this.info, shapes, (input) => this.#valuesOf(task, input));
    const known = key === undefined ? undefined : this.#outputShapes.get(key);
    const outputOffsets = offsetsOf(outputs, known ?? []);

    if (known && inputBytes <= slotBytes.input && outputOffsets[outputs.length] <= slotBytes.output) {
      const templates = this.#outputTemplates(task, known);
      using slot = pipe.tryClaim({ lease: true }) ?? (await pipe.claim({ lease: true }));
      const joining = joinInputs(inputs, task, boxesOf(slot.input.bytes, offsets, shapes));
      if (joining) await joining;
      using result = await slot.publish({ bytes: inputBytes }, [shapes, known.map((shape) => [...shape])]);
      return await resultOf(outputs, task, templates, boxesOf(result.output.bytes, outputOffsets, known));
    }

    const bytes = new Uint8Array(inputBytes);
    await joinInputs(inputs, task, boxesOf(bytes, offsets, shapes));
    const made = await pipe.consumers[0].runAnyShape(bytes, shapes);
    const madeShapes = made.map(({ shape }) => shape);
    const templates = this.#outputTemplates(task, madeShapes);
    if (key !== undefined && outputs.every((port, at) => isAsDeclared(port, madeShapes[at]))) {
      if (this.#outputShapes.size >= MAX_KNOWN_SHAPES) this.#outputShapes = new Map(this.info.warmShapes);
      this.#outputShapes.set(key, madeShapes);
    }
    const boxes = made.map((tensor): Box => ({ bytes: bytesOf(tensor.data), offset: 0, shape: tensor.shape }));
    return resultOf(outputs, task, templates, boxes);
  }

  /** The first call's. Where it matters, those of the others are the same. */
  #valuesOf({ templates, sizes, data }: Task, input: number): Uint8Array {
    const lengths = this.info.inputs.map((port, at) => bytesIn(port, templates[at] && fill(templates[at], sizes[0])));
    const start = lengths.slice(0, input).reduce((sum, length) => sum + length, 0);
    return data[0].subarray(start, start + lengths[input]);
  }

  #outputTemplates({ templates, padded }: Task, shapes: readonly Shape[]): Template[] {
    const isJoined = templates.some((template) => template?.includes(ROWS));
    return this.info.outputs.map((port, at) => {
      const shape = shapes[at];
      if (isJoined && shape[batchAxisOf(port)] !== padded[0]) {
        const problem = `The output '${port.name}' has shape ${showShape(shape)} for ${padded[0]} rows`;
        throw new PinringError(
          'MODEL_FAILED',
          `${problem}, so it cannot be divided. Open the service with batch: false.`,
        );
      }
      return shape.map((size, axis) => {
        const role = port.roles[axis];
        return role >= (isJoined ? 0 : 1) && size === padded[role] ? -1 - role : size;
      });
    });
  }

  #explain({ templates, sizes }: Task, cause: unknown): PinringError {
    const shapes = this.info.inputs.flatMap(({ name }, at) =>
      templates[at] ? `'${name}' ${showShape(fill(templates[at], sizes[0]))}` : [],
    );
    const code = cause instanceof PinringError ? cause.code : 'MODEL_FAILED';
    return new PinringError(code, `The run of ${shapes.join(', ')} failed: ${messageOf(cause)}`, { cause });
  }
}

export async function open(settings: Settings, context: EngineContext<Plan>): Promise<Engine<Plan, Task, Result>> {
  const pipes: Copy['pipe'][] = [];
  async function openOn(device: (typeof context.devices)[number], earlier: Plan | undefined): Promise<void> {
    const options = {
      device,
      slots: LANES,
      ordered: false,
      zeroOutput: false,
      timeLegs: false,
      leaseTimeoutMs: Infinity,
    };
    pipes.push(await context.pipeline<typeof ModelJob>(job, { ...options, params: { settings, earlier } }));
  }
  try {
    const [first, ...others] = context.devices;
    await openOn(first, context.earlier);
    const plan = await pipes[0].consumers[0].getPlan();
    const opened = await Promise.allSettled(others.map((device) => openOn(device, plan)));
    for (const each of opened) if (each.status === 'rejected') throw each.reason;
    const engine = new TensorEngine(plan, pipes);
    await engine.warmUp();
    return engine;
  } catch (error) {
    await Promise.allSettled(pipes.map((pipe) => pipe.close()));
    throw error;
  }
}
