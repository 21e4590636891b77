// pinring takes this repository's ONNX Runtime, and the application has an older onnxruntime-node.
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { linear } from '../models/models.ts';
import { install, root, run, runtimes, writeFiles } from './support.ts';

const APP = `import { array, model } from 'pinring';
const sides = {
  async ours() {
    const { y } = await (await model('double.onnx')).run({ x: array(new Float32Array([3])) });
    return (await y.data.read())[0];
  },
  async theirs() {
    const { InferenceSession, Tensor, env } = (await import('onnxruntime-node')).default;
    const { y } = await (await InferenceSession.create('double.onnx')).run({ x: new Tensor(new Float32Array([3]), [1, 1]) });
    return env.versions.node + ' ' + y.data[0];
  },
};
for (const step of process.argv.slice(2)) console.log(...(await Promise.all(step.split('+').map((name) => sides[name]()))));`;

let project;

beforeAll(async () => {
  project = await install();
  await run(project, ['npm', 'install', '--ignore-scripts', '--prefer-offline', 'onnxruntime-node@1.21.0']);
  writeFiles(project, { 'both.mjs': APP, 'double.onnx': linear(1, 1, [2]) });
});

describe.each(runtimes)('under %s', (_name, runtime) => {
  test.skipIf(!runtime).each([
    ['ours theirs ours', '6 1.21.0 6 6'],
    ['theirs ours theirs', '1.21.0 6 6 1.21.0 6'],
    ['ours+theirs', '6 1.21.0 6'],
  ])('both run a model, in the order: %s', async (steps, printed) => {
    const env = { PINRING_DEVICE: 'cpu', PINRING_ONNXRUNTIME: join(root, 'node_modules/onnxruntime-node') };
    const { stdout } = await run(project, [runtime, 'both.mjs', ...steps.split(' ')], env);
    expect(stdout.trim().replaceAll('\n', ' ')).toBe(printed);
  });
});
