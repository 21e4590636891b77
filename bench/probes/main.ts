// pinring's side of the benchmark, in a process of its own so that either runtime can run it.
// Takes a probe's name and a JSON list of arguments, and prints a JSON list of what the probe gave for each.
import { synchronize } from 'pinring';
import { manyCallers, oneCaller } from './requests.ts';
import { roundTrip } from './round-trip.ts';
import { type Case, Rig, throughput } from './throughput.ts';
import { watchLoop } from './timing.ts';

/** How late a 1 ms timer is at full load, at the 99th percentile, in ms. */
async function loopDelay({ work, settings, seconds }: Case): Promise<number> {
  const rig = await Rig.open(work, settings);
  const count = await rig.countFor(seconds);
  const stopWatching = watchLoop();
  await rig.run(count);
  const delayMs = stopWatching();
  await rig.checkAndClose();
  return delayMs;
}

/** The first thing that a process does, in ms: opening a pipeline or, with no case, only the device. */
async function open(given: Case | null): Promise<number> {
  const start = performance.now();
  const rig = given ? await Rig.open(given.work, given.settings) : await synchronize();
  const ms = performance.now() - start;
  await rig?.run(8);
  await rig?.checkAndClose();
  return ms;
}

const probes = { throughput, roundTrip, loopDelay, open, manyCallers, oneCaller };
export type Probes = typeof probes;

const probe = probes[process.argv[2] as keyof Probes];
const results = [];
for (const argument of JSON.parse(process.argv[3])) results.push(await probe(argument));
console.log(JSON.stringify(results));
