// Checks a call's inputs against what the model declares.
import { describe, isObject, show } from '../../check.ts';
import { infoOf, sameType, typeOfView, type View } from '../../device/elements.ts';
import { checkShape, lengthOf, misuse, shapeFromLength, showShape, type TensorInfo } from '../../models/tensors.ts';
import { describePort, type Given, type HostTensor, type Port } from './plan.ts';

function checkTensor(info: TensorInfo, value: unknown): HostTensor {
  const isBare = ArrayBuffer.isView(value);
  const data = (isBare ? value : (value as HostTensor | null | undefined)?.data) as View;
  const type = typeOfView(data);
  const { host } = infoOf(info.type);
  if (!type)
    throw misuse(TypeError, 'input', info, `and takes a ${host.name} or { data, shape }, not ${describe(value)}`);
  if (type !== host && !sameType(type, info.type)) throw misuse(TypeError, 'input', info, `not ${type.name}`);
  if (isBare) return { data, shape: shapeFromLength(info, data.length) };
  const shape = checkShape('input', info, (value as HostTensor).shape).slice();
  if (lengthOf(shape) === data.length) return { data, shape };
  const problem = `so with shape ${showShape(shape)} it needs length ${lengthOf(shape)}, not ${data.length}`;
  throw misuse(RangeError, 'input', info, problem);
}

/** Gives the function that checks. Its tensors hold the caller's own arrays. */
export function inputChecker(ports: readonly Port[]): (given: unknown) => Given {
  const infos = ports.map(describePort);
  const known = new Set(ports.map(({ name }) => name));
  const names = [...known].map((name) => `'${name}'`).join(', ') || 'none';
  const axes = ports.flatMap(({ shape, roles }, input) =>
    shape.flatMap((name, axis) => (typeof name === 'string' ? { name, input, axis, hasRole: roles[axis] >= 0 } : [])),
  );
  const twins = axes.flatMap((later) => {
    const first = axes.find(({ name }) => name === later.name) as typeof later;
    return first === later ? [] : { first, later };
  });

  return (given) => {
    if (!isObject(given) || ArrayBuffer.isView(given)) {
      throw new TypeError(`A model's inputs must be an object of arrays by name (${names}), not ${describe(given)}.`);
    }
    for (const key in given)
      if (!known.has(key)) throw new TypeError(`The model has no input ${show(key)}. It has: ${names}.`);
    const tensors = infos.map((info, at) =>
      ports[at].isOptional && given[info.name] === undefined ? undefined : checkTensor(info, given[info.name]),
    );
    for (const { first, later } of twins) {
      const [wanted, size] = [tensors[first.input]?.shape[first.axis], tensors[later.input]?.shape[later.axis]];
      if (size === wanted || size === undefined || wanted === undefined) continue;
      // Some models give unrelated dimensions one name, so a stated shape is otherwise taken at its word.
      if (!later.hasRole && !ArrayBuffer.isView(given[infos[later.input].name])) continue;
      const problem = `and its ${later.name} is ${size}, but in '${infos[first.input].name}' that is ${wanted}`;
      throw misuse(RangeError, 'input', infos[later.input], problem);
    }
    return tensors;
  };
}
