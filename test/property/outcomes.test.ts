// Random producers and finishers under random applications, on the real pipeline: every task ends exactly once, as its job asked.
import fc from 'fast-check';
import { pipeline } from 'pinring';
import { expect, test } from 'vitest';
import { jobNamed } from '../pipeline/support.ts';
import { check, inTime } from './support.ts';

const action = fc.oneof(
  { weight: 12, arbitrary: fc.constant('publish') },
  { weight: 6, arbitrary: fc.constantFrom('skip', 'dispose', 'fail', 'throw', 'throw', 'publishThenThrow') },
  { weight: 1, arbitrary: fc.constantFrom('exit', 'hang', 'break') },
  { weight: 2, arbitrary: fc.constantFrom('Throw', 'Throw', 'Exit', 'Hang').map((it) => `publishForFinisherTo${it}`) },
);
const producer = fc.record({
  style: fc.constantFrom('plain', 'using', 'claims'),
  count: fc.constantFrom(1, 1, 3),
  catches: fc.boolean(),
  cleanUpMs: fc.constantFrom(0, 1, 40),
});
const options = fc.record({
  producers: fc.integer({ min: 1, max: 2 }),
  consumers: fc.constantFrom(1, 1, 2),
  finishers: fc.constantFrom(0, 1, 2),
  slots: fc.constantFrom(1, 2, 8),
  ordered: fc.boolean(),
});

async function read(start) {
  const endings = [];
  try {
    for await (const result of start((error) => endings.push(error))) {
      endings.push(toEnding(result.task, result));
      result.release?.();
    }
  } catch (error) {
    endings.push(error);
  }
  return endings;
}

const toEnding = (task, { value, output }) => ({ task, id: value ?? output.id[0] });

async function callEach(pipe, tasks, { closeEarly }, call) {
  const one = (task) =>
    call(task).then(
      (result) => toEnding(task, result),
      ({ code, message }) => ({ task, code, message }),
    );
  const endings = Promise.all(tasks.map(one));
  if (closeEarly) await pipe.close();
  return endings;
}

// Each gives every ending that it saw: a result, or an error.
const applications = {
  run: (pipe, tasks, { lease }) => read((onError) => pipe.run(tasks, { lease, onError })),
  runAsync: (pipe, tasks, how) => applications.run(pipe, ReadableStream.from?.(tasks) ?? tasks, how),
  submit: (pipe, tasks, how) => callEach(pipe, tasks, how, (task) => pipe.submit(task)),
  batcher: (pipe, tasks, how) => callEach(pipe, tasks, how, pipe.batcher({ maxItems: 4 })),
  async maps(pipe, tasks, { lease, ahead }) {
    const parts = [0, 1, 2].map((part) => tasks.filter(({ id }) => id % 3 === part));
    const all = await Promise.all(parts.map((part) => read((onError) => pipe.map(part, { lease, ahead, onError }))));
    for (const endings of all) {
      const ids = endings.map(({ id }) => id).filter(Number.isInteger);
      expect(ids).toEqual(ids.toSorted((a, b) => a - b));
    }
    return all.flat();
  },
};

function checkEndings(tasks, endings, { style, count, finishers }, isRun) {
  const actions = tasks.map((task) => task.action);
  const mayRunOut = actions.includes('break');
  const ranOut = endings.some(({ message }) => /No producer is left/.test(message ?? ''));
  expect(ranOut && !mayRunOut).toBe(false);
  for (const task of tasks) {
    const own = endings.filter((ending) => ending.task === task);
    expect(own.length).toBeLessThanOrEqual(1);
    const ending = own.length === 0 ? (isRun ? 'SKIPPED' : 'nothing') : (own[0].code ?? 'result');
    if (ending === 'result') expect(own[0].id).toBe(task.id);
    const isDisposed = style !== 'plain';
    const allowed = {
      publish: ['result'],
      publishThenThrow: ['result'],
      publishForFinisherToThrow: [finishers ? 'FINISHER_FAILED' : 'result'],
      publishForFinisherToExit: [finishers ? 'FINISHER_FAILED' : 'result'],
      publishForFinisherToHang: [finishers ? 'TIMEOUT' : 'result'],
      skip: ['SKIPPED'],
      dispose: ['PRODUCER_FAILED'],
      fail: ['CHUNK_FAILED'],
      throw: ['PRODUCER_FAILED'],
      exit: ['PRODUCER_FAILED'],
      hang: ['TIMEOUT'],
      break: [isDisposed ? 'PRODUCER_FAILED' : 'SKIPPED'],
    }[task.action];
    // A thread that dies takes the slots of its other loops with it.
    if (count > 1 || ranOut) allowed.push('PRODUCER_FAILED');
    if (ranOut && isRun) allowed.push('SKIPPED');
    expect(allowed, `task ${task.id} (${task.action})`).toContain(ending);
  }
}

test('every task ends in exactly one result, error or skip that its job asked for', async () => {
  const application = fc.record({
    name: fc.constantFrom(...Object.keys(applications)),
    lease: fc.boolean(),
    ahead: fc.constantFrom(undefined, 1, 5),
    closeEarly: fc.boolean(),
  });
  const actions = fc.array(action, { minLength: 1, maxLength: 14, size: 'max' });
  await check(40, producer, options, application, actions, async (params, settings, how, list) => {
    const taskTimeoutMs = list.some((it) => /hang/i.test(it)) ? 1000 : Infinity;
    const pipe = await pipeline(jobNamed('scripted'), { ...settings, params, taskTimeoutMs, leaseTimeoutMs: Infinity });
    try {
      const tasks = list.map((action, id) => ({ id, action }));
      const endings = await inTime(applications[how.name](pipe, tasks, how));
      checkEndings(tasks, endings, { ...params, ...settings }, !['submit', 'batcher'].includes(how.name));
      await inTime(pipe.close());
    } finally {
      await pipe.abort();
    }
  });
}, 600_000);
