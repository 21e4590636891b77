import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { drawChart } from '../../bench/chart.ts';
import { describeConsumers } from '../../lib/cli/demo/report.ts';
import { drawTimeline } from '../../lib/cli/demo/timeline.ts';
import { onGpu, runScript, scratchFolder } from '../support/index.ts';

const scratch = scratchFolder();
afterAll(scratch.remove);

// 1,000 words, so the last of the 16 elements folds fewer than the others.
const QUICK = ['--chunks', 6, '--chunk-size', 4000, '--fill-ms', 0.2, '--kernel-ms', 0.1, '--rounds', 1];
const demo = (...args) => runScript('entry/command.js', ['demo', ...args]);

describe('the demonstration', () => {
  test('prints the device, four legs, the bound and both gates, and draws a timeline', async () => {
    const svg = join(scratch.path, 'demo.svg');
    const { status, stdout } = await demo('--rounds', 1, '--timeline', svg);
    expect(stdout).toContain(onGpu ? '(cuda:' : '(cpu:');
    expect(stdout).toContain('24 chunks of 1 MiB, 2 slots, 1 producer, 1 consumer');
    for (const leg of ['fill only', 'copy and kernel only', 'serial, on one thread', 'pipelined']) {
      expect(stdout).toMatch(new RegExp(`^${leg} +[\\d.]+ ms +[\\d.]+ ms$`, 'm'));
    }
    expect(stdout).toMatch(/Lower bound: [\d.]+ ms.*\nPipelined: +[\d.]+% \w+ the bound\n.*\nSpeed-up: +[\d.]+x/);
    expect(stdout).toMatch(/Gate 1 .*: passed\nGate 2 .*: passed/);
    expect(readFileSync(svg, 'utf8')).toMatch(/Serial \(one slot\).*>kernel<.*>7<.*Pipelined \(2 slots\).*>7</s);
    expect(status).toBe(0);
  });

  test('shares the chunks between two consumers, and its figures follow from its timings', async () => {
    const { status, stdout } = await demo(...QUICK, '--consumers', 2, '--producers', 2, '--slots', 3, '--json');
    const { settings, legs, bound, gates, ...figures } = JSON.parse(stdout);
    expect(settings).toMatchObject({ chunks: 6, chunkBytes: 4000, consumers: 2, producers: 2, slots: 3 });
    expect(figures.chunksByConsumer).toEqual([6, 6]); // the warm-up and one round
    expect(bound.totalMs).toBe(Math.max(legs.fillSplit.totalMs, legs.deviceSplit.totalMs));
    expect(figures.aboveBoundPercent).toBeCloseTo((legs.pipelined.totalMs / bound.totalMs - 1) * 100);
    expect(figures.speedUp).toBeCloseTo(legs.serial.totalMs / legs.pipelined.totalMs);
    expect(legs.fill.chunkMs).toBeCloseTo(legs.fill.totalMs / 6);
    expect(figures.consumersEffect).toContain(`to ${legs.deviceSplit.totalMs.toFixed(1)} ms`);
    expect([gates.reference.passed, gates.serial.passed, status]).toEqual([true, true, 0]);
  });

  test.each([
    [{ fillSplit: 100, device: 20, deviceSplit: 19.5 }, /shortened neither leg/],
    [{ fillSplit: 100, device: 20, deviceSplit: 11 }, /copy and kernel from 20.0 ms to 11.0 ms, but the fill/],
    [{ fillSplit: 60, device: 100, deviceSplit: 52 }, /to 52.0 ms, which lowered the bound to 60.0 ms/],
  ])('says what a second consumer did, given %j', (totalMs, sentence) => {
    expect(describeConsumers(2, totalMs)).toMatch(sentence);
  });

  test('gate 1 fails alone when both runs are wrong', async () => {
    const { status, stdout } = await demo(...QUICK, '--corrupt', 'both');
    const [, got, wanted] = /Gate 1 .*FAILED: chunk 3, element 7 is (\d+), and the CPU reference is (\d+)/.exec(stdout);
    expect(got).not.toBe(wanted);
    expect(stdout).toMatch(/Gate 2 .*: passed/);
    expect(status).toBe(1);
  });

  test('gate 2 fails alone when the serial run is wrong', async () => {
    const { status, stdout } = await demo(...QUICK, '--corrupt', 'serial');
    expect(stdout).toMatch(/Gate 1 .*: passed\nGate 2 .*FAILED: they first differ at index 55 \(chunk 3, element 7\)/);
    expect(status).toBe(1);
  });

  test('--help names the flags', async () => {
    const { status, stdout } = await demo('--help');
    expect(stdout).toMatch(/--fill-ms.*--kernel-ms.*--timeline.*--corrupt.*--json/s);
    expect(status).toBe(0);
  });

  test.each([
    ['--chunks', '0'],
    ['--chunk-size', '6'],
    ['--chunk-size', '2G'],
    ['--fill-ms', 'soon'],
    ['--corrupt', 'all'],
    ['--fast', '1'],
  ])('refuses %s %s in one line', async (flag, value) => {
    const { status, stdout, stderr } = await demo(flag, value);
    expect(stderr.trim().split('\n')).toEqual([expect.stringContaining(flag)]);
    expect([status, stdout]).toEqual([2, '']);
  });
});

describe('drawTimeline', () => {
  /** Four chunks, `everyMs` apart, each a fill of 4 ms and then a kernel of 1. */
  function traceOf(name, everyMs, producer = 'producer 0') {
    const row = (tid, name) => ({ ph: 'M', tid, name: 'thread_name', args: { name } });
    const span = (tid, name, index, startMs, ms) => {
      return { ph: 'X', tid, name, ts: (700 + startMs) * 1000, dur: ms * 1000, args: { index, chunks: 1 } };
    };
    const spans = [0, 1, 2, 3].flatMap((i) => [
      span(1, 'fill', i, i * everyMs, 4),
      span(2, 'kernel', i, i * everyMs + 4, 1),
    ]);
    const tracePath = join(scratch.path, name);
    writeFileSync(tracePath, JSON.stringify({ traceEvents: [row(2, 'kernel 0'), row(1, producer), ...spans] }));
    return { title: name, tracePath };
  }
  const barsOf = (svg) =>
    [...svg.matchAll(/<rect x="([\d.]+)" y="\d+" width="([\d.]+)"/g)].map(([, x, width]) => ({ x: +x, width: +width }));

  test('puts the panels on one scale, each from its first fill', () => {
    const svg = drawTimeline([traceOf('serial', 5), traceOf('pipelined', 4)], { chunks: 2, from: 1 });
    expect(svg).toMatch(/serial: 10.0 ms.*>fill<.*>kernel<.*pipelined: 9.0 ms/s);
    const bars = barsOf(svg);
    expect(bars).toHaveLength(8);
    const [serial, pipelined] = [bars.slice(0, 4), bars.slice(4)];
    expect(pipelined[0]).toEqual(serial[0]);
    // The second fill, against the first kernel.
    expect(serial[1].x).toBeGreaterThan(serial[2].x + serial[2].width);
    expect(pipelined[1].x).toBe(pipelined[2].x);
  });

  test('keeps titles and row names as text', () => {
    const svg = drawTimeline([{ ...traceOf('odd', 5, '<script>'), title: '<b a="1">&\u0001' }]);
    expect(svg).toContain('&#60;b a=&#34;1&#34;&#62;&#38; :');
    expect(svg).toContain('&#60;script&#62;');
  });

  test('names a trace that is unfinished or lacks the chunks', () => {
    const panel = traceOf('short', 5);
    expect(() => drawTimeline([panel], { from: 4 })).toThrow(/short has no chunk from 4/);
    writeFileSync(panel.tracePath, '{"traceEvents":[');
    expect(() => drawTimeline([panel])).toThrow(/short is not a whole trace/);
  });
});

describe('drawChart', () => {
  const row = (section, name, bytes, median) => ({ section, name, bytes, median });
  const filled = [row('fill', 'expert', 2 ** 16, 4), row('fill', 'expert', 2 ** 20, 25)];

  test("draws the expert's line, and no bars without small chunks", () => {
    const svg = drawChart(filled, 'a GPU');
    expect(svg).toContain("an expert's C++");
    expect(svg).not.toMatch(/Microseconds|NaN/);
  });

  test('draws the bars of a column on one scale', () => {
    const small = [
      row('batches', 'C++, 8 kernels, graph in order', 4096, 10),
      row('graphs', 'pinring bun, 8 kernels, in order', 4096, 20),
    ];
    const svg = drawChart([...filled, ...small], 'a GPU');
    const widths = [...svg.matchAll(/<rect x=.* width="([\d.]+)"/g)].map(([, width]) => +width);
    expect(widths).toEqual([widths[0], 2 * widths[0]]);
    expect(svg).not.toMatch(/1 kernel|NaN/);
  });
});
