// A consumer whose body does the steps that each chunk's meta lists.
import { setImmediate as turn } from 'node:timers/promises';
import { array, kernel, Stream } from 'pinring';

export const LENGTH = 8;
export const layout = { input: { words: [Uint32Array, LENGTH] }, output: { words: [Uint32Array, LENGTH] } };

const mixSource = (factor) => `__global__ void mix(uint32_t* to, const uint32_t* from, uint32_t salt) {
  to[threadIdx.x] = to[threadIdx.x] * ${factor} + from[threadIdx.x] + salt;
}`;
// It shares state between chunks that no argument shows.
const TICKET = `__device__ uint32_t tickets;
__global__ void ticket(uint32_t* to, bool isFirst) { to[0] = tickets = isFirst ? 0 : tickets + 1; }`;

let shared = [];
export const readShared = () => Promise.all(shared.map(async (it) => [...(await it.read())]));

let calls = 0;
export const bodyCalls = () => calls;

/** Without `repeated`, it loops over the steps of each meta. With it, it repeats one of `bodies`, as `chosen` says. */
export async function consumer(chunks, { repeated } = {}) {
  const mixes = await Promise.all([31, 17].map((factor) => kernel(mixSource(factor), 'mix')));
  const ticket = await kernel(TICKET, 'ticket');
  const other = new Stream();
  const count = array(Int32Array, 1);
  shared = [0, 1].map(() => array(Uint32Array, LENGTH).fill(5));
  ticket({ grid: 1, block: 1 }, array(Uint32Array, 1), true);

  // Returns a promise only if a step awaits.
  function run(chunk, steps) {
    const arrays = [chunk.input.words, chunk.output.words, ...shared];
    for (const [at, step] of steps.entries()) {
      const { kind, to, from, value, variant } = step;
      const length = Math.min(step.length, chunk.input.words.length);
      const [target, origin] = [to, from].map((which) => arrays[which].subarray(0, length));
      const mix = (into, source, salt = value) => mixes[variant]({ grid: 1, block: length }, into, source, salt);
      if (kind === 'mix') mix(target, origin);
      else if (kind === 'fill') target.fill(value);
      else if (kind === 'copy') target.write(origin);
      else if (kind === 'elsewhere') other.run(() => mix(target, origin));
      else if (kind === 'await') return turn().then(() => run(chunk, steps.slice(at + 1)));
      else if (kind === 'fail') chunk.fail('on purpose');
      else if (kind === 'ticket') ticket({ grid: 1, block: 1 }, target, false);
      else if (kind === 'trim') chunk.trim({ words: count.fill(length) });
      else if (kind === 'cut') chunk.trim({ words: length });
      else if (kind === 'index') mix(target, origin, chunk.index >> 7);
      else if (kind === 'meta') mix(target, origin, chunk.meta);
      else if (kind === 'count') mix(target, origin, Math.floor((calls - 1) / 7));
      else {
        const brief = array(Uint32Array, length);
        mix(brief, origin);
        mix(target, brief);
        brief.dispose();
      }
    }
  }

  if (!repeated) {
    for await (const chunk of chunks) await run(chunk, chunk.meta);
    return;
  }
  // Only quick chunks share a burst, and by this clock they are quick on any machine.
  const real = performance.now.bind(performance);
  const start = real();
  performance.now = () => start + (real() - start) / 50;
  await chunks.repeat((chunk) => {
    calls++;
    return run(chunk, repeated.bodies[Atomics.load(repeated.chosen, 0)]);
  });
}
