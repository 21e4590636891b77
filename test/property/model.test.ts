// Random programs, issued without awaiting anything, give the values that they would give run one step at a time.
import fc from 'fast-check';
import { array, devices, kernel, pinned, Stream, synchronize, task, withPriority } from 'pinring';
import { expect, test } from 'vitest';
import { checkBody, checkRepeat, STYLES, UNREPEATABLE } from './bodies.ts';
import { check, inTime, outcomeOf } from './support.ts';

const LENGTH = 8;
const ARRAYS = 4;
const MAX_STEPS = 60;
const PRIORITIES = ['low', 'normal', 'high'];

const first = Stream.current.device;
const pair = [first, devices().find(({ id }) => id !== first).id];
const source = `__global__ void mix(uint32_t* to, const uint32_t* from, uint32_t salt) {
  to[threadIdx.x] = to[threadIdx.x] * 31 + from[threadIdx.x] + salt;
}`;
const hosts = [pinned(Uint32Array, LENGTH), pinned(Uint32Array, LENGTH)];
const gate = pinned(Uint32Array, 1);

/** A device's kernel, and each way to choose a stream there. Kernels and streams cannot be made beside a parked one. */
async function prepare(device) {
  const spare = PRIORITIES.flatMap((priority) => Array.from({ length: 24 }, () => new Stream({ device, priority })));
  await synchronize(device);
  for (const stream of spare) stream.dispose();
  const mix = await task(() => kernel(source, 'mix'), { device });
  const own = [
    new Stream({ device }),
    new Stream({ device, priority: 'high' }),
    new Stream({ device, blocking: true }),
  ];
  const streams = [...own, ...own[0].run(() => [Stream.legacy, Stream.perThread])];
  const scopes = [
    ...streams.map((stream) => (fn) => stream.run(fn)),
    ...PRIORITIES.map((priority) => (fn) => task(fn, { device, priority })),
    ...PRIORITIES.map((priority) => (fn) => own[0].run(() => withPriority(priority, fn))),
    (fn) => {
      using brief = new Stream({ device });
      return brief.run(fn);
    },
  ];
  return { mix, scopes };
}
const sides = [await prepare(pair[0]), await prepare(pair[1])];

const place = fc.record({ which: fc.nat(ARRAYS + hosts.length - 1), at: fc.nat(LENGTH - 1) });
const step = fc.record({
  kind: fc.constantFrom('fill', 'copy', 'copy', 'launch', 'launch', 'upload', 'read', 'renew', 'park', 'park', 'open'),
  side: fc.nat(1),
  scope: fc.nat(sides[0].scopes.length - 1),
  to: place,
  from: place,
  length: fc.integer({ min: 1, max: LENGTH }),
  value: fc.nat(999),
});

/** Arrays and pinned views, each beside the plain array that models it. */
class Machine {
  cells = [];
  #checks = [];

  constructor() {
    for (let i = 0; i < ARRAYS; i++) this.#renew(i, i % 2, 0, i);
    for (const real of hosts) this.cells.push({ real: real.fill(7), model: real.slice() });
  }

  issue({ kind, side, scope, to, from, length, value }) {
    const count = Math.min(length, LENGTH - to.at, LENGTH - from.at);
    const [target, origin] = [to, from].map(({ which, at }) => {
      const { real, model, side } = this.cells[which];
      return { real: real.subarray(at, at + count), model: model.subarray(at, at + count), side };
    });
    const onHost = (part) => part.side === undefined;
    const overlaps = to.which === from.which && to.at !== from.at && Math.abs(to.at - from.at) < count;
    const home = target.side ?? origin.side ?? side;
    const queue = (fn, expected) => this.#queue(home, scope, fn, expected);

    if (kind === 'park') queue(() => Stream.current.waitValue(gate, gate[0] + 1));
    else if (kind === 'open') Atomics.add(gate, 0, 1);
    else if (kind === 'renew') this.#renew(to.which % ARRAYS, side, scope, value);
    else if (kind === 'launch') {
      if (overlaps) return;
      const reachable = onHost(origin) || origin.side === home;
      const launch = () => sides[home].mix({ grid: 1, block: count }, target.real, origin.real, value);
      queue(launch, reachable ? 'ok' : 'TypeError');
      if (reachable) target.model.set(target.model.map((old, i) => old * 31 + origin.model[i] + value));
    } else if (onHost(target)) {
      if (onHost(origin)) return;
      queue(() => origin.real.read(target.real));
      target.model.set(origin.model);
    } else if (kind === 'copy') {
      queue(() => target.real.write(origin.real), overlaps ? 'RangeError' : 'ok');
      if (!overlaps) target.model.set(origin.model);
    } else if (kind === 'read') {
      const expected = [...target.model];
      queue(() => target.real.read().then((seen) => expect([...seen]).toEqual(expected)));
    } else {
      target.model.fill(value);
      queue(() => (kind === 'fill' ? target.real.fill(value) : target.real.write(target.model.slice())));
    }
  }

  async finish() {
    const arrays = this.cells.slice(0, ARRAYS).map(({ real }) => real.read());
    for (const { real } of this.cells.slice(0, ARRAYS)) real.dispose();
    Atomics.add(gate, 0, 1);
    // All of it ends before any of it is judged, so that a failure leaves no work behind for the next program.
    await Promise.allSettled([...this.#checks, ...arrays, ...pair.map(synchronize)]);
    await Promise.all(this.#checks);
    const seen = [...(await Promise.all(arrays)), ...hosts];
    expect(seen.map((values) => [...values])).toEqual(this.cells.map(({ model }) => [...model]));
  }

  // A task keeps its stream until it has settled, so it is not made to wait for the work.
  #queue(side, scope, fn, expected = 'ok') {
    let outcome;
    sides[side].scopes[scope](() => {
      outcome = outcomeOf(fn);
    });
    this.#checks.push(outcome.then((name) => expect(name).toBe(expected)));
    this.#checks.at(-1).catch(() => {});
  }

  #renew(which, side, scope, value) {
    this.cells[which]?.real.dispose();
    const model = new Uint32Array(LENGTH).fill(value % 2 ? value : 0);
    this.#queue(side, scope, () => {
      this.cells[which] = { real: value % 2 ? array(model) : array(Uint32Array, LENGTH), model, side };
    });
  }
}

test('programs of tasks, streams and arrays on two devices agree with a sequential model', () =>
  check(150, fc.array(step, { maxLength: MAX_STEPS, size: 'max' }), async (steps) => {
    const machine = new Machine();
    for (const one of steps) machine.issue(one);
    await inTime(machine.finish());
  }));

test.each(STYLES)("a consumer's %s body agrees with the model, with graphs and without", (style) =>
  check(
    3,
    fc.noShrink(fc.nat()),
    fc.constantFrom('auto', 'callback', 'poll'),
    fc.boolean(),
    async (seed, release, copyStreams) => {
      const { replayed } = await inTime(checkBody(seed, style, { release, copyStreams }));
      if (style !== 'wild') expect(replayed).toBeGreaterThan(0);
      expect((await inTime(checkBody(seed, style, { graphs: false }))).replayed).toBe(0);
    },
  ),
);

test.each(['apart', 'shared', 'hidden'])(
  'repeat() of a %s body agrees with the model, and spares most calls',
  (style) =>
    check(2, fc.noShrink(fc.nat()), fc.boolean(), async (seed, graphs) => {
      const { calls, sent } = await inTime(checkRepeat(seed, style, { graphs }));
      expect(calls).toBeLessThan(0.8 * sent);
    }),
);

test.each(UNREPEATABLE)('repeat() of a body with the step %s agrees with the model, and calls it every time', (kind) =>
  check(1, fc.noShrink(fc.nat()), async (seed) => {
    const { calls, sent } = await inTime(checkRepeat(seed, 'shared', {}, kind));
    expect(calls).toBe(sent);
  }),
);
