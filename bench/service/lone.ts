// Where a lone call's time goes: in the service, and in a bare pipeline around the same model.
import { readdirSync, readFileSync } from 'node:fs';
import { pipeline, type Service } from 'pinring';
import { percentile, watchLoop } from '../probes/timing.ts';
import { type Case, check, type Timing } from './load.ts';

const CALLS = 1000;

const us = (ms: number): string => (ms * 1000).toFixed(0);

/** How often each of a process's threads has slept, by its id and name. */
function sleepsOf(pid: number | null): Map<string, number> {
  const sleeps = new Map<string, number>();
  for (const id of pid ? readdirSync(`/proc/${pid}/task`) : []) {
    try {
      const status = readFileSync(`/proc/${pid}/task/${id}/status`, 'utf8');
      const name = id !== String(pid) ? /Name:\s(.*)/.exec(status)?.[1] : 'main';
      sleeps.set(
        `${id}/${pid === process.pid ? '' : "child's "}${name}`,
        Number(/^voluntary\D+(\d+)/m.exec(status)?.[1]),
      );
    } catch {
      // The thread has just ended.
    }
  }
  return sleeps;
}

/** The spread of the calls' times, and the threads that slept for them. In the quick regime none does. */
async function timeCalls(call: (at: number) => Promise<void>, child: number | null) {
  const sleeps = () => new Map([...sleepsOf(process.pid), ...sleepsOf(child)]);
  const before = sleeps();
  const times: number[] = [];
  while (times.length < CALLS) {
    const start = performance.now();
    await call(times.length);
    times.push(performance.now() - start);
  }
  const sleepers = [...sleeps()].flatMap(([thread, count]) => {
    const each = (count - (before.get(thread) ?? 0)) / CALLS;
    return each < 0.1 ? [] : `${thread.replace(/^\d+\//, '')} ${each.toFixed(1)}`;
  });
  const meanMs = times.reduce((sum, it) => sum + it) / CALLS;
  const spread = [0.1, 0.5, 0.9, 0.99].map((share) => us(percentile(times, share))).join('/');
  return {
    us: times.map((ms) => ms * 1000),
    meanMs,
    note: `mean ${us(meanMs)}, p10/50/90/99 ${spread} us; sleeps a call: ${sleepers.join(', ') || 'none'}`,
  };
}

export async function inService(served: Service, cases: Case[]): Promise<Timing> {
  async function call(at: number): Promise<void> {
    const each = cases[at % cases.length];
    check(each, await served.run(each.inputs));
  }
  await timeCalls(call, null);
  const before = served.stats();
  const stopWatching = watchLoop();
  const { meanMs, note, us: times } = await timeCalls(call, before.pid);
  const delayMs = stopWatching();
  const after = served.stats();
  const [queued, running] = (['waitingMs', 'runningMs'] as const).map((it) => (after[it].sum - before[it].sum) / CALLS);
  const parts = `queue ${us(queued)}, engine ${us(running)}, call and answer ${us(meanMs - queued - running)} us`;
  return { us: times, delayMs, note: `${parts}; ${note}` };
}

/** What the engine's time cannot go below. The device's legs come from a second pass, since timing them slows a run. */
export async function inPipeline(path: string, cases: Case[]): Promise<Timing> {
  async function pass(timeLegs: boolean) {
    const options = {
      params: { path, maxItems: 256 },
      producers: 0,
      release: 'poll',
      zeroOutput: false,
      timeLegs,
    } as const;
    const job = new URL('../models/encoder.job.ts', import.meta.url);
    await using pipe = await pipeline<typeof import('../models/encoder.job.ts')>(job, options);
    async function call(at: number): Promise<void> {
      const each = cases[at % cases.length];
      const ids = each.inputs.ids.data as Int32Array;
      const slot = await pipe.claim();
      slot.input.ids.set(ids);
      const { vector } = (await slot.publish({ ids: ids.length })).output;
      check(each, { vector: { data: vector, shape: [1, vector.length] } });
    }
    await timeCalls(call, null);
    return { ...(await timeCalls(call, null)), ...pipe.stats() };
  }
  const { us: times, note } = await pass(false);
  const { legMs, chunks } = await pass(true);
  const legs = (['copyIn', 'kernel', 'copyOut'] as const).map((leg) => `${leg} ${us(legMs[leg] / chunks)}`);
  return { us: times, note: `${legs.join(', ')} us; ${note}` };
}
