// test/property/model.test.ts checks chunks.repeat() on random bodies.
import { expect, test } from 'vitest';
import { failureOf } from '../support/index.ts';
import { jobNamed, opener, upTo } from './support.ts';

const open = opener(jobNamed('repeat'));
const [LAPS, SLOTS] = [16, 64];

/** The first item changes only in the last lap, when the body has long queued the same. Gives the body's calls. */
async function runLaps(way) {
  const pipe = await open({ producers: 0, slots: SLOTS, params: way });
  for (const lap of upTo(LAPS)) {
    const slots = upTo(SLOTS).map(() => pipe.tryClaim());
    const expected = slots.map(({ input }, i) => {
      const first = lap === LAPS - 1 ? i : 0;
      // The same number of elements, in one item or in two.
      for (const item of i % 24 < 20 ? [[first, i, lap]] : [[first], [i, lap]]) input.rows.push(item);
      return first * (way === 'host' ? 2 : 1) + i + lap;
    });
    // Published last to first, the chunks become ready together.
    const results = await Promise.all(slots.toReversed().map((slot) => slot.publish()));
    expect(results.map(({ output }) => output.sum[0]).reverse()).toEqual(expected);
  }
  return (await pipe.close())[0];
}

test('a body is repeated on ragged fields, unless it reads their items on the host', async () => {
  expect(await runLaps('device')).toBeLessThan(0.8 * LAPS * SLOTS);
  expect(await runLaps('host')).toBe(LAPS * SLOTS);
});

test.each([
  ['throw', /boom/],
  ['no function', /repeat\(\)'s body must be a function/],
])('a mistake ends the pipeline with its cause: %s', async (way, message) => {
  expect(await failureOf(runLaps(way))).toMatchObject({
    code: 'CONSUMER_FAILED',
    message: expect.stringMatching(message),
  });
});
