// Draws the files that a pipeline's `trace` option writes, one above another on one time scale, as SVG.
import { readFileSync } from 'node:fs';

export interface Panel {
  title: string;
  tracePath: string;
}

export interface TimelineOptions {
  /** How many chunks to draw. Default 8. */
  chunks?: number;
  /** The index of the first, so that a warm-up can be left out. Default 0. */
  from?: number;
}

interface TraceEvent {
  ph: string;
  name: string;
  tid: number;
  ts: number;
  dur: number;
  args: { name: string; index: number; chunks: number };
}

interface Bar {
  /** Counted from the first chunk drawn. Small chunks may share a bar. */
  chunk: number;
  chunks: number;
  startMs: number;
  endMs: number;
}

interface Lanes {
  rows: { name: string; bars: Bar[] }[];
  endMs: number;
}

const LEGS = ['fill', 'copy in', 'kernel', 'copy out'];
const WIDTH = 920;
const MARGIN = 20;
const LEFT = 136;
const PLOT_WIDTH = WIDTH - LEFT - 2 * MARGIN;
const ROW_HEIGHT = 26;
const BAR_HEIGHT = 20;
const DIGIT_WIDTH = 7;
const INK = '#1f2328';
const FAINT_INK = '#59636e';
/** One for each chunk in turn. White text can be read on all of them. */
const COLOURS = ['#0969da', '#bc4c00', '#1a7f37', '#8250df'];

const round = (value: number): number => Number(value.toFixed(2));

function text(x: number, y: number, content: string, style = ''): string {
  // XML has no way to write a control character.
  const escaped = content.replace(/\p{Cc}/gu, ' ').replace(/[&<>"']/g, (it) => `&#${it.charCodeAt(0)};`);
  return `<text x="${round(x)}" y="${round(y)}"${style && ` ${style}`}>${escaped}</text>`;
}

function readEvents(path: string): TraceEvent[] {
  const json = readFileSync(path, 'utf8');
  try {
    return [...JSON.parse(json).traceEvents];
  } catch (cause) {
    throw new Error(`${path} is not a whole trace. Close its pipeline before drawing it.`, { cause });
  }
}

function readLanes(path: string, from: number, count: number): Lanes {
  const events = readEvents(path);
  const spans = events.filter(
    ({ ph, name, args }) => ph === 'X' && LEGS.includes(name) && args.index >= from && args.index < from + count,
  );
  if (spans.length === 0) throw new RangeError(`${path} has no chunk from ${from} to ${from + count - 1}.`);
  const origin = spans.reduce((least, { ts }) => Math.min(least, ts), Infinity);
  const toBar = ({ ts, dur, args }: TraceEvent): Bar => ({
    chunk: args.index - from,
    chunks: args.chunks,
    startMs: (ts - origin) / 1000,
    endMs: (ts + dur - origin) / 1000,
  });
  const rows = events
    .filter(({ name }) => name === 'thread_name')
    .sort((a, b) => a.tid - b.tid)
    .flatMap(({ tid, args }) => {
      const own = spans.filter((span) => span.tid === tid).sort((a, b) => a.ts - b.ts);
      if (own.length === 0) return [];
      return { name: own[0].name === 'fill' ? `fill, ${args.name}` : args.name, bars: own.map(toBar) };
    });
  // With one producer and one consumer, their numbers could be taken for chunks'.
  if (rows.every(({ name }) => !/ [1-9]\d*$/.test(name))) {
    for (const row of rows) row.name = row.name.replace(/(, producer)? 0$/, '');
  }
  return { rows, endMs: spans.reduce((most, span) => Math.max(most, toBar(span).endMs), 0) };
}

/** A bar's number goes inside it, or else after it, or nowhere if the next bar is too near. */
function drawBars(bars: Bar[], top: number, xOf: (ms: number) => number): string[] {
  return bars.flatMap(({ chunk, chunks, startMs, endMs }, i) => {
    const x = xOf(startMs);
    const width = Math.max(2, xOf(endMs) - x - 0.5);
    const colour = COLOURS[chunk % COLOURS.length];
    const label = chunks > 1 ? `${chunk}–${chunk + chunks - 1}` : `${chunk}`;
    const needed = label.length * DIGIT_WIDTH + 3;
    const room = i + 1 < bars.length ? xOf(bars[i + 1].startMs) - x - width : Infinity;
    const bar = `<rect x="${round(x)}" y="${top}" width="${round(width)}" height="${BAR_HEIGHT}" fill="${colour}"/>`;
    if (width >= needed) return [bar, text(x + width / 2, top + 14, label, 'fill="#fff" text-anchor="middle"')];
    return room >= needed ? [bar, text(x + width + 3, top + 14, label, `fill="${colour}"`)] : [bar];
  });
}

function ticksUpTo(endMs: number): number[] {
  const decade = 10 ** Math.floor(Math.log10(endMs / 10));
  const step = [1, 2, 5].map((it) => it * decade).find((it) => endMs / it <= 10) ?? 10 * decade;
  return Array.from({ length: Math.floor(endMs / step) + 1 }, (_, i) => Number((i * step).toPrecision(6)));
}

/** Each panel starts at its first fill. The picture has its own background, so it suits a light or a dark page. */
export function drawTimeline(panels: Panel[], { chunks = 8, from = 0 }: TimelineOptions = {}): string {
  if (panels.length === 0) throw new RangeError('A timeline needs at least one panel.');
  const all = panels.map(({ tracePath }) => readLanes(tracePath, from, chunks));
  const longestMs = Math.max(0.001, ...all.map(({ endMs }) => endMs));
  const xOf = (ms: number): number => LEFT + (ms / longestMs) * PLOT_WIDTH;
  const ticks = ticksUpTo(longestMs);
  const parts: string[] = [];
  let y = 0;
  for (const [i, { rows, endMs }] of all.entries()) {
    y += 32;
    parts.push(text(MARGIN, y, `${panels[i].title}: ${endMs.toFixed(1)} ms`, 'font-size="15" font-weight="600"'));
    y += 12;
    const grid = ticks.map((ms) => `M${round(xOf(ms))} ${y}v${rows.length * ROW_HEIGHT}`).join('');
    parts.push(`<path d="${grid}" stroke="#d1d9e0"/>`);
    for (const { name, bars } of rows) {
      parts.push(text(LEFT - 10, y + 17, name, 'text-anchor="end"'), ...drawBars(bars, y + 3, xOf));
      y += ROW_HEIGHT;
    }
  }
  for (const ms of ticks) parts.push(text(xOf(ms), y + 18, `${ms} ms`, `fill="${FAINT_INK}" text-anchor="middle"`));
  parts.push(text(MARGIN, y + 42, 'A chunk keeps its number and its colour from row to row.', `fill="${FAINT_INK}"`));
  const height = y + 42 + MARGIN;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`,
    ` font-family="Helvetica, Arial, sans-serif" font-size="12" fill="${INK}">`,
    `<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="6" fill="#fff" stroke="#d1d9e0"/>`,
    ...parts,
    '</svg>\n',
  ].join('\n');
}
