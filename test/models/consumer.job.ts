import { array, elementwise, model } from 'pinring';
import { LOOKUP, LOOP } from './models.ts';

export const layout = { input: { ids: [Int32Array, 8], steps: [BigInt64Array, 1] }, output: { y: [Float32Array, 8] } };

export async function producer(slots, { isWhole }) {
  for await (const slot of slots) {
    const ids = [slot.task].flat();
    slot.input.ids.set(ids);
    slot.input.steps[0] = BigInt(ids[0]);
    slot.publish(isWhole ? {} : { ids: ids.length }, ids.length);
  }
}

export async function consumer(chunks, { way, started }) {
  const net = await model(way === 'loop' ? LOOP : LOOKUP);
  const copy = await elementwise('y = x', { x: Float32Array, y: Float32Array });
  const between = array(Float32Array, 8).fill(0);
  const one = array(Int32Array.of(1));
  for await (const { input, output, trim, meta } of chunks) {
    if (way === 'loop') {
      net({ steps: input.steps }, output);
      Atomics.add(started, 0, 1);
    } else if (way === 'kernel' || way === 'trimmed') {
      const found = between.subarray(0, input.ids.length);
      net({ ids: input.ids }, { y: found });
      copy({ x: found, y: output.y.subarray(0, found.length) });
      if (way === 'trimmed') trim({ y: meta });
    } else {
      net({ ids: input.ids }, output);
      if (way === 'counted') trim({ y: one });
    }
  }
}
