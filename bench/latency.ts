// The section on a lone request's round trip.
import { KIB } from './measure.ts';
import type { Trips } from './probes/round-trip.ts';
import { digits, type Report } from './report.ts';

const bytes = 4 * KIB;
/** A GPU takes about 0.3 ms for these. */
const MODEL_STEPS = 30_000;

function casesFor(count: number, rareCount: number) {
  const [poll, callback] = [{ release: 'poll' }, { release: 'callback' }] as const;
  const model = { count: count / 20, steps: MODEL_STEPS };
  const rare = { count: rareCount, pauseMs: 10, hops: true };
  return {
    submit: { count },
    'submit, by hop': { count: count / 2, hops: true },
    'submit, 1 producer': { count: count / 2, settings: { producers: 1 } },
    'submit, 12 producers': { count: count / 2, settings: { producers: 12 } },
    'submit, poll': { count: count / 2, settings: poll },
    'submit, callback': { count: count / 20, settings: callback, hops: true },
    claim: { count: count / 2, claim: true },
    'small model': { ...model, hops: true },
    'small model, poll': { ...model, settings: poll, hops: true },
    '100 a second': rare,
    '100 a second, callback': { ...rare, settings: callback },
  } satisfies Record<string, Trips>;
}

export async function latency(report: Report): Promise<void> {
  await report.peer('round_trip', { bytes: [bytes] });
  const withCopies = report.find(report.section, 'C++, two copies, median');
  const cases = report.quick ? casesFor(1000, 20) : casesFor(20_000, 100);
  const names = Object.keys(cases) as (keyof typeof cases)[];
  for (const runtime of report.runtimes) {
    const results = await report.probe(runtime, 'roundTrip', Object.values(cases));
    for (const [i, { p50, p99, cores, hops }] of results.entries()) {
      const parts = Object.entries(hops).map(([hop, us]) => `; ${hop} ${digits(us)}`);
      const note = `p99 ${digits(p99)}; ${digits(cores)} cores${parts.join('')}`;
      report.add(`${runtime.name}, ${names[i]}`, bytes, [p50], note);
    }
    const of = (name: keyof typeof cases) => results[names.indexOf(name)];
    const { name } = runtime;
    const { p50, p99 } = of('submit');
    report.ratio(`submit() over the C++ with copies, ${name}`, p50, withCopies, 'at most', name === 'bun' ? 2 : 3);
    report.target(`p99 us of submit(), ${name}`, p99, 'at most', 100);
    const more = of('100 a second').cores - of('100 a second, callback').cores;
    report.target(`cores more than with 'callback', at 100 a second, ${name}`, more, 'at most', 0.1);
    report.compare(`12 producers over 1, ${name}`, of('submit, 12 producers').p50, of('submit, 1 producer').p50);
    report.compare(`the default over 'poll', ${name}`, p50, of('submit, poll').p50);
    report.compare(`the same with a small model, ${name}`, of('small model').p50, of('small model, poll').p50);
  }
}
