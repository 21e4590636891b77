// A consumer's work waits on the host until its batch ends. A job must not be able to tell.
import { array, Stream } from 'pinring';
import { expect, test } from 'vitest';
import { latch, opener } from '../pipeline/support.ts';
import { runScript } from '../support/index.ts';

const open = opener(new URL('./gathered.job.ts', import.meta.url));
const openWith = (params) => open({ producers: 0, timeLegs: false, params });
const runChunk = async (pipe) => (await (await pipe.claim()).publish()).output.words[0];

// Each has its own process, since one raw address keeps all of a device's chunks in order.
test.each(['addressAsPointer', 'addressAsInteger', 'addressInStruct', 'addressInArray', 'addressFromExternal'])(
  'chunks that share memory stay in order: %s',
  async (body) => {
    const ran = await runScript(new URL('./gathered.child.ts', import.meta.url), [body], {
      env: { PINRING_INSPECT: '1' },
    });
    expect(ran.status, ran.stderr).toBe(0);
    expect(JSON.parse(ran.stdout)).toEqual({ outOfTurn: 0, wasReplayed: true });
  },
);

test.each([
  ['launchOnWord', 'before'],
  ['launchOnWord', 'after'],
  ['fillWord', 'before'],
  ['fillWord', 'after'],
])('%s ends a wait that began %s it, while the job blocks its thread', async (body, when) => {
  using word = array(Uint32Array, 1);
  using waiter = new Stream();
  const gate = latch();
  const pipe = await openWith({ body, word: word.share(), latch: gate.words });
  if (when === 'before') waiter.waitValue(word, 1);
  const result = runChunk(pipe);
  await gate.reached();
  if (when === 'after') waiter.waitValue(word, 1);
  await waiter.synchronize();
  gate.open();
  await result;
});

test('a job that never yields sees a kernel write to adopted host memory', async () => {
  await runChunk(await openWith({ body: 'watchAdopted' }));
});

test("the launches in graphs count toward a stream's limit, and the launch that passes it throws", async () => {
  const accepted = await runChunk(await openWith({ body: 'fillBacklog' }));
  expect(Math.abs(accepted - 2 ** 20)).toBeLessThan(4096);
}, 120_000);
