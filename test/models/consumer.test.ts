// Models in a pipeline's consumer: whose chunk a refused run fails, and whose answer is whose behind a batcher.
import { describe, expect, test } from 'vitest';
import { opener, sharedWords, upTo } from '../pipeline/support.ts';
import { failureOf, until } from '../support/index.ts';
import { canRunModels } from './support.ts';

const open = opener(new URL('./consumer.job.ts', import.meta.url));
const first = (answer) => answer.then(({ output }) => output.y[0]).catch(({ code }) => code);
const parts = async (call, ids) => (await Promise.all(ids.map((id) => call(id)))).map(({ output }) => [...output.y]);

describe.skipIf(!canRunModels)('a model in a consumer', () => {
  test.each(['direct', 'kernel', 'counted'])('fails only the chunks that it refuses (%s)', async (way) => {
    const pipe = await open({ params: { way }, slots: 16 });
    const ids = upTo(200).map((i) => (i % 7 === 3 ? 99 : i % 10));
    const answers = await Promise.all(ids.map((id) => first(pipe.submit(id))));
    expect(answers).toEqual(ids.map((id) => (id === 99 ? 'MODEL_FAILED' : 100 + id)));
    await pipe.close();
  });

  test('fails only the item that it refuses, behind a batcher', async () => {
    const call = (await open({ params: {} })).batcher({ maxItems: 8 });
    expect(await Promise.all([1, 2, 99, 4, 5].map((id) => first(call(id))))).toEqual([
      101,
      102,
      'MODEL_FAILED',
      104,
      105,
    ]);
  });

  test.each(['direct', 'trimmed'])('answers rightly with too small a maxItems (%s)', async (way) => {
    const call = (await open({ params: { way } })).batcher({ maxItems: 4 });
    expect(await parts(call, [1, 2, 3])).toEqual([[101], [102], [103]]);
    expect(await parts(call, [4])).toEqual([[104]]);
  });

  test('that runs whole slots needs the right maxItems', async () => {
    const pipe = await open({ params: { isWhole: true } });
    expect(await parts(pipe.batcher({ maxItems: 8 }), [1, 2, 3])).toEqual([[101], [102], [103]]);
    expect((await failureOf(parts(pipe.batcher({ maxItems: 4 }), [1, 2, 3]))).message).toMatch(/Set maxItems/);
  });

  test('is stopped by abort()', async () => {
    const started = sharedWords(1);
    const pipe = await open({ params: { way: 'loop', started } });
    const endless = failureOf(pipe.submit(2 ** 40));
    await until(() => Atomics.load(started, 0) > 0);
    await pipe.abort();
    expect((await endless).code).toBe('ABORTED');
    // The run has ended once the process uses no more processor time.
    let before = process.cpuUsage();
    let at = performance.now();
    await until(() => {
      const passedMs = performance.now() - at;
      if (passedMs < 200) return false;
      const { user } = process.cpuUsage(before);
      [before, at] = [process.cpuUsage(), performance.now()];
      return user / 1000 < passedMs / 10;
    });
  });
});
