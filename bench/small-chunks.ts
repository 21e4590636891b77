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
  // The ways of one body run back to back, so that a drift in the machine's speed falls on all of them.
  const items = BODIES.flatMap(({ label, work }): Item[] => {
    const looped = { ...work, body: { ...work.body, loop: true } };
    return [
      { label, work },
      { label: `${label}, loop`, work: looped },
      { label: `${label}, loop, no graphs`, work: looped, settings: { graphs: false } },
    ];
  });
  const halfRing = [BODIES[0], BODIES[3]].map(({ label, work }) => ({
    label: `${label}, 256 slots`,
    work,
    settings: { slots: 256 },
  }));
  const times = (await measure(report, [...items, ...halfRing])).slice(0, items.length);
  const [repeated, looped, direct] = [0, 1, 2].map((way) => times.filter((_, i) => i % 3 === way));
  const [one, oneApart, eight, eightApart] = repeated;
  const [oneInOrder, eightInOrder] = [expert('1 kernel, graph in order'), expert('8 kernels, graph in order')];
  const overlapping = expert('8 kernels, graphs overlapping');
  report.ratio('1 kernel, in order, over the C++ in-order graph', one, oneInOrder, 'at most', 1.15);
  report.ratio('1 kernel, apart, over the same', oneApart, oneInOrder, 'at most', 1.15);
  report.ratio('8 kernels, in order, over the C++ in-order graph', eight, eightInOrder, 'at most', 1.25);
  report.ratio('8 kernels, apart, over overlapping C++', eightApart, overlapping, 'at most', 1.5);
  report.compare('1 kernel, apart, over overlapping C++', oneApart, expert('1 kernel, graphs overlapping'));
  for (const [i, { label }] of BODIES.entries()) {
    report.compare(`${label}, repeat() over the loop`, repeated[i], looped[i]);
    report.ratio(`${label}, the loop over the same with no graphs`, looped[i], direct[i], 'at most', 1.1);
  }
}
