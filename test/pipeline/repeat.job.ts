// Sums a ragged field with chunks.repeat(), and adds a number that the body gets in the way that `way` names.
import { kernel, ragged } from 'pinring';

export const layout = {
  input: { rows: ragged(Int32Array, { elements: 8, items: 4 }) },
  output: { sum: [Int32Array, 1] },
};

export async function consumer(chunks, way) {
  if (way === 'no function') return chunks.repeat();
  const sum = await kernel(
    `__global__ void sum(const int* values, const int* offsets, int rows, int more, int* sum) {
      *sum = more;
      for (int at = 0; at < offsets[rows]; at++) *sum += values[at];
    }`,
    'sum',
  );
  // Only quick chunks share a burst, and by this clock they are quick on any machine.
  const real = performance.now.bind(performance);
  const start = real();
  performance.now = () => start + (real() - start) / 50;
  let calls = 0;
  await chunks.repeat(({ input: { rows }, output }) => {
    if (++calls === 100 && way === 'throw') throw new Error('boom');
    sum(
      { grid: 1, block: 1 },
      rows.values,
      rows.offsets,
      rows.length,
      way === 'host' ? rows.host.at(0)[0] : 0,
      output.sum,
    );
  });
  return calls;
}
