// The section on 4 KiB chunks: pinring's graphs against an expert's.
import { type Item, KIB, measure } from './measure.ts';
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
