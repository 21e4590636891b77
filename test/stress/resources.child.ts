// What a process holds and uses over time.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { runInNewContext } from 'node:vm';
import { array, pinned, pipeline, Stream, synchronize } from 'pinring';
import { trendOf } from '../../bench/soak/ledger.ts';
import { randomFrom, seed } from '../ring/seed.ts';
import { busy, check, checkReturnsTo, checkRun, collectGarbage, held, mortal, NOTHING, runCase } from './inside.ts';

const ENDS = {
  close: (pipe) => pipe.close(),
  drop() {},
  abort: (pipe) => Promise.allSettled([pipe.submit(1), pipe.abort()]),
  dropInRun: (pipe) => pipe.run(1000).next(),
  dropInLeasedMap: (pipe) => pipe.map(1000, { lease: true, ahead: 9 }).next(),
  dropLeased: (pipe) => pipe.submit(1, { lease: true }),
  dropDisposed: async (pipe) => (await pipe.claim())[Symbol.dispose](),
};

async function useOne(words, slots, end) {
  const pipe = await pipeline(busy, { producers: 1, slots, params: { words } });
  await checkRun(pipe, 3);
  await ENDS[end](pipe);
}

/** Each thread's processor time so far, in clock ticks. */
function ticksByThread() {
  const entries = readdirSync('/proc/self/task').flatMap((id) => {
    try {
      const [, thread, rest] = /^(.*\)) (.*)/.exec(readFileSync(`/proc/self/task/${id}/stat`, 'utf8'));
      const [user, system] = rest.split(' ').slice(11).map(Number);
      return [[thread, user + system]];
    } catch {
      return []; // it has just ended
    }
  });
  return new Map(entries);
}

// The best of several seconds, since the runtimes compile and collect for a while after work: Bun for 30 s.
async function idleUse(seconds) {
  let best = { share: Infinity };
  for (let tries = 0; tries < seconds && best.share >= 0.01; tries++) {
    const [ticks, before, start] = [ticksByThread(), process.cpuUsage(), performance.now()];
    await sleep(1000);
    const { user, system } = process.cpuUsage(before);
    const share = (user + system) / 1000 / (performance.now() - start);
    const used = [...ticksByThread()].map(([thread, count]) => [thread, count - (ticks.get(thread) ?? 0)]);
    if (share < best.share) best = { share, ticks: Object.fromEntries(used.filter(([, count]) => count > 0)) };
  }
  return best;
}

runCase({
  // Tiny slots share pages, and get the addresses of those before them.
  async churn(count, budgetMs) {
    const random = randomFrom(seed);
    const deadline = Date.now() + Number(budgetMs);
    const others = Object.keys(ENDS).slice(1);
    const [resident, threads] = [[], []];
    await useOne(1, 1, 'close');
    await checkReturnsTo(NOTHING);
    const { files, leasedStreams } = held();
    let closed = 0;
    for (let round = 0; closed < Number(count) && Date.now() < deadline; round++) {
      const use = (end) => useOne([1, 3, 1000, 1 << 18][random(4)], 1 + random(4), end);
      await Promise.all([
        use('close'),
        use('close'),
        use(round < 5 || round % 2 ? others[round % others.length] : 'close'),
      ]);
      closed += round < 5 || round % 2 ? 2 : 3;
      if (round % 5 < 4) continue;
      await checkReturnsTo(NOTHING, collectGarbage);
      resident.push(process.memoryUsage.rss());
      threads.push(readdirSync('/proc/self/task').length);
    }
    await checkReturnsTo({ ...NOTHING, files, leasedStreams }, collectGarbage);
    return { closed, resident: trendOf(resident, 32 << 20), threads: trendOf(threads, 4) };
  },

  // Nothing here turns the event loop or asks for a collection. Each array takes a fifth of the device.
  async droppedArrays(bytes) {
    for (let i = 0; i < 20; i++) array(Uint8Array, Number(bytes)).subarray(1, 9).fill(i);
    // Nor may they keep a pipeline from opening, although its consumer allocates on another thread.
    for (let i = 0; i < 3; i++) {
      const kept = Array.from({ length: 4 }, () => array(Uint8Array, Number(bytes)));
      await synchronize();
      kept.length = 0;
      await useOne(Number(bytes) / 8, 2, 'close');
    }
    for (let i = 0; i < 100; i++) pinned(Uint8Array, 1 + i);
    await checkReturnsTo(NOTHING, collectGarbage);
  },

  // Each pipeline takes over half of the device, and nothing here asks for a collection.
  async droppedPipelines(bytes) {
    for (const end of ['drop', 'dropInRun', 'dropInLeasedMap', 'close']) await useOne(Number(bytes) / 16, 2, end);
  },

  async droppedHandles() {
    const collected = async (isGone) => {
      for (const start = Date.now(); !isGone(); collectGarbage()) {
        check(Date.now() - start < 15_000, `${isGone} never came true.`);
        await sleep(20);
      }
    };
    const open = () => pipeline(busy, { producers: 1, slots: 2 });
    const endings = [
      (pipe) => pipe.abort(),
      (pipe) => pipe.abort(Object.assign(new Error('It refers to its pipeline.'), { pipe })),
      (pipe) => pipe.map([1, () => {}]).next(),
    ];
    const pipes = [];
    const use = (end) => open().then((pipe) => end(pipe).then(() => pipes.push(new WeakRef(pipe))));
    await Promise.all(endings.map(use));
    await collected(() => pipes.every((pipe) => !pipe.deref()));

    // A map that is dropped gives its slots back to a pipeline that lives on, and closes its source.
    const pipe = await open();
    let isClosed = false;
    function* tasks() {
      try {
        for (;;) yield 1;
      } finally {
        isClosed = true;
      }
    }
    await (async () => (await pipe.map(tasks(), { lease: true, ahead: 4 }).next()).value.release())();
    await collected(() => isClosed);
    for (const slot of await Promise.all([pipe.claim(), pipe.claim()])) slot.skip();
    await pipe.close();
  },

  // The device has room for them all, so no allocation is refused.
  async pileUp(count, turns) {
    let most = 0;
    for (let i = 0; i < Number(count); i++) {
      const last = array(Uint8Array, 16 << 20).subarray(-1);
      if (turns === 'true') await last.read();
      else for (const event = Stream.current.record(); !event.done; );
      most = Math.max(most, held().allocations);
    }
    return { most };
  },

  async collectsWithoutFlags() {
    for (let i = 0; i < 20; i++) array(Uint8Array, 1 << 20);
    return { gc: runInNewContext('typeof gc') };
  },

  // After the submit, nothing but its pending result holds the process.
  async lateResult(release) {
    const pipe = await pipeline(mortal, { producers: 1, release, params: { fillMs: [500] } });
    const flags = pinned(Int32Array, 2);
    const parked = await pipeline(busy, { producers: 1, release, params: { flags, at: 0, act: 'parked' } });
    await checkRun(pipe, 1);
    setTimeout(() => Atomics.store(flags, 1, 1), 500).unref();
    await checkRun(parked, 1);
    return { finished: true };
  },

  // The open device alone tells the driver's use from the pipelines'.
  async idle() {
    await synchronize();
    const deviceAlone = await idleUse(3);
    const pipes = await Promise.all(
      ['auto', 'callback', 'poll'].map((release) => pipeline(busy, { producers: 2, release, taskTimeoutMs: 30_000 })),
    );
    for (const pipe of pipes) await checkRun(pipe, 200);
    for (const pipe of pipes) for (let n = 0; n < 50; n++) await pipe.submit(n);
    const use = await idleUse(60);
    for (const pipe of pipes) await checkRun(pipe, 10);
    return { ...use, deviceAlone };
  },

  async ring(words, slots) {
    const options = { producers: 1, slots: Number(slots), params: { words: Number(words) } };
    const { code, message } = await pipeline(busy, options).catch((error) => error);
    const peakBytes = process.resourceUsage().maxRSS * 1024;
    await useOne(16, 2, 'close');
    return { code, message, peakBytes };
  },
});
