// pinring's throughput rows, under each runtime.
import type { Case, Settings } from './probes/throughput.ts';
import type { Work } from './probes/work.job.ts';
import { digits, type Report, sizeName } from './report.ts';

export const [KIB, MIB] = [2 ** 10, 2 ** 20];
/** The least that Node's rate may be, as a share of Bun's. */
export const NODE_SHARE = 0.85;

export type Item = { work: Work; settings?: Settings; label?: string };

/** The first runtime's median for each item. The other runtime, unless `one`, is held to its share of that. */
export async function measure(report: Report, items: Item[], { one = false } = {}): Promise<number[]> {
  const cases = items.map(({ work, settings }): Case => ({ work, settings, ...report.effort }));
  const medians: number[][] = [];
  for (const runtime of report.runtimes.slice(0, one ? 1 : 2)) {
    const results = await report.probe(runtime, 'throughput', cases);
    medians.push(
      results.map(({ usPerChunk, setting, bottleneck, legUs, replayed }, i) => {
        const legs = Object.entries(legUs).map(([leg, us]) => `${leg} ${digits(us)}`);
        const name = `pinring ${runtime.name}${items[i].label ? `, ${items[i].label}` : ''}`;
        const note = `${setting}; ${Math.round(replayed * 100)}% replayed; ${bottleneck} (${legs.join(', ')})`;
        return report.add(name, items[i].work.bytes, usPerChunk, note);
      }),
    );
  }
  for (const [i, us] of medians[1]?.entries() ?? []) {
    const { work, label = 'defaults' } = items[i];
    const name = `Node's rate over Bun's, ${sizeName(work.bytes)}, ${label}`;
    report.ratio(name, medians[0][i], us, 'at least', NODE_SHARE);
  }
  return medians[0];
}
