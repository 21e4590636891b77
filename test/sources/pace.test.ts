import { pace } from 'pinring';
import { afterEach, expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';

const realNow = performance.now;
afterEach(() => {
  performance.now = realNow;
});

/** Stops the clock. It then moves only when the test sets it. */
function stopClock() {
  const clock = { ms: 0 };
  performance.now = () => clock.ms;
  return clock;
}
const next = async (ticks) => (await ticks.next()).value;

test.each([1000, 100])('at %i a second no tick is early, and none drifts', async (perSecond) => {
  const ticks = [];
  for await (const tick of pace(perSecond, { count: 12 })) {
    expect(performance.now()).toBeGreaterThanOrEqual(tick.dueMs);
    ticks.push(tick);
  }
  expect(ticks.map(({ index }) => index)).toEqual([...Array(12).keys()]);
  expect(ticks[11].dueMs - ticks[0].dueMs).toBeCloseTo(11_000 / perSecond, 6);
});

test('ticks wait for a busy reader', async () => {
  const clock = stopClock();
  const ticks = pace(100);
  await next(ticks);
  clock.ms = 45;
  for (const index of [1, 2, 3, 4]) expect(await next(ticks)).toEqual({ index, dueMs: index * 10, dropped: 0 });
});

test('a busy reader loses all ticks but the newest, and the last', async () => {
  const clock = stopClock();
  const ticks = pace(100, { count: 10, whenBusy: 'drop' });
  await next(ticks);
  clock.ms = 45;
  expect(await next(ticks)).toEqual({ index: 4, dueMs: 40, dropped: 3 });
  clock.ms = 59;
  expect(await next(ticks)).toEqual({ index: 5, dueMs: 50, dropped: 0 });
  clock.ms = 1000;
  expect(await next(ticks)).toEqual({ index: 9, dueMs: 90, dropped: 3 });
  expect((await ticks.next()).done).toBe(true);
});

test('a late timer drops nothing', async () => {
  const clock = stopClock();
  const ticks = pace(100, { whenBusy: 'drop' });
  await next(ticks);
  const waiting = next(ticks);
  await new Promise((resolve) => setImmediate(resolve));
  clock.ms = 45;
  expect((await waiting).index).toBe(1);
  for (const index of [2, 3, 4]) expect(await next(ticks)).toEqual({ index, dueMs: index * 10, dropped: 0 });
});

test('a rate of Infinity neither waits nor drops', async () => {
  const clock = stopClock();
  const ticks = pace(Infinity, { whenBusy: 'drop' });
  await next(ticks);
  clock.ms = 7;
  expect(await next(ticks)).toEqual({ index: 1, dueMs: 7, dropped: 0 });
});

test('a signal ends a long wait with its reason', async () => {
  const stop = new AbortController();
  const ticks = pace(1e-9, { signal: stop.signal });
  await next(ticks);
  setImmediate(() => stop.abort(new Error('enough')));
  expect((await failureOf(ticks.next())).message).toBe('enough');
});

test('misuse is refused at once', () => {
  for (const rate of [0, -1, Number.NaN]) expect(() => pace(rate)).toThrow(RangeError);
  expect(() => pace('60')).toThrow(TypeError);
  expect(() => pace(60, { count: 1.5 })).toThrow(/count/);
  expect(() => pace(60, { whenBusy: 'skip' })).toThrow(/'wait', 'drop'/);
  expect(() => pace(60, { drop: true })).toThrow(/no option 'drop'/);
});
