// Bad input gets an error that names it, before any work starts.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pipeline } from 'pinring';
import { expect, test } from 'vitest';
import { failureOf, root, scratchFolder } from '../support/index.ts';
import { collect, expectOutput, opener, probe, upTo } from './support.ts';

const open = opener();

const layout = { input: { bytes: [Uint8Array, 4] } };
async function consumer(chunks) {
  for await (const _ of chunks);
}

async function expectRefusal(attempt, kind, text) {
  const error = await failureOf(attempt);
  expect(error.message).toMatch(text);
  expect(error.code ?? error.name).toBe(kind);
}

test.each([
  [{ slot: 2 }, 'TypeError', /no option 'slot'.*slots/],
  [{ slots: 0 }, 'RangeError', /slots/],
  [{ slots: 1.5 }, 'RangeError', /slots/],
  [{ slots: '2' }, 'TypeError', /slots/],
  [{ slots: 1e9 }, 'RangeError', /slots.*16384/],
  [{ producers: -1 }, 'RangeError', /producers/],
  [{ producers: NaN }, 'RangeError', /producers/],
  [{ consumers: 0 }, 'RangeError', /consumers/],
  [{ consumers: [] }, 'RangeError', /consumers/],
  [{ consumers: ['cpu', 'gpu'] }, 'TypeError', /consumers\[1\].*gpu/],
  [{ device: 'tpu:0' }, 'TypeError', /tpu:0/],
  [{ device: 0 }, 'TypeError', /device/],
  [{ device: 'cuda:63' }, 'DEVICE_UNAVAILABLE', /cuda/i],
  [{ ordered: 'yes' }, 'TypeError', /ordered/],
  [{ release: 'spin' }, 'RangeError', /release.*callback.*poll/],
  [{ copyStreams: 1 }, 'TypeError', /copyStreams/],
  [{ zeroOutput: null }, 'TypeError', /zeroOutput/],
  [{ timeLegs: 0 }, 'TypeError', /timeLegs/],
  [{ maxQueued: -1 }, 'RangeError', /maxQueued/],
  [{ taskTimeoutMs: 0 }, 'RangeError', /taskTimeoutMs/],
  [{ leaseTimeoutMs: '1' }, 'TypeError', /leaseTimeoutMs/],
  [{ signal: {} }, 'TypeError', /signal/],
  [{ trace: true }, 'TypeError', /trace/],
  [{ params: { call() {} } }, 'TypeError', /params/],
  [{ params: { words: 2 ** 29 }, slots: 16_384 }, 'OUT_OF_MEMORY', /fewer slots/],
  [4, 'TypeError', /options/],
])('the options %o', (options, kind, text) => expectRefusal(() => pipeline(probe, options), kind, text));

test.each([
  [undefined, 'TypeError', /layout/],
  [{}, 'TypeError', /layout\.input/],
  [{ input: {} }, 'TypeError', /layout\.input has no fields/],
  [{ ...layout, outputs: {} }, 'TypeError', /outputs/],
  [{ input: { a: Uint8Array } }, 'TypeError', /layout\.input\.a/],
  [{ input: { a: [Array, 1] } }, 'TypeError', /type of layout\.input\.a/],
  [{ input: { a: [Uint8Array, 0] } }, 'RangeError', /length of layout\.input\.a/],
  [{ ...layout, output: { b: [Uint8Array, 0.5] } }, 'RangeError', /length of layout\.output\.b/],
  [{ input: { a: [Float64Array, 2 ** 30] } }, 'RangeError', /layout\.input\.a.*limit/],
  [{ input: Object.fromEntries(upTo(65).map((i) => [i, [Uint8Array, 1]])) }, 'RangeError', /65 fields/],
  [({ size }) => size, 'TypeError', /size|undefined/],
])('the layout %#', (given, kind, text) => expectRefusal(() => pipeline({ layout: given, consumer }), kind, text));

const fail = () => Promise.reject(new Error('no luck'));
test.each([
  ['a consumer that is no function', { consumer: 1 }, 'TypeError', /consumer/],
  ['a producer that is no function', { producer: 1 }, 'TypeError', /producer/],
  ['a consumer that throws at once', { consumer: fail }, 'CONSUMER_FAILED', /no luck/],
  ['a consumer that returns at once', { consumer() {} }, 'CONSUMER_FAILED', /returned before/],
  ['a producer that throws at once', { producer: fail }, 'PRODUCER_FAILED', /no luck/],
  ['a producer that returns at once', { producer() {} }, 'PRODUCER_FAILED', /returned before/],
])('%s', (_, parts, kind, text) => expectRefusal(() => pipeline({ layout, consumer, ...parts }), kind, text));

test('a job that is not named properly', async () => {
  for (const job of [undefined, '', 5, {}]) await expectRefusal(() => pipeline(job), 'TypeError', /new URL/);
  await expectRefusal(() => pipeline(new URL('node:fs')), 'TypeError', /must be a file/);
  await expectRefusal(() => pipeline('./nowhere.job.js'), 'JOB_LOAD_FAILED', /nowhere\.job\.js/);
  await expectRefusal(() => pipeline(root), 'JOB_LOAD_FAILED', /no job file/);
});

test.each([
  ['bad syntax', 'export const = ;', 'JOB_LOAD_FAILED', /bad.*syntax/],
  ['throws', 'throw new Error("at the top");', 'JOB_LOAD_FAILED', /at the top/],
  ['exits', 'process.exit(4);', 'CONSUMER_FAILED', /code 4/],
  ['no consumer', 'export const layout = {};', 'TypeError', /must export a function consumer/],
])('a job file: %s', (name, text, kind, message) => {
  // A folder for each, since Bun remembers what a folder held when it first looked.
  const { path, remove } = scratchFolder();
  const file = join(path, `${name}.mjs`);
  writeFileSync(file, text);
  return expectRefusal(() => pipeline(file), kind, message).finally(remove);
});

test('a job with no producer takes only claims', async () => {
  await expectRefusal(() => pipeline({ layout, consumer }, { producers: 1 }), 'TypeError', /no producer/);
  const pipe = await open({ producers: undefined }, { layout: async () => layout, consumer });
  expect(() => pipe.run(1)).toThrow(/claim\(\)/);
  await expectRefusal(pipe.submit(1), 'TypeError', /claim\(\)/);
  expect((await (await pipe.claim()).publish()).output).toEqual({});
});

test('bad calls leave the pipeline as it was', async () => {
  const pipe = await open({}, fileURLToPath(probe));
  for (const tasks of [-1, 1.5, NaN]) expect(() => pipe.run(tasks)).toThrow(RangeError);
  for (const tasks of ['abc', null, {}, Promise.resolve([]), 1n]) expect(() => pipe.run(tasks)).toThrow(TypeError);
  expect(() => pipe.run(1, { leased: true })).toThrow(/leased/);
  expect(() => pipe.run(1, { lease: 1 })).toThrow(/lease/);
  expect(() => pipe.run(1, { onError: 1 })).toThrow(/onError/);
  expect(() => pipe.tryClaim({ wait: true })).toThrow(/wait/);
  await expectRefusal(pipe.submit(1, { timeout: 1 }), 'TypeError', /timeout/);
  await expectRefusal(pipe.claim({ signal: true }), 'TypeError', /signal/);
  const [result] = await collect(pipe.run([3]));
  expectOutput(result, 3);
  expect(result.index).toBe(0);
});
