import { array, model, service } from 'pinring';
import { expect } from 'vitest';

export const lengthOf = (shape) => shape.reduce((a, b) => a * b, 1);

/** Runs `body` with a service, and closes that. */
export async function withService(file, options, body) {
  const served = await service(file, options);
  try {
    return await body(served);
  } finally {
    await served.close();
  }
}

/** A function that gives what model() gives for host inputs. */
export async function referenceFor(file, options = {}) {
  const net = await model(file, { graphs: false, ...options });
  return async (inputs) => {
    const onDevice = (it) => (it.data ? { data: array(it.data), shape: it.shape } : array(it));
    const outputs = await net.run(Object.fromEntries(Object.entries(inputs).map(([name, it]) => [name, onDevice(it)])));
    for (const [name, { data, shape }] of Object.entries(outputs)) outputs[name] = { data: await data.read(), shape };
    return outputs;
  };
}

/** No element may differ by more than `tolerance` times the largest of its output. */
export function expectClose(got, wanted, tolerance = 1e-5, what = '') {
  expect(Object.keys(got), what).toEqual(Object.keys(wanted));
  for (const [name, { data, shape }] of Object.entries(wanted)) {
    expect(got[name].shape, `${what} ${name}`).toEqual([...shape]);
    expect([got[name].data.constructor.name, got[name].data.length]).toEqual([data.constructor.name, data.length]);
    const limit = tolerance * data.reduce((most, value) => Math.max(most, Math.abs(Number(value))), 1e-3);
    const at = data.findIndex((value, i) => !(Math.abs(Number(value) - Number(got[name].data[i])) <= limit));
    expect(at, `${what} ${name}[${at}] is ${got[name].data[at]}, not ${data[at]}`).toBe(-1);
  }
}

export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}
