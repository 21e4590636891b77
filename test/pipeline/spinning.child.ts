// Lone calls, with PINRING_SPIN set by the test. It prints what it saw.
import { deepStrictEqual } from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { pinned, pipeline } from 'pinring';

const probe = new URL('./probe.job.ts', import.meta.url);
const check = ({ output }, n, length = 16) =>
  deepStrictEqual([output.words[1], output.words.length], [n * 3000 + 3, length]);

/** Counts this thread's calls of one of the Atomics. */
function counted(name) {
  const real = Atomics[name];
  const counter = { calls: 0 };
  Atomics[name] = (...args) => {
    counter.calls++;
    return real(...args);
  };
  return counter;
}

// By a clock that stands still, every call and result is quick on any machine. Workers have clocks of their own.
function stopClock() {
  const time = performance.now();
  performance.now = () => time;
}

async function lone(pipe, count) {
  for (let n = 0; n < count; n++) check(await pipe.submit(n), n);
}

const scenarios = {
  async sleeps() {
    const pipe = await pipeline(probe, { producers: 1 });
    stopClock();
    await lone(pipe, 20);
    const waits = counted('waitAsync');
    await lone(pipe, 100);
    const { calls } = waits;
    await pipe.close();
    return { calls };
  },

  // Each surprise comes while the threads are polling, and lone calls go on after it.
  async surprises() {
    const gate = pinned(Uint32Array, 1);
    const pipe = await pipeline(probe, { producers: 3, params: { gate } });
    const surprises = [
      async () => {
        const parked = pipe.submit({ n: 1, meta: { act: 'park' } });
        const behind = pipe.submit(2);
        await sleep(20);
        Atomics.store(gate, 0, 1);
        check(await parked, 1);
        check(await behind, 2);
        gate[0] = 0;
      },
      async () => check(await pipe.submit({ n: 3, meta: { counted: 5 } }), 3, 5),
      async () => {
        const calls = Array.from({ length: 40 }, (_, n) => pipe.submit({ n, meta: n % 3 ? {} : { counted: 4 } }));
        for (const [n, result] of (await Promise.all(calls)).entries()) check(result, n, n % 3 ? 16 : 4);
      },
      async () => {
        for await (const result of pipe.run(300)) check(result, result.task);
      },
      () => Promise.all([0, 1, 2].map(() => lone(pipe, 50))),
      async () => {
        for (let n = 0; n < 20; n++) await sleep(n % 5).then(() => lone(pipe, 1));
      },
      async () =>
        deepStrictEqual((await pipe.submit({ fill: 'exit' }).catch((error) => error)).code, 'PRODUCER_FAILED'),
      async () => check(await pipe.submit({ n: 4, fill: 'thenReturn' }), 4),
    ];
    for (const surprise of surprises) {
      await lone(pipe, 100);
      await surprise();
    }
    await lone(pipe, 100);
    const { chunks } = pipe.stats();
    await pipe.close();
    return { chunks };
  },
};

console.log(JSON.stringify(await scenarios[process.argv[2]]()));
