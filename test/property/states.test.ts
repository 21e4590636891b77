// Every public method in every state. Each table gives a state's usual outcome, and the methods that differ.
import { array, pin, pinned, pipeline, Stream, synchronize, task } from 'pinring';
import { afterEach, describe, expect, test } from 'vitest';
import * as echo from './echo.job.ts';
import { inTime, outcomeOf } from './support.ts';

const word = pinned(Uint32Array, 1);
const gate = pinned(Uint32Array, 1);
const cleanups = [];
async function cleanUp() {
  for (const cleanup of cleanups.splice(0)) await cleanup();
}
afterEach(cleanUp);

const dispose = (it) => it[Symbol.dispose]();
const all = (outcome, ...names) => Object.fromEntries(names.map((name) => [name, outcome]));

/** Makes a state from another, by doing something to its object. */
const after = (make, change) => async () => {
  const it = await make();
  await change(it);
  return it;
};

// The stream goes on once the method has been called.
let unpark = () => {};
function park(stream) {
  stream.waitValue(gate, gate[0] + 1);
  unpark = () => Atomics.add(gate, 0, 1);
  cleanups.push(() => synchronize(stream.device));
  return stream;
}

function table(name, methods, states) {
  describe(name, () => {
    test.each(Object.keys(states))('%s', async (state) => {
      const [make, usual, others] = states[state];
      const seen = {};
      for (const [method, call] of Object.entries(methods)) {
        const it = await make();
        const outcome = outcomeOf(() => call(it));
        unpark();
        seen[method] = await inTime(outcome);
        await cleanUp();
        // No method may be missing from the table.
        const members = Object.getOwnPropertyNames(Object.getPrototypeOf(it));
        const own = Object.getPrototypeOf(it) === Object.prototype ? Object.keys(it) : members;
        expect(own.filter((key) => !(key in methods))).toEqual([]);
      }
      expect(seen).toEqual({ ...all(usual, ...Object.keys(methods)), ...others });
    });
  });
}

// The job runs on this thread, so that its slots and chunks can be reached.
async function open(job = {}) {
  const pipe = await pipeline({ ...echo, ...job }, { slots: 4 });
  cleanups.push(() => pipe.abort());
  return pipe;
}

const WORK = ['run', 'submit', 'claim', 'tryClaim', 'map', 'batcher'];
const ENDED = all('CLOSED', ...WORK, 'producers', 'consumers');
/** A run that is dropped ends. */
const kept = [];
const crash = (pipe) => outcomeOf(() => pipe.submit('crash'));
table(
  'Pipeline',
  {
    run: (pipe) => pipe.run(1).next(),
    submit: (pipe) => pipe.submit(1),
    claim: async (pipe) => (await pipe.claim()).skip(),
    tryClaim: (pipe) => pipe.tryClaim().skip(),
    map: (pipe) => pipe.map(1).next(),
    batcher: (pipe) => pipe.batcher({ maxItems: 1 })(1),
    stats: (pipe) => pipe.stats(),
    producers: (pipe) => pipe.producers[0].ping(),
    consumers: (pipe) => pipe.consumers[0].ping(),
    close: (pipe) => pipe.close(),
    abort: (pipe) => pipe.abort(),
    asyncDispose: (pipe) => pipe[Symbol.asyncDispose](),
  },
  {
    idle: [open, 'ok'],
    'during a run': [after(open, (pipe) => pipe.run(1).next()), 'ok'],
    'during a run without tasks': [after(open, (pipe) => kept.push(pipe.run())), 'ok', all('BUSY', ...WORK)],
    'during a map': [after(open, (pipe) => pipe.map(9, { ahead: 1 }).next()), 'ok'],
    'after a run was left': [after(open, (pipe) => pipe.run(2).return()), 'ok'],
    'with a lease out': [after(open, (pipe) => pipe.submit(1, { lease: true })), 'ok'],
    closed: [after(open, (pipe) => pipe.close()), 'ok', ENDED],
    aborted: [after(open, (pipe) => pipe.abort()), 'ok', ENDED],
    failed: [after(open, crash), 'ok', ENDED],
  },
);

const slotMethods = {
  publish: (slot) => slot.publish(),
  skip: (slot) => slot.skip(),
  fail: (slot) => slot.fail('no'),
  dispose,
};
const endedSlots = (make) =>
  Object.fromEntries(
    Object.entries(slotMethods).map(([name, end]) => [
      `after ${name}`,
      [after(make, end), 'TypeError', { dispose: 'ok' }],
    ]),
  );
const claimed = (change) => async () => {
  const [pipe, controller] = [await open(), new AbortController()];
  const slot = await pipe.claim({ signal: controller.signal });
  await change?.(pipe, controller);
  return slot;
};
table("The application's Slot", slotMethods, {
  open: [claimed(), 'ok'],
  ...endedSlots(claimed()),
  'given up': [claimed((_, it) => it.abort(new RangeError('Too late.'))), 'RangeError', { dispose: 'ok' }],
  'of an aborted pipeline': [claimed((pipe) => pipe.abort()), 'ABORTED', { dispose: 'ok' }],
});

/** The first slot or chunk of a job, which then holds it until `leave()`. */
async function firstOf(role) {
  const [got, left, over] = [0, 1, 2].map(() => Promise.withResolvers());
  const pipe = await open({
    async [role](items) {
      for await (const item of items) {
        got.resolve(item);
        await left.promise;
      }
    },
  });
  cleanups.unshift(left.resolve);
  pipe.submit(1).then(over.resolve, over.resolve);
  const leave = () => {
    left.resolve();
    return over.promise;
  };
  return { item: await got.promise, pipe, leave };
}
const held = (role, change) => async () => {
  const first = await firstOf(role);
  await change?.(first);
  return first.item;
};
table("A producer's Slot", slotMethods, { open: [held('producer'), 'ok'], ...endedSlots(held('producer')) });

table(
  'Chunk',
  {
    trim: (chunk) => chunk.trim({ x: 1 }),
    fail: (chunk) => chunk.fail('no'),
    input: (chunk) => chunk.input.x.read(),
    output: (chunk) => chunk.output.x.fill(1),
  },
  {
    'in its iteration': [held('consumer'), 'ok'],
    trimmed: [held('consumer', ({ item }) => item.trim({ x: 2 })), 'ok'],
    failed: [held('consumer', ({ item }) => item.fail('no')), 'ok'],
    'after its iteration': [held('consumer', ({ leave }) => leave()), 'DISPOSED'],
    'of an aborted pipeline': [held('consumer', ({ pipe }) => pipe.abort()), 'DISPOSED'],
  },
);

const leased = (change) => async () => {
  const pipe = await open();
  const lease = await pipe.submit(7, { lease: true });
  await change?.(pipe, lease);
  return lease;
};
table(
  'Lease',
  {
    release: (lease) => lease.release(),
    dispose,
    contents: ({ input, output }) => expect([input.x[3], output.x[3]]).toEqual([7, 7]),
  },
  {
    held: [leased(), 'ok'],
    released: [leased((_, lease) => lease.release()), 'ok'],
    'of a closed pipeline': [leased((pipe) => pipe.close()), 'ok'],
    'of an aborted pipeline': [leased((pipe) => pipe.abort()), 'ok'],
    'of a failed pipeline': [leased(crash), 'ok'],
  },
);

const four = () => array(Int32Array, 4);
const STILL = all('ok', 'device', 'byteLength', 'dispose', 'using');
const viewOf = (change) => () => {
  const whole = four();
  const view = whole.subarray(1);
  change?.(whole, view);
  return view;
};
const chunkArray = (change) => async () => (await held('consumer', change)()).input.x;
table(
  'DeviceArray',
  {
    read: (it) => it.read(),
    write: (it) => it.write(new Int32Array(it.length)),
    source: (it) => array(Int32Array, it.length).write(it),
    fill: (it) => it.fill(1),
    subarray: (it) => it.subarray(0),
    view: (it) => it.view(Uint8Array),
    share: (it) => array(it.share()).dispose(),
    pointer: (it) => it.pointer(),
    device: (it) => it.device,
    byteLength: (it) => it.byteLength,
    dispose: (it) => it.dispose(),
    using: dispose,
  },
  {
    live: [four, 'ok'],
    empty: [() => array(Int32Array, 0), 'ok'],
    'with work queued': [() => park(new Stream()).run(() => four().fill(2)), 'ok'],
    'of an ended task': [() => task(four), 'ok'],
    'opened from a handle': [() => array(four().share()), 'ok'],
    disposed: [after(four, dispose), 'DISPOSED', STILL],
    'a view': [viewOf(), 'ok'],
    'a disposed view': [viewOf((_, view) => view.dispose()), 'DISPOSED', STILL],
    'a view of a disposed array': [viewOf(dispose), 'DISPOSED', STILL],
    "a chunk's": [chunkArray(), 'ok', { share: 'TypeError' }],
    "a past chunk's": [chunkArray(({ leave }) => leave()), 'DISPOSED', STILL],
  },
);

function own() {
  const stream = new Stream();
  cleanups.push(() => stream.dispose());
  return stream;
}
const BORROWED = all('TypeError', 'dispose', 'using');
table(
  'Stream',
  {
    run: (it) => it.run(() => four().read()),
    record: (it) => it.record(),
    wait: (it) => it.wait(Stream.current.record()),
    synchronize: (it) => it.synchronize(),
    waitValue: (it) => it.waitValue(word, 0),
    writeValue: (it) => it.writeValue(word, 1),
    batch: (it) => it.batch([{ write: word, value: 2 }]),
    dispose: (it) => it.dispose(),
    using: dispose,
  },
  {
    idle: [own, 'ok'],
    parked: [() => park(own()), 'ok'],
    disposed: [after(own, dispose), 'DISPOSED', all('ok', 'dispose', 'using')],
    current: [() => Stream.current, 'ok', BORROWED],
    legacy: [() => Stream.legacy, 'ok', BORROWED],
    perThread: [() => Stream.perThread, 'ok', BORROWED],
    'of an ended task': [() => task(() => Stream.current), 'DISPOSED', BORROWED],
  },
);

const finished = (make) => after(make, (event) => event.synchronize());
function ofDisposedStream() {
  using stream = new Stream();
  return stream.record();
}
table(
  'StreamEvent',
  {
    done: (it) => it.done,
    synchronize: (it) => it.synchronize(),
    elapsedMs: (it) => it.elapsedMs(it),
    awaited: (it) => own().wait(it),
  },
  {
    pending: [() => park(own()).record(), 'ok', { elapsedMs: 'BUSY' }],
    done: [finished(() => own().record()), 'ok'],
    'of a disposed stream': [finished(ofDisposedStream), 'ok'],
    'of an ended task': [finished(() => task(() => Stream.current.record())), 'ok'],
  },
);

const pinOf = (use, bytes = 16) => {
  const view = new Int32Array(new SharedArrayBuffer(bytes));
  const locked = pin(view);
  use?.(view);
  return locked;
};
const inUse = (view) => {
  const read = park(own()).run(() => four().fill(3).read(view));
  cleanups.push(async () => expect((await read)[3]).toBe(3));
};
table(
  'Pin',
  { dispose: (it) => it.dispose(), using: dispose },
  {
    locked: [pinOf, 'ok'],
    empty: [() => pinOf(undefined, 0), 'ok'],
    'in use': [() => pinOf(inUse), 'ok'],
    'one of two': [() => pinOf((view) => cleanups.push(pin(view).dispose)), 'ok'],
    disposed: [after(pinOf, dispose), 'ok'],
  },
);
