// pinring.Linear, which text models use in float16. It exists only on a GPU.
import { array, cast, float16, model } from 'pinring';
import { describe, expect, test } from 'vitest';
import { OnnxWriter } from '../../lib/models/onnx-writer.ts';
import { onGpu } from '../support/index.ts';
import { canRunModels } from './support.ts';

const [FROM, TO] = [24, 40];
// Eighths are exact in float16.
const eighths = (length, seed) => Float32Array.from({ length }, (_, i) => Math.round(6 * Math.sin(i * i + seed)) / 8);
const [WEIGHT, BIAS] = [eighths(TO * FROM, 1), eighths(TO, 2)];
const tanhGelu = (x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));

function load(gelu) {
  const graph = new OnnxWriter();
  const halves = (values, ...shape) =>
    graph.cast(graph.weight({ type: 'float32', shape, data: new Uint8Array(values.buffer) }), 'float16');
  const inputs = [graph.input('x', 'float16', ['rows', 'from']), halves(WEIGHT, TO, FROM), halves(BIAS, TO)];
  const y = graph.cast(graph.node('pinring.Linear', inputs, { gelu }), 'float32');
  return model(graph.finish(y, 'y', 'float32', ['rows', TO]));
}
const tensor = (values, ...shape) => ({ data: cast(array(values), float16), shape });

describe.skipIf(!canRunModels || !onGpu)('pinring.Linear', () => {
  test.each([0, 1])('agrees with plain sums, also when it is replayed, with gelu %d', async (gelu) => {
    using net = await load(gelu);
    for (const [seed, rows] of [1, 37, 37, 37, 1, 1, 37].entries()) {
      const x = eighths(rows * FROM, seed);
      const y = await (await net.run({ x: tensor(x, rows, FROM) })).y.data.read();
      expect(y).toHaveLength(rows * TO);
      const errors = y.map((value, at) => {
        const [row, column] = [Math.floor(at / TO), at % TO];
        let sum = BIAS[column];
        for (let i = 0; i < FROM; i++) sum += x[row * FROM + i] * WEIGHT[column * FROM + i];
        return Math.abs(value - (gelu ? tanhGelu(sum) : sum));
      });
      expect(Math.max(...errors)).toBeLessThan(0.005);
    }
    expect(net.stats().replayed).toBeGreaterThan(0);
  });

  test('refuses rows of another width than its weights', async () => {
    using net = await load(0);
    await expect(net.run({ x: tensor(eighths(16, 0), 2, 8) })).rejects.toThrow('must have the shapes');
  });
});
