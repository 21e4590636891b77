// Whatever is asked for, in whatever order, gives a right result or a named error, and never hangs.
import fc from 'fast-check';
import * as pinring from 'pinring';
import { expect, test } from 'vitest';
import * as echo from './echo.job.ts';
import { check, inTime, junk, mostly, nameOf, outcomeOf } from './support.ts';

const { array, pinned, pipeline, Stream } = pinring;
const inWorkers = new URL('./echo.job.ts', import.meta.url);
const TYPES = ['Uint8Array', 'Int16Array', 'Uint32Array', 'Float32Array', 'Float64Array', 'BigInt64Array'];
const small = (max) => fc.integer({ min: 1, max });
const turn = () => new Promise((resolve) => setImmediate(resolve));

const settings = {
  producers: small(2),
  consumers: small(2),
  slots: small(5),
  ordered: fc.boolean(),
  release: fc.constantFrom('auto', 'callback', 'poll'),
  copyStreams: fc.boolean(),
  zeroOutput: fc.boolean(),
  timeLegs: fc.boolean(),
};

function expectEcho({ output }, n) {
  for (const view of Object.values(output)) expect(view.findIndex((value) => Number(value) !== n)).toBe(-1);
}

test('a layout and options give a working pipeline or a named error', async () => {
  const length = fc.oneof(small(300), fc.constantFrom(4096, 70_001));
  const field = mostly(fc.tuple(mostly(fc.constantFrom(...TYPES), 30), mostly(length, 30)), 30);
  const name = fc.constantFrom('a', 'b', 'c', '0', '', 'length', 'toString', 'then', 'é\n');
  const input = mostly(fc.dictionary(name, field, { minKeys: 1, maxKeys: 4, noNullPrototype: true }), 20);
  const loose = Object.entries(settings).map(([key, good]) => [key, mostly(good, 30)]);
  const options = fc.record(Object.fromEntries(loose), { requiredKeys: ['slots'] });
  const stray = fc.dictionary(fc.constantFrom('device', 'signal', 'maxQueued', 'leaseTimeoutMs', 'slot'), junk);
  const seen = new Set();
  await check(80, input, options, fc.oneof({ arbitrary: fc.constant({}), weight: 6 }, stray), async (input, ...all) => {
    const given = Object.assign({ params: { input } }, ...all);
    const pipe = await inTime(pipeline(echo, given).catch((error) => void seen.add(nameOf(error))));
    if (!pipe) return;
    try {
      const tasks = [];
      const use = async () => {
        if (pipe.producers.length === 0) return expectEcho(await echo.fill(await pipe.claim(), 5).publish(), 5);
        for await (const result of pipe.run(12)) {
          expectEcho(result, result.task);
          tasks.push(result.task);
        }
        expect(given.ordered === false ? tasks.sort((a, b) => a - b) : tasks).toEqual([...Array(12).keys()]);
      };
      await inTime(use().then(() => pipe.close()));
      seen.add('ok');
    } finally {
      await inTime(pipe.abort());
    }
  });
  expect([...seen]).toEqual(expect.arrayContaining(['ok', 'TypeError', 'RangeError']));
});

/** Makes calls on a pipeline without waiting for them, and remembers what it has to give back. */
class Caller {
  outcomes = [];
  #held = [];
  #ending = false;
  #results = 0;
  /** Chunks that may have given a result which this caller has not seen, or never will. */
  #unseen = 0;
  #controller = new AbortController();

  constructor(pipe) {
    this.pipe = pipe;
  }

  make(call) {
    const outcome = outcomeOf(() => this[call.kind](call));
    outcome.catch(() => {});
    this.outcomes.push(outcome);
  }

  async submit({ task, lease, signal }) {
    await this.#await(this.pipe.submit(task, this.#options(lease, signal)), task);
  }

  async claim({ n, lease, signal }) {
    this.#hold(await this.pipe.claim(this.#options(lease, signal)), n);
  }

  tryClaim({ n, lease, signal }) {
    const slot = this.pipe.tryClaim(this.#options(lease, signal));
    if (slot) this.#hold(slot, n);
  }

  async run({ n, tasks, lease, signal: tolerant }) {
    let left = n;
    const results = this.pipe.run(tasks ?? n, { lease, onError: tolerant ? nameOf : undefined });
    const most = Array.isArray(tasks) ? tasks.length : tasks == null ? n : 2 ** 32;
    this.#unseen += most;
    for await (const result of results) {
      this.#take(result, result.task);
      if (left-- === 0) return;
    }
    this.#unseen -= most;
  }

  giveBack({ n }) {
    return this.#held.splice(n % this.#held.length, 1)[0]?.();
  }

  cancel() {
    this.#controller.abort(new pinring.PinringError('ABORTED', 'The caller gave up.'));
    this.#controller = new AbortController();
  }

  stats() {
    const { chunks, bytesIn, bytesOut } = this.pipe.stats();
    expect(chunks).toBeGreaterThanOrEqual(this.#results);
    expect(chunks).toBeLessThanOrEqual(this.#results + this.#unseen);
    expect([bytesIn, bytesOut]).toEqual([chunks * 16, chunks * 16]);
  }

  ping = async () => expect(await this.pipe.consumers[0].ping()).toBe('pong');
  close = () => this.pipe.close();
  abort = () => this.pipe.abort();

  async end() {
    this.#ending = true;
    while (this.#held.length > 0) this.make({ kind: 'giveBack', n: 0 });
    for (let i = 0; i < this.outcomes.length; i++) await this.outcomes[i];
    await outcomeOf(this.close);
    this.stats();
  }

  #options(lease, signal) {
    return { lease, signal: signal ? this.#controller.signal : undefined };
  }

  async #await(promise, task) {
    this.#unseen++;
    const result = await promise.catch((error) => {
      if (['SKIPPED', 'CHUNK_FAILED', 'QUEUE_FULL'].includes(error.code)) this.#unseen--;
      throw error;
    });
    this.#unseen--;
    this.#take(result, task);
  }

  #take(result, task) {
    this.#results++;
    if (Number.isInteger(task) && task >= 0 && task < 100) expectEcho(result, task);
    if (result.release) this.#keep(result.release);
  }

  #hold(slot, n) {
    echo.fill(slot, n);
    const publish = async () => this.#await(slot.publish(), n);
    this.#keep([publish, publish, () => slot.skip(), () => slot.fail('no'), () => slot[Symbol.dispose]()][n % 5]);
  }

  #keep(giveBack) {
    this.#held.push(giveBack);
    if (this.#ending) this.make({ kind: 'giveBack', n: 0 });
  }
}

const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([value, weight]) => ({ arbitrary: fc.constant(value), weight })));
const task = fc.oneof(
  { arbitrary: fc.nat(99), weight: 12 },
  { arbitrary: weighted({ skip: 4, fail: 4, throw: 2, crash: 1 }), weight: 3 },
  junk,
);
const call = fc.record({
  kind: weighted({
    submit: 20,
    claim: 10,
    tryClaim: 6,
    run: 8,
    giveBack: 16,
    cancel: 4,
    stats: 2,
    ping: 2,
    close: 1,
    abort: 1,
  }),
  n: fc.nat(12),
  task,
  tasks: mostly(fc.option(fc.array(task, { maxLength: 8 }))),
  lease: mostly(fc.boolean(), 20),
  signal: fc.boolean(),
  after: weighted({ nothing: 3, turn: 2, outcome: 2 }),
});

test.each([
  ['on this thread', echo, 60],
  ['in workers', inWorkers, 4],
])('any calls on a pipeline %s all end, with right results or named errors', (_, job, runs) => {
  const options = fc.record({ ...settings, maxQueued: fc.constantFrom(0, 2, 100) });
  return check(runs, options, fc.array(call, { maxLength: 30, size: 'max' }), async (options, calls) => {
    const pipe = await inTime(pipeline(job, { ...options, leaseTimeoutMs: 50 }));
    try {
      const caller = new Caller(pipe);
      for (const one of calls) {
        caller.make(one);
        if (one.after === 'turn') await turn();
        // The call may rightly wait for a later one.
        if (one.after === 'outcome')
          await Promise.race([caller.outcomes.at(-1), new Promise((go) => setTimeout(go, 3))]);
      }
      await inTime(caller.end());
    } finally {
      await inTime(pipe.abort());
    }
  });
});

test('any arguments to the functions of arrays and streams give a result or a named error', async () => {
  const add = await pinring.kernel('__global__ void add(float* x, int n) { if (n == 77) x[0] += 1; }', 'add');
  const stream = new Stream();
  const [floats, words, gone] = [array(Float32Array, 4), array(Uint32Array, 1), array(Float32Array, 4)];
  gone.dispose();
  const event = stream.record();
  const things = [floats, words, gone, stream, event, new Float32Array(4), pinned(Uint32Array, 1), floats.share()];
  const plain = fc.oneof(
    junk,
    fc.constantFrom(1, 2, 4, Float32Array, 'high', 'cpu:1', 'cuda:99'),
    fc.constantFrom(...things),
  );
  const key = fc.constantFrom(
    ...'device priority blocking track threads grid block m n k out seed write value'.split(' '),
  );
  const value = fc.oneof({ arbitrary: plain, weight: 3 }, fc.dictionary(key, plain, { maxKeys: 3 }));
  const bound = (owner, names) => names.map((name) => [name, (...args) => owner[name](...args)]);
  const functions = Object.fromEntries([
    ...bound(pinring, ['array', 'pinned', 'pin', 'task', 'withPriority', 'synchronize', 'matmul', 'random']),
    ...bound(floats, ['read', 'write', 'fill', 'subarray']),
    ...bound(stream, ['run', 'wait', 'writeValue', 'batch']),
    ...bound(event, ['elapsedMs']),
    ['add', add],
    ['Stream', (options) => new Stream(options).dispose()],
    ['batch of', (...operations) => stream.batch(operations)],
  ]);
  await check(
    3000,
    fc.constantFrom(...Object.keys(functions)),
    fc.array(value, { maxLength: 3 }),
    async (name, args) => {
      // A constructor that is run as a callback throws for itself.
      fc.pre(!(['task', 'withPriority', 'run'].includes(name) && args.includes(Float32Array)));
      await inTime(outcomeOf(() => functions[name](...args)));
    },
  );
  expect(await outcomeOf(() => pinring.synchronize(stream.device))).toBe('ok');
});
