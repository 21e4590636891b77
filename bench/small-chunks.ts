// The sections on 4 KiB chunks: pinring's graphs against an expert's, and the round trip.
import { type Item, KIB, measure, NODE_SHARE } from './measure.ts';
import type { Report } from './report.ts';

const bytes = 4 * KIB;

const BODIES = [
  { label: '1 kernel, in order', work: { bytes, body: { kernels: 1 } } },
  { label: '1 kernel, apart', work: { bytes, body: { kernels: 1, apart: true } } },
  { label: '8 kernels, in order', work: { bytes, body: { kernels: 8 } } },
  { label: '8 kernels, apart', work: { bytes, body: { kernels: 8, apart: true } } },
  { label: 'changing scalar', work: { bytes, body: { kernels: 1, changing: 'scalar' } } },
  { label: 'changing length', work: { bytes, body: { kernels: 1, changing: 'length' } } },
] satisfies Item[];

export async function graphs(report: Report): Promise<void> {
  await report.peer('graphs', { bytes: [bytes] });
  const expert = (row: string): number => report.find(report.section, `C++, ${row}`);
  // Each pair runs back to back, so that a drift in the machine's speed falls on both.
  const pairs = BODIES.flatMap((item) => [
    item,
    { ...item, settings: { graphs: false }, label: `${item.label}, no graphs` },
  ]);
  const times = await measure(report, pairs);
  const [ours, direct] = [0, 1].map((side) => times.filter((_, i) => i % 2 === side));
  const [one, oneApart, eight, eightApart] = ours;
  report.ratio(
    '1 kernel, in order, over the C++ in-order graph',
    one,
    expert('1 kernel, graph in order'),
    'at most',
    2,
  );
  report.ratio('1 kernel, apart, over the same', oneApart, expert('1 kernel, graph in order'), 'at most', 2);
  report.ratio(
    '8 kernels, in order, over the C++ in-order graph',
    eight,
    expert('8 kernels, graph in order'),
    'at most',
    1.25,
  );
  report.ratio('8 kernels, the rate apart over the rate in order', eight, eightApart, 'at least', 2);
  report.compare('1 kernel, apart, over overlapping C++', oneApart, expert('1 kernel, graphs overlapping'));
  report.compare('8 kernels, apart, over overlapping C++', eightApart, expert('8 kernels, graphs overlapping'));
  for (const [i, { label }] of BODIES.entries()) {
    report.ratio(`${label}, over the same with no graphs`, ours[i], direct[i], 'at most', 1.1);
  }
}

export async function latency(report: Report): Promise<void> {
  await report.peer('round_trip', { bytes: [bytes] });
  const withCopies = report.find(report.section, 'C++, two copies, median');
  const modes = ['poll', 'callback'] as const;
  const cases = modes.map((release) => ({
    work: { bytes, both: true },
    settings: { release },
    seconds: 0,
    samples: report.quick ? 1000 : 20_000,
  }));
  const medians: number[] = [];
  for (const runtime of report.runtimes) {
    const results = await report.probe(runtime, 'roundTrip', cases);
    for (const [i, { p50, p99 }] of results.entries()) {
      report.add(`${runtime.name}, ${modes[i]}, median`, bytes, [p50]);
      report.add(`${runtime.name}, ${modes[i]}, p99`, bytes, [p99]);
    }
    const [{ p50, p99 }] = results;
    medians.push(p50);
    report.ratio(`median with 'poll' over the C++ with copies, ${runtime.name}`, p50, withCopies, 'at most', 1.5);
    report.target(`p99 us with 'poll', ${runtime.name}`, p99, 'at most', 60);
  }
  if (medians.length > 1)
    report.ratio("Node's rate over Bun's, 'poll'", medians[0], medians[1], 'at least', NODE_SHARE);
}
