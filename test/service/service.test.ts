import { renameSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { devices, float16, service } from 'pinring';
import { describe, expect, test } from 'vitest';
import { canRunModels, LOOKUP, LOOP, linear, onnx } from '../models/support.ts';
import { failureOf, onGpu, runScript, scratchFolder, until } from '../support/index.ts';
import { collect, expectClose, lengthOf, referenceFor, withService as withDefaults } from './support.ts';

// A GPU warms each number of rows, and most of these tests need only a few.
const withService = (file, options, body) => withDefaults(file, { maxRows: 4, ...options }, body);
const child = (name, options) =>
  runScript(new URL('./service.child.ts', import.meta.url), [name], { timeoutMs: 20_000, ...options });

let seed = 0;
const floats = (...shape) => ({
  data: Float32Array.from({ length: lengthOf(shape) }, () => Math.sin(++seed * 1.7)),
  shape,
});
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const through = (shape, nodes, weights, out = shape) =>
  onnx({ inputs: { x: ['float', shape] }, outputs: { y: ['float', out] }, nodes, weights });
const scaled = (factor) => linear(2, 2, [factor, 0, 0, factor]);
const ints = (...values) => [BigInt64Array.from(values, BigInt)];
const valuesOf = async (answer) => [...(await answer).y.data];

/** Sends all the calls at once, and compares each answer with model()'s. */
async function expectAsAlone(served, file, calls) {
  const [answers, alone] = [await Promise.all(calls.map((it) => served.run(it))), await referenceFor(file)];
  for (const [at, call] of calls.entries()) expectClose(answers[at], await alone(call), 1e-5, `call ${at}`);
}

/** The batch is the second axis of the state, and the rate has none. */
const STATEFUL = onnx({
  inputs: { x: ['float', ['batch', 3]], state: ['float', [2, 'batch', 3]], rate: ['float', []] },
  outputs: { next: ['float', [2, 'batch', 3]], y: ['float', ['batch', 3]] },
  nodes: [
    ['Mul', ['x', 'rate'], ['y']],
    ['Add', ['state', 'y'], ['next']],
  ],
});

const MASKED = onnx({
  inputs: { x: ['float', ['batch', 'length', 2]], mask: ['float', ['batch', 'length', 1]] },
  outputs: { each: ['float', ['rows', 'other', 2]], sum: ['float', ['batch', 1, 2]] },
  weights: { one: [Float32Array.of(1)], axis: ints(1) },
  nodes: [
    ['Add', ['x', 'one'], ['each']],
    ['Mul', ['each', 'mask'], ['kept']],
    ['ReduceSum', ['kept', 'axis'], ['sum']],
  ],
});

describe.skipIf(!canRunModels).each([false, true])('with isolate %s', (isolate) => {
  test('calls share runs along any axis, if their other inputs are equal', () =>
    withService(STATEFUL, { isolate, maxRows: 6 }, async (served) => {
      expect(served.batching).toEqual({ dimension: 'batch', why: null });
      expect(served.inputs[1]).toEqual({
        name: 'state',
        type: Float32Array,
        onnxType: 'float32',
        shape: [2, 'batch', 3],
      });
      const call = (rows, rate) => ({ x: floats(rows, 3), state: floats(2, rows, 3), rate: Float32Array.of(rate) });
      const calls = [...times(40, (at) => call(1 + (at % 5 === 0), at % 2)), call(17, 3), call(5, 4), call(0, 1)];
      await expectAsAlone(served, STATEFUL, calls);
      await expectAsAlone(served, STATEFUL, calls);
      expect(served.stats().meanBatch).toBeGreaterThan(3);
      expect(served.stats().meanBatch).toBeLessThanOrEqual(6);
    }));

  test('pad lets lengths share a run, and outputs are cut back', () =>
    withService(MASKED, { isolate, pad: { length: [8, 4] }, batchSizes: [1, 4, 32], maxRows: 32 }, async (served) => {
      const call = (rows, length) => ({ x: floats(rows, length, 2), mask: floats(rows, length, 1) });
      const calls = times(40, (at) => call(1 + (at % 3), 1 + (at % 10)));
      for (let lap = 0; lap < 2; lap++) await expectAsAlone(served, MASKED, calls);
      expect(served.stats().runs).toBeLessThan(20);
      expect(served.stats().padding).toBeGreaterThan(0.1);
      const uneven = await failureOf(served.run({ x: floats(1, 3, 2), mask: floats(1, 4, 1) }));
      expect(uneven.message).toMatch(/'mask'.* its length is 4, but in 'x' that is 3/);
    }));

  test('a call that the model refuses fails alone, with its shapes', () =>
    withService(LOOKUP, { isolate }, async (served) => {
      const calls = [1, 2, 77, 3].map((id) => served.run({ ids: Int32Array.of(id, 0, 0) }));
      const error = await failureOf(calls[2]);
      expect([error.code, error.message]).toEqual(['MODEL_FAILED', expect.stringContaining("'ids' [3]")]);
      expect(await Promise.all(calls.toSpliced(2, 1).map(valuesOf))).toEqual(
        [101, 102, 103].map((it) => [it, 100, 100]),
      );
    }));

  test('large rows and large calls arrive whole, and inputs are copied at the call', async () => {
    const file = through(['batch', 'width'], [['Neg', ['x'], ['y']]]);
    await withDefaults(file, { isolate }, async (served) => {
      for (const [count, width] of [
        [12, 150_000],
        [12, 150_000],
        [1, 4_300_000],
      ]) {
        const x = { data: new Float32Array(width), shape: [1, width] };
        const answers = await Promise.all(times(count, (at) => served.run({ x: { ...x, data: x.data.fill(at + 1) } })));
        x.data.fill(0);
        for (const [at, { y }] of answers.entries()) {
          expect([y.shape, y.data.buffer.byteLength]).toEqual([[1, width], 4 * width]);
          expect(y.data.every((value) => value === -at - 1)).toBe(true);
        }
      }
    });
  });

  test('reload switches to a new file, and keeps the old model if that is broken', async () => {
    const folder = scratchFolder();
    const path = join(folder.path, 'model.onnx');
    const x = Float32Array.of(1, 2);
    writeFileSync(path, scaled(2));
    await withService(path, { isolate }, async (served) => {
      writeFileSync(path, 'not a model');
      expect((await failureOf(served.reload())).code).toBe('MODEL_LOAD_FAILED');
      const calls = times(200, () => valuesOf(served.run({ x })));
      await served.reload(scaled(3));
      expect(await Promise.all(calls)).toEqual(times(200, () => [2, 4]));
      expect(await Promise.all((await collect(served.map([{ x }, { x }]))).map(valuesOf))).toEqual(
        times(2, () => [3, 6]),
      );
    }).finally(folder.remove);
  });
});

describe.skipIf(!canRunModels)('batching', () => {
  const shape = ['batch', 4];
  const then = (...nodes) =>
    through(shape, nodes, { zero: ints(0), back: ints(-1), end: ints(-1000), high: [Float32Array.of(1e6)] });
  test.each([
    [
      'is quantised dynamically',
      /DynamicQuantizeLinear/,
      then(['DynamicQuantizeLinear', ['x'], ['q', 's', 'z']], ['DequantizeLinear', ['q', 's', 'z'], ['y']]),
    ],
    [
      'mixes only values that no trial has',
      /ReduceMax/,
      then(['ReduceMax', ['x'], ['m'], { axes: [0] }], ['Max', ['m', 'high'], ['n']], ['Div', ['x', 'n'], ['y']]),
    ],
    [
      'mixes rows behind a transposition',
      /In a trial/,
      then(['Transpose', ['x'], ['t']], ['Softmax', ['t'], ['s']], ['Transpose', ['s'], ['y']]),
    ],
    ['reverses its rows', /In a trial/, then(['Slice', ['x', 'back', 'end', 'zero', 'back'], ['y']])],
    [
      'counts its rows',
      /In a trial/,
      then(['Size', ['x'], ['n']], ['Cast', ['n'], ['f'], { to: 1 }], ['Mul', ['x', 'f'], ['y']]),
    ],
    [
      'has shapes that depend on its data',
      /NonZero/,
      through(
        shape,
        [
          ['Relu', ['x'], ['r']],
          ['NonZero', ['r'], ['i']],
          ['Cast', ['i'], ['y'], { to: 1 }],
        ],
        {},
        [2, 'found'],
      ),
    ],
    [
      'has an output with no rows',
      /'y' cannot be divided/,
      through(shape, [['Flatten', ['x'], ['y'], { axis: 0 }]], {}, [1, 'all']),
    ],
  ])('is off for a model that %s', (_, why, file) =>
    withService(file, {}, async (served) => {
      expect(served.batching).toEqual({ dimension: null, why: expect.stringMatching(why) });
      const calls = times(12, (at) => ({ x: floats(1 + (at % 3), 4) }));
      calls[5].x.data[0] = 1e9;
      await expectAsAlone(served, file, calls);
      expect(served.stats().runs).toBe(12);
    }),
  );

  test('is off if a shared input can choose a branch that mixes rows', async () => {
    const branch = (name, ...nodes) => ({ outputs: { [name]: ['float', shape] }, nodes });
    const mixing = branch('a', ['Transpose', ['x'], ['t']], ['Softmax', ['t'], ['s']], ['Transpose', ['s'], ['a']]);
    const file = onnx({
      inputs: { x: ['float', shape], mode: ['int64', []] },
      outputs: { y: ['float', shape] },
      weights: { special: [BigInt64Array.of(8000n), []] },
      nodes: [
        ['Equal', ['mode', 'special'], ['is']],
        ['If', ['is'], ['y'], { then_branch: mixing, else_branch: branch('b', ['Neg', ['x'], ['b']]) }],
      ],
    });
    await withService(file, {}, (served) => expect(served.batching.why).toMatch(/In a trial/));
  });

  test("outputs follow an input that holds a shape, though the inputs' own shapes repeat", async () => {
    const file = onnx({
      inputs: { x: ['float', [12]], to: ['int64', [2]] },
      outputs: { y: ['float', ['a', 'b']] },
      nodes: [['Reshape', ['x', 'to'], ['y']]],
    });
    const calls = [3, 4, 3, 6, 4].map((rows) => ({ x: floats(12), to: ints(rows, 12 / rows)[0] }));
    await withService(file, {}, async (served) => {
      for (const call of calls) await expectAsAlone(served, file, [call]);
    });
  });

  test('an example stands in for sizes that cannot be guessed', async () => {
    const file = through(['batch', 'n'], [['Reshape', ['x', 'to'], ['y']]], { to: ints(0, 7, 11) }, ['batch', 7, 11]);
    await withService(file, {}, (served) => expect(served.batching.why).toMatch(/example/));
    await withService(file, { example: { x: floats(2, 77) } }, (served) =>
      expect(served.batching.dimension).toBe('batch'),
    );
    expect((await failureOf(service(file, { example: { x: floats(1, 5) } }))).code).toBe('MODEL_FAILED');
  });

  test('a guessed size that suits only one row does not turn it off', async () => {
    // With a width of 32, the first guess, two rows are too few to fill the shape.
    const file = through(
      ['batch', 'n'],
      [
        ['Shape', ['x'], ['rows'], { end: 1 }],
        ['Mul', ['rows', 'step'], ['last']],
        ['Min', ['last', 'limit'], ['index']],
        ['Slice', ['x', 'zero', 'index', 'one'], ['part']],
        ['Concat', ['rows', 'index'], ['to'], { axis: 0 }],
        ['Reshape', ['part', 'to'], ['checked']],
        ['Slice', ['checked', 'zero', 'one', 'one'], ['y']],
      ],
      { step: ints(32), limit: ints(64), zero: ints(0), one: ints(1) },
      ['batch', 1],
    );
    await withService(file, {}, (served) => expect(served.batching).toEqual({ dimension: 'batch', why: null }));
  });

  test('optional inputs, 16-bit floats and several devices work', async () => {
    const halves = (...values) => Uint16Array.from(values, float16.toBits);
    const file = onnx({
      inputs: { x: ['float16', ['batch', 2]], bias: ['float16', [2]] },
      outputs: { y: ['float16', ['batch', 2]] },
      weights: { bias: [halves(1, 1)] },
      nodes: [['Add', ['x', 'bias'], ['y']]],
    });
    const { id } = devices().find(({ kind }) => (kind === 'cuda') === onGpu);
    await withService(file, { devices: [id, id], maxRows: 2 }, async (served) => {
      const calls = times(24, (at) => served.run({ x: halves(at, 0), bias: at % 2 ? halves(5, 6) : undefined }));
      const expected = times(24, (at) => [...(at % 2 ? halves(at + 5, 6) : halves(at + 1, 1))]);
      expect([served.device, await Promise.all(calls.map(valuesOf))]).toEqual([id, expected]);
    });
  });

  test.each([false, true])(
    'each of many calls in a run gets its own rows in its own buffers, isolate %s',
    (isolate) => {
      const file = onnx({
        inputs: { a: ['float', ['batch', 3]], b: ['float', ['batch', 1]] },
        outputs: { sum: ['float', ['batch', 3]], negated: ['float', ['batch', 1]] },
        nodes: [
          ['Add', ['a', 'b'], ['sum']],
          ['Neg', ['b'], ['negated']],
        ],
      });
      return withService(file, { isolate, maxRows: 256 }, async (served) => {
        const calls = times(100, (at) => ({ a: floats(1 + (at % 3), 3), b: floats(1 + (at % 3), 1) }));
        await expectAsAlone(served, file, calls);
        expect(served.stats().runs).toBe(1);
        for (const { sum } of await Promise.all(calls.map((it) => served.run(it))))
          expect(sum.data.buffer.byteLength).toBe(sum.data.byteLength);
      });
    },
  );

  test('every shape has its graph before the first call', async () => {
    const { status, stderr } = await child('warm', { env: { PINRING_INSPECT: '1' } });
    expect(status, stderr).toBe(0);
  });
});

describe.skipIf(!canRunModels)('mistakes', () => {
  // A GPU's Gather refuses no index.
  test.skipIf(onGpu)('a bad call in a shared run fails alone', () => {
    const file = onnx({
      inputs: { ids: ['int32', ['batch']] },
      outputs: { y: ['float', ['batch']] },
      weights: { table: [Float32Array.of(10, 11, 12)] },
      nodes: [['Gather', ['table', 'ids'], ['y']]],
    });
    return withDefaults(file, {}, async (served) => {
      for (let lap = 0; lap < 2; lap++) {
        const calls = times(9, (at) =>
          served.run({ ids: at === 4 ? Int32Array.of(0, 0, 0, 0, 99) : Int32Array.of(at % 3) }),
        );
        expect((await failureOf(calls[4])).message).toContain("'ids' [5]");
        expect(await Promise.all(calls.toSpliced(4, 1).map(valuesOf))).toEqual(
          times(9, (at) => [10 + (at % 3)]).toSpliced(4, 1),
        );
      }
      expect(served.stats().meanBatch).toBeGreaterThan(1);
    });
  });

  test("without isolate, a fault leaves even an idle service 'failed'", async () => {
    const { status, stderr } = await child('fault', { timeoutMs: 10_000 });
    expect(status, stderr).toBe(0);
  });

  test('a reload with no file does not undo one that is under way', () =>
    withService(scaled(2), {}, async (served) => {
      await Promise.all([served.reload(scaled(3)), served.reload()]);
      expect(await valuesOf(served.run({ x: Float32Array.of(1, 2) }))).toEqual([3, 6]);
    }));

  test('a wrong call is refused, and its values stay out of the message', () =>
    withService(scaled(1), {}, async (served) => {
      const x = Float32Array.of(1, 2);
      for (const [inputs, options, Kind, message] of [
        [x, undefined, TypeError, /object of arrays by name \('x'\)/],
        [{ z: x }, undefined, TypeError, /no input 'z'/],
        [{}, undefined, TypeError, /not undefined/],
        [{ x: [1234, 2] }, undefined, TypeError, /not an array of length 2\.$/],
        [{ x: Int32Array.of(1, 2) }, undefined, TypeError, /not Int32Array/],
        [{ x: new Float32Array(3) }, undefined, RangeError, /multiple of 2/],
        [{ x: { data: x, shape: [2] } }, undefined, RangeError, /cannot have shape \[2\]/],
        [{ x: { data: x, shape: [2, 2] } }, undefined, RangeError, /needs length 4/],
        [{ x }, { priority: 'high' }, RangeError, /priority must be one of/],
        [{ x }, { timeout: 1 }, TypeError, /no option 'timeout'/],
      ]) {
        const error = await failureOf(served.run(inputs, options));
        expect([error.name, error.message]).toEqual([Kind.name, expect.stringMatching(message)]);
      }
      expect(served.stats()).toMatchObject({ runs: 0, failed: 0 });
    }));

  test.each([
    [{ batch: 'rows' }, /batch names 'rows'.* 'batch'/],
    [{ pad: { length: [4] }, isolate: true }, /pad names 'length'/],
    [{ pad: { batch: [] } }, /pad.batch must be a list/],
    [{ runTimeoutMs: 10 }, /needs isolate/],
    [{ maxRows: 0 }, /maxRows must be/],
    [{ threads: 0 }, /threads must be/],
    [{ devices: ['cuda:99'], isolate: true }, /no device 'cuda:99'/],
  ])('service() refuses %j', async (options, message) => {
    expect((await failureOf(service(scaled(1), options))).message).toMatch(message);
  });
});

describe.skipIf(!canRunModels)('a child process', () => {
  test.skipIf(onGpu || process.arch !== 'x64')('that a call crashes is restarted, and only that call fails', () => {
    const file = onnx({
      inputs: { a: ['int32', ['batch']], b: ['int32', ['batch']] },
      outputs: { y: ['int32', ['batch']] },
      nodes: [['Div', ['a', 'b'], ['y']]],
    });
    return withService(file, { isolate: true }, async (served) => {
      const divide = (a, b) => valuesOf(served.run({ a: Int32Array.of(a), b: Int32Array.of(b) }));
      const [before, fatal, after] = [divide(6, 2), divide(-(2 ** 31), -1), divide(8, 2)];
      const error = await failureOf(fatal);
      expect([error.code, error.message]).toEqual(['DEVICE_FAULT', expect.stringContaining('SIGFPE')]);
      expect([await before, await after, await divide(9, 3)]).toEqual([[3], [4], [3]]);
    });
  });

  test('whose run takes too long is restarted', () =>
    withService(LOOP, { isolate: true, runTimeoutMs: 300 }, async (served) => {
      const [endless, short] = [2n ** 60n, 3n].map((steps) => served.run({ steps: BigInt64Array.of(steps) }));
      expect([(await failureOf(endless)).code, await valuesOf(short)]).toEqual(['TIMEOUT', [3]]);
    }));

  test("that cannot start again ends in 'failed', until a reload", async () => {
    const folder = scratchFolder();
    const path = join(folder.path, 'model.onnx');
    writeFileSync(path, scaled(2));
    await withService(path, { isolate: true }, async (served) => {
      const run = () => valuesOf(served.run({ x: Float32Array.of(1, 2) }));
      renameSync(path, `${path}.moved`);
      process.kill(served.stats().pid, 'SIGKILL');
      await until(() => served.state === 'restarting');
      const error = await failureOf(run());
      expect([served.state, error.code, error.cause.message]).toEqual([
        'failed',
        'MODEL_LOAD_FAILED',
        expect.stringContaining(path),
      ]);
      expect(await failureOf(run())).toBe(error);
      await served.reload(`${path}.moved`);
      expect([served.state, await run()]).toEqual(['ready', [2, 4]]);
    }).finally(folder.remove);
  });

  test.each([
    ["does not run the application's preloaded scripts", 'preloading'],
    ['starts again though the working directory has been deleted', 'homeless'],
  ])('%s', async (_, name) => {
    const folder = scratchFolder();
    const { status, stderr } = await child(name, { cwd: folder.path }).finally(folder.remove);
    expect(status, stderr).toBe(0);
  });

  test('ends when its service has been dropped', async () => {
    const { status, stderr } = await child('dropped');
    expect(status, stderr).toBe(0);
  });

  test.each(['killed', 'finished'])(
    'ends when its parent is %s, and the parent never opens the device',
    async (how) => {
      const { stdout, stderr, status } = await child(how);
      expect([status, stdout], stderr).toEqual([how === 'killed' ? null : 0, expect.stringMatching(/^\d+$/)]);
      await until(async () => /\) Z /.test(await readFile(`/proc/${stdout}/stat`, 'utf8').catch(() => ') Z ')));
    },
  );
});
