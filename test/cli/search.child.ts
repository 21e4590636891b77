// Takes the steps that its arguments name, and prints what each gave as a line of JSON.
import { readFileSync } from 'node:fs';
import { array, internals, model } from 'pinring';
import { linear } from '../models/models.ts';

const steps = {
  cpu: () => internals.openRuntime(false).then(({ version }) => version),
  gpu: () => internals.openRuntime(true).then(({ version }) => version),
  libraries: () => readFileSync('/proc/self/maps', 'utf8').match(/\/\S*\.so\S*/g),
  import: async () => (await import('onnxruntime-node')).default.listSupportedBackends()[0].name,
  async model() {
    const { y } = await (await model(linear(1, 1, [2]))).run({ x: array(new Float32Array([3])) });
    return (await y.data.read())[0];
  },
};

for (const name of process.argv.slice(2)) {
  const outcome = await Promise.resolve(steps[name]()).catch(({ code, message }) => `${code}: ${message}`);
  console.log(JSON.stringify(outcome));
}
