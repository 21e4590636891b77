// Calls, batchers, maps and runs side by side on ragged slots, with and without finishers, while their callers give up and
// the pipeline ends at random moments. Each caller gets its own ending, and no slot is lost.
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { pipeline } from 'pinring';
import { expect, test } from 'vitest';
import { jobNamed } from '../pipeline/support.ts';
import { until } from '../support/index.ts';
import { check, inTime } from './support.ts';

const action = fc.oneof(
  { weight: 60, arbitrary: fc.constant('publish') },
  { weight: 12, arbitrary: fc.constantFrom('skip', 'fail', 'publishForFinisherToThrow') },
  { weight: 1, arbitrary: fc.constantFrom('throw', 'publishForFinisherToExit') },
);
const step = fc.record({
  name: fc.constantFrom('submit', 'batch', 'batch', 'lateBatch', 'map', 'run', 'giveUp', 'giveUp', 'turn', 'await'),
  actions: fc.array(action, { minLength: 1, maxLength: 7 }),
  pick: fc.nat(99),
  lease: fc.boolean(),
  source: fc.constantFrom('array', 'async', 'hangs', 'throws'),
});
const options = fc.record({
  producers: fc.integer({ min: 1, max: 2 }),
  finishers: fc.constantFrom(0, 1, 2),
  slots: fc.constantFrom(1, 2, 8),
  ordered: fc.boolean(),
  maxQueued: fc.constantFrom(0, 3, Infinity, Infinity),
});

const idOf = ({ value, output }) => value ?? output.id[0];
const nameOf = (error) => error.code ?? error;

async function* sourceOf(tasks, kind) {
  yield* tasks;
  if (kind === 'throws') throw 'source';
  if (kind === 'hangs') await new Promise(() => {});
}

class Application {
  /** For each caller: its promise, how it gives up, and whether it ends by itself. */
  callers = [];
  /** What any caller may get in place of its own ending. */
  excuses = [];
  lastId = 0;

  constructor(pipe, { finishers, maxQueued, ordered }) {
    this.ordered = ordered;
    this.pipe = pipe;
    this.finishers = finishers;
    this.refusals = maxQueued < Infinity ? ['QUEUE_FULL'] : [];
    this.batchers = [pipe.batcher({ maxItems: 4 }), pipe.batcher({ maxItems: 4, size: 2, delayMs: 1 })];
  }

  expected({ id, action }) {
    if (action.startsWith('publishFor')) return this.finishers ? 'FINISHER_FAILED' : id;
    return { publish: id, skip: 'SKIPPED', fail: 'CHUNK_FAILED', throw: 'PRODUCER_FAILED' }[action];
  }

  begin(run, endsByItself = true) {
    const controller = new AbortController();
    const excuses = () => [...this.excuses, ...(controller.signal.aborted ? ['gave up'] : [])];
    const done = run(controller.signal, excuses);
    done.catch(() => {});
    this.callers.push({ done, endsByItself, giveUp: () => controller.abort('gave up') });
  }

  call(task, send) {
    this.begin(async (signal, excuses) => {
      const ending = await send(task, signal).then((result) => {
        const id = idOf(result);
        result.release?.();
        return id;
      }, nameOf);
      // close() finishes every call that was accepted.
      expect([this.expected(task), ...excuses().filter((it) => it !== 'CLOSED'), ...this.refusals]).toContain(ending);
    });
  }

  map(tasks, { source, lease, pick }) {
    const read = async (signal, excuses) => {
      const endings = [];
      const options = { lease, signal, ahead: 1 + (pick % 5), onError: ({ code }) => endings.push(code) };
      const results = this.pipe.map(source === 'array' ? tasks : sourceOf(tasks, source), options);
      let last;
      try {
        for await (const result of results) {
          endings.push(idOf(result));
          if (pick % 2) await turn();
          result.release?.();
          if (pick % 7 > 0) continue;
          last = 'left';
          break;
        }
      } catch (error) {
        last = nameOf(error);
      }
      const all = tasks.map((task) => this.expected(task)).filter((ending) => ending !== 'SKIPPED');
      const isCut = ['left', ...excuses()].includes(last);
      expect(endings).toEqual(isCut ? all.slice(0, endings.length) : all);
      if (!isCut) expect(last).toBe(source === 'throws' ? 'source' : undefined);
    };
    this.begin(read, source !== 'hangs');
  }

  run(tasks) {
    this.begin(async (_, excuses) => {
      const endings = [];
      try {
        for await (const result of this.pipe.run(tasks, { onError: ({ code }) => endings.push(code) }))
          endings.push(idOf(result));
      } catch (error) {
        return expect(excuses()).toContain(nameOf(error));
      }
      const all = tasks.map((task) => this.expected(task)).filter((ending) => ending !== 'SKIPPED');
      expect(this.ordered ? endings : endings.sort()).toEqual(this.ordered ? all : all.sort());
    });
  }

  async take(step) {
    const { name, actions, pick, lease } = step;
    const tasks = actions.map((action) => ({ id: ++this.lastId, action }));
    const caller = this.callers.at(-1 - (pick % Math.min(8, this.callers.length)));
    if (name === 'submit') this.call(tasks[0], (task, signal) => this.pipe.submit(task, { signal, lease }));
    else if (name === 'map') this.map(tasks, step);
    else if (name === 'run') this.run(tasks);
    else if (name === 'giveUp') caller?.giveUp();
    else if (name === 'turn') await turn();
    else if (name === 'await') await (caller?.endsByItself && caller.done);
    else for (const task of tasks) this.call(task, (it, signal) => this.batchers[+(name !== 'batch')](it, { signal }));
  }

  async end(how) {
    const { pipe, callers } = this;
    if (how === 'wait') {
      for (const caller of callers) if (!caller.endsByItself) caller.giveUp();
    } else {
      this.excuses.push(how === 'close' ? 'CLOSED' : 'ABORTED');
      await pipe[how]();
    }
    await Promise.all(callers.map(({ done }) => done));
    if (how !== 'wait') return;
    const claims = [];
    await until(() => {
      for (let slot = pipe.tryClaim(); slot; slot = pipe.tryClaim()) claims.push(slot);
      return claims.length === pipe.slots;
    });
    for (const slot of claims) slot.skip();
    // It is BUSY if a request or a map is left.
    await pipe.run().return();
    await pipe.close();
  }
}

test('every caller gets its own ending, whoever gives up, and every slot comes back', async () => {
  const steps = fc.array(step, { minLength: 1, maxLength: 40, size: 'max' });
  await check(40, options, steps, fc.constantFrom('wait', 'wait', 'close', 'abort'), async (settings, list, how) => {
    const pipe = await pipeline(jobNamed('scripted'), { ...settings, leaseTimeoutMs: Infinity });
    try {
      const application = new Application(pipe, settings);
      for (const each of list) await inTime(application.take(each));
      await inTime(application.end(how));
    } finally {
      await pipe.abort();
    }
  });
}, 600_000);
