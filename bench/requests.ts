// The section on the batcher.
import { digits, type Report } from './report.ts';

export async function batcher(report: Report): Promise<void> {
  for (const runtime of report.runtimes) {
    const { name } = runtime;
    const [{ usPerItem, delayMs, meanBatch }] = await report.probe(runtime, 'manyCallers', [report.effort]);
    const us = report.add(`${name}, 1,000 callers, an item`, 0, usPerItem, `mean batch ${digits(meanBatch)}`);
    report.target(`items a second, ${name}`, 1e6 / us, 'at least', 500_000);
    report.target(`p99 delay of the event loop in ms, ${name}`, delayMs, 'at most', 2);
    const [medians] = await report.probe(runtime, 'oneCaller', [report.effort]);
    for (const { release, call, submit } of medians) {
      const ours = report.add(`${name}, ${release}, one caller`, 0, [call]);
      const base = report.add(`${name}, ${release}, submit()`, 0, [submit]);
      report.ratio(`one caller over submit(), ${name}, ${release}`, ours, base, 'at most', 1.3);
    }
  }
}
