// `release: 'auto'`. Threads spin only on three or more cores, so these tests decide that themselves.
import { expect, test } from 'vitest';
import { Pace } from '../../lib/pipeline/app/slots/pace.ts';
import { runScript } from '../support/index.ts';

async function reportOf(scenario, spin) {
  const child = new URL('./spinning.child.ts', import.meta.url);
  const { status, stdout, stderr } = await runScript(child, [scenario], { env: { PINRING_SPIN: spin } });
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

test('a steady caller is not put to sleep, unless there are too few cores', async () => {
  expect((await reportOf('sleeps', '1')).calls).toBe(0);
  expect((await reportOf('sleeps', '0')).calls).toBeGreaterThan(0);
});

test('polling gives way to a slow chunk, counted outputs, load, pauses and lost producers', async () => {
  expect((await reportOf('surprises', '1')).chunks).toBe(1414);
});

/** The pace after calls that each wait and then pause for these times. */
function paceOf(...calls) {
  const pace = new Pace();
  let time = 0;
  for (const [count, waitMs, gapMs] of calls) {
    for (let i = 0; i < count; i++, time += waitMs + gapMs) {
      pace.called(time);
      pace.answered(time + waitMs);
    }
  }
  return { polls: pace.pollMs > 0, keepsAwake: pace.awakeMs > 0 };
}

test('polling resumes when only the sleeping keeps the waits long, and costs little when it is not that', () => {
  function pollsIn1000(awakeWaitMs, asleepWaitMs) {
    const pace = new Pace();
    let [time, polls] = [0, 0];
    for (let call = -20; call < 1000; call++) {
      pace.called(time);
      if (call >= 0 && pace.pollMs > 0) polls++;
      time += call < 0 ? 6 : pace.pollMs > 0 ? awakeWaitMs : asleepWaitMs;
      pace.answered(time);
      time += 0.05;
    }
    return polls;
  }
  expect(pollsIn1000(0.5, 1.8)).toBeGreaterThan(900);
  expect(pollsIn1000(1.8, 1.8)).toBeLessThan(60);
  expect(pollsIn1000(6, 6)).toBe(0);
});

test.each([
  ['steady and quick', [[20, 0.03, 0.01]], true, true],
  ['steady, with a small model', [[20, 0.6, 0.1]], true, true],
  ['steady, with work of its own between calls', [[20, 0.6, 0.7]], true, true],
  ['steady, with a large model', [[20, 5, 0.1]], false, false],
  ['steady, and just too slow', [[60, 2, 0.1]], false, false],
  ['rare and quick', [[20, 0.2, 10]], true, false],
  ['rare, with a small model', [[20, 0.6, 10]], false, false],
  [
    'steady but for one pause',
    [
      [20, 0.03, 0.01],
      [1, 100, 100],
      [1, 0.03, 0.01],
    ],
    true,
    true,
  ],
])('the pace of calls that are %s', (_, calls, polls, keepsAwake) => {
  expect(paceOf(...calls)).toEqual({ polls, keepsAwake });
});
