// The front and the child process, around an engine that needs no device.
import { readFileSync } from 'node:fs';
import { internals } from 'pinring';
import { describe, expect, test } from 'vitest';
import { failureOf, until } from '../support/index.ts';
import { collect } from './support.ts';

// An item is a string. The engine gives it back in capitals, unless it is one of the words below.
const source = `module.exports.open = async (params) => {
  if (params.refuses) throw new RangeError('no such model');
  return {
    info: { name: params.name },
    lanes: params.lanes ?? 3,
    closed: new Promise(() => {}),
    async close() {},
    async run(texts) {
      await new Promise(setImmediate);
      if (texts.includes('crash')) process.kill(process.pid, 'SIGKILL');
      if (texts.includes('hang')) await new Promise(() => {});
      if (texts.includes('refuse')) throw new RangeError('refused');
      return texts.map((it) => (it === 'odd' ? new TypeError('odd') : (params.name ?? '') + it.toUpperCase()));
    },
  };
};`;

function recipe(params = {}, tasks = []) {
  const itemOf = (text) => ({ text, bytes: text.length, cost: 1, group: text[0] === '#' });
  const policy = {
    mapAhead: 64,
    admit(input) {
      if (Array.isArray(input)) return { parts: input.map(itemOf), join: (all) => all };
      if (typeof input !== 'string') throw new TypeError('not text');
      return itemOf(input);
    },
    budget: () => 8,
    task: (items) => tasks[tasks.push(items.map(({ text }) => text)) - 1],
    answer(result, at) {
      if (typeof result[at] !== 'string') throw result[at];
      return result[at];
    },
  };
  return { engine: { inlined: 'test engine', source }, params, policy: () => policy };
}

async function using(options, params, body) {
  const tasks = [];
  const front = await internals.openFront(recipe(params, tasks), options);
  try {
    await body(front, tasks);
  } finally {
    await front.close();
  }
}

const words = (count, start = 'w') => Array.from({ length: count }, (_, at) => `${start}${at}`);
const capitals = (texts) => texts.map((it) => it.toUpperCase());
const outcomes = async (calls) =>
  (await Promise.allSettled(calls)).map((it) => it.value ?? it.reason.code ?? it.reason.message);

describe.each([false, true])('with isolate %s', (isolate) => {
  test('calls of one group share tasks, and a bad one fails alone', () =>
    using({ isolate }, {}, async (front, tasks) => {
      const texts = ['a', '#b', 'refuse', 'odd', '#c', 'd\ud800', ['e', 'f'], ['g', 'refuse'], [], 7];
      const expected = ['A', '#B', 'refused', 'odd', '#C', 'D\ud800', ['E', 'F'], 'refused', [], 'not text'];
      expect(await outcomes(texts.map((it) => front.run(it)))).toEqual(expected);
      expect(tasks[1]).toEqual(['#b', '#c']);
      expect(front.stats()).toMatchObject({ answered: 6, failed: 3, queued: 0, running: 0 });
    }));

  test('a message may be larger than the channel', () =>
    using({ isolate }, {}, async (front) => {
      const texts = words(3, 'x'.repeat(9 << 20));
      const answers = await Promise.all(texts.map((it) => front.run(it)));
      expect(answers.every((it, at) => it === texts[at].toUpperCase())).toBe(true);
    }));

  test('map keeps the order, stays a bounded way ahead, and reports failures', () =>
    using({ isolate }, {}, async (front) => {
      expect(await collect(front.map(words(1000)))).toEqual(capitals(words(1000)));
      const failed = [];
      const onError = (error, index) => failed.push([index, error.message]);
      expect(await collect(front.map(['a', 'refuse', 5, 'b'], { onError }))).toEqual(['A', 'B']);
      expect(failed).toEqual([
        [1, 'refused'],
        [2, 'not text'],
      ]);
      let [taken, isClosed] = [0, false];
      function* endless() {
        try {
          for (;;) yield `w${taken++}`;
        } finally {
          isClosed = true;
        }
      }
      for await (const _ of front.map(endless())) {
        await until(() => front.stats().queued + front.stats().running === 0);
        break;
      }
      expect(taken).toBeLessThanOrEqual(65);
      expect(isClosed).toBe(true);
    }));

  test('reload loses no call, and a failed one changes nothing', () =>
    using({ isolate }, { name: '1' }, async (front) => {
      expect((await failureOf(front.reload(() => recipe({ refuses: true })))).message).toBe('no such model');
      const calls = words(500).map((it) => front.run(it));
      await front.reload(() => recipe({ name: '2' }));
      expect(await Promise.all(calls)).toEqual(words(500, '1W'));
      expect([await front.run('a'), front.info]).toEqual(['2A', { name: '2' }]);
    }));

  test('close answers what it has accepted', () =>
    using({ isolate }, {}, async (front) => {
      const calls = words(100).map((it) => front.run(it));
      await front.close();
      expect(front.stats().answered).toBe(100);
      expect(await outcomes([calls[99], front.run('late')])).toEqual(['W99', 'CLOSED']);
      expect(front.state).toBe('closed');
    }));
});

test('a normal call overtakes low ones, and low ones still move', () =>
  using({}, {}, async (front, tasks) => {
    const low = words(800, 'low').map((it) => front.run(it, { priority: 'low' }));
    await null;
    expect(tasks).toHaveLength(2);
    const normal = words(800).map((it) => front.run(it));
    await Promise.all(normal);
    expect(tasks[2][0]).toBe('w0');
    const between = tasks
      .slice(
        2,
        tasks.findIndex((it) => it.includes('w799')),
      )
      .filter(([it]) => it.startsWith('low'));
    expect(between.length).toBeGreaterThan(3);
    expect(between.length).toBeLessThan(15);
    await Promise.all(low);
  }));

test('overload is refused at once, and a cancelled call is not run', () =>
  using({ maxQueued: 8, maxQueuedBytes: 100 }, { lanes: 1 }, async (front, tasks) => {
    const stop = new AbortController();
    const calls = words(8).map((it) => front.run(it));
    calls.push(front.run('gone', { signal: stop.signal }), front.run('x'.repeat(99)));
    calls.push(...words(8, 'v').map((it) => front.run(it)));
    stop.abort(new Error('stopped'));
    const expected = [...words(8, 'W'), 'stopped', 'QUEUE_FULL', ...words(7, 'V'), 'QUEUE_FULL'];
    expect(await outcomes(calls)).toEqual(expected);
    expect(tasks.flat()).not.toContain('gone');
    expect(front.stats()).toMatchObject({ refused: 2, cancelled: 1 });
  }));

test('close ends a map whose source is silent, after the answers that it has', () =>
  using({}, {}, async (front) => {
    async function* silent() {
      yield* ['a', 'b'];
      await new Promise(() => {});
    }
    const map = front.map(silent());
    await until(() => front.stats().answered === 2);
    const steps = [0, 1, 2].map(async () => (await map.next()).value);
    await front.close();
    expect(await outcomes(steps)).toEqual(['A', 'B', 'CLOSED']);
  }));

test('small calls that wait long do not each keep a page of memory', async () => {
  const buffers = new Set();
  const base = recipe();
  const policy = {
    ...base.policy(),
    // Each waits beside a large one that has come and gone.
    keep(_item, memory) {
      const large = memory.allocate(9 << 20);
      buffers.add(memory.allocate(64).bytes.buffer);
      memory.allocate(9 << 20).free();
      large.free();
    },
  };
  const front = await internals.openFront({ ...base, policy: () => policy }, {});
  await Promise.all(words(30).map((it) => front.run(it)));
  await front.close();
  expect([...buffers].reduce((sum, it) => sum + it.byteLength, 0)).toBeLessThanOrEqual(100 << 20);
});

test('a signal ends a map, also while its source is silent', () =>
  using({}, {}, async (front) => {
    const stop = new AbortController();
    async function* silent() {
      yield 'a';
      await new Promise(() => {});
    }
    const map = front.map(silent(), { signal: stop.signal });
    expect((await map.next()).value).toBe('A');
    const next = map.next();
    stop.abort(new Error('stopped'));
    expect((await failureOf(next)).message).toBe('stopped');
    expect((await map.next()).done).toBe(true);
  }));

test.each([
  ['crash', 'DEVICE_FAULT'],
  ['hang', 'TIMEOUT'],
])('a call that makes the child %s fails alone', (word, code) =>
  using({ isolate: true, runTimeoutMs: word === 'hang' ? 500 : Infinity }, {}, async (front) => {
    const texts = words(40).with(11, word);
    expect(await outcomes(texts.map((it) => front.run(it)))).toEqual(capitals(texts).with(11, code));
    expect(front.stats().restarts).toBe(3);
  }),
);

test("the child is out of Ctrl-C's reach, but in the application's session, where the two can yield to each other", () =>
  using({ isolate: true }, {}, async (front) => {
    const groupAndSession = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(2, 4);
    const { pid } = front.stats();
    expect(groupAndSession(pid)).toEqual([String(pid), groupAndSession('self')[1]]);
  }));

test('an idle child that is killed is replaced', () =>
  using({ isolate: true }, {}, async (front) => {
    process.kill(front.stats().pid, 'SIGKILL');
    await until(() => front.state === 'restarting');
    expect([await front.run('a'), front.state]).toEqual(['A', 'ready']);
  }));
