// Draws throughput against chunk size, and below it the time of a small chunk.
import { digits, type Row, sizeName } from './report.ts';

export const OURS = '#0a7d3c';
const EXPERT = '#6b3fa0';
const LINES = [
  { section: 'in', name: 'limit', label: 'pinned copies only', color: '#777', dashed: true },
  { section: 'fill', name: 'pinring bun', label: 'pinring', color: OURS },
  { section: 'fill', name: 'expert', label: "an expert's C++", color: EXPERT },
  { section: 'cupy', name: 'cupy', label: 'CuPy, threads', color: '#1f66c1' },
  { section: 'seed', name: 'textbook', label: 'C++, one producer', color: '#c26a00' },
  { section: 'loader', name: 'dataloader', label: 'PyTorch DataLoader', color: '#b3261e' },
];
const BARS = [
  { name: 'C++, KERNELS, plain launches', label: 'C++, plain launches', color: EXPERT },
  { name: 'C++, KERNELS, graph in order', label: 'C++, graphs in order', color: EXPERT },
  { name: 'pinring bun, KERNELS, in order', label: 'pinring, in order', color: OURS },
  { name: 'C++, KERNELS, graphs overlapping', label: 'C++, graphs overlapping', color: EXPERT },
  { name: 'pinring bun, KERNELS, apart', label: 'pinring, no shared array', color: OURS },
];
const [LEFT, RIGHT, TOP, BOTTOM] = [56, 560, 50, 300];
const [BARS_TOP, BAR_STEP, BAR_WIDTH] = [360, 20, 190];

const rate = ({ bytes, median }: Row): number => bytes / median / 1000;
export const text = (x: number, y: number, words: string, more = ''): string =>
  `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${more}>${words.replace(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</text>`;

export function svg(height: number, parts: string[]): string {
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 ${height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="720" height="${height}" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}

/** Each column has its own scale. Nothing is drawn if no such row was measured. */
function drawBars(rows: readonly Row[]): string[] {
  const yOf = (i: number): number => BARS_TOP + (i + 2) * BAR_STEP;
  const columns = ['1 kernel', '8 kernels'].flatMap((kernels, column) => {
    const times = BARS.map(
      ({ name }) => rows.find((row) => row.name === name.replace('KERNELS', kernels))?.median ?? 0,
    );
    const left = 230 + column * (BAR_WIDTH + 50);
    const bars = times.flatMap((us, i) => {
      if (us === 0) return [];
      const width = (BAR_WIDTH * us) / Math.max(...times);
      const bar = `<rect x="${left}" y="${yOf(i) - 11}" width="${width.toFixed(1)}" height="13" fill="${BARS[i].color}"/>`;
      return [bar, text(left + width + 5, yOf(i), digits(us))];
    });
    return bars.length > 0 ? [text(left, yOf(-1), `${kernels} a chunk`), ...bars] : [];
  });
  if (columns.length === 0) return [];
  const title = text(
    LEFT,
    BARS_TOP,
    'Microseconds for a 4 KiB chunk, not filled (less is better)',
    'font-weight="bold"',
  );
  return [title, ...BARS.map(({ label }, i) => text(LEFT, yOf(i), label)), ...columns];
}

export function drawChart(rows: readonly Row[], device: string): string {
  const lines = LINES.map((line) => ({
    ...line,
    points: rows.filter(({ section, name }) => section === line.section && name === line.name),
  })).filter(({ points }) => points.length > 0);
  const all = lines.flatMap(({ points }) => points);
  const sizes = [...new Set(all.map(({ bytes }) => bytes))];
  const most = Math.ceil(Math.max(1, ...all.map(rate)) / 10) * 10;
  const [first, last] = [Math.min(...sizes), Math.max(...sizes)];
  const x = (bytes: number): number => LEFT + ((RIGHT - LEFT) * Math.log(bytes / first)) / Math.log(last / first);
  const y = (gbPerSecond: number): number => BOTTOM - ((BOTTOM - TOP) * gbPerSecond) / most;

  const parts = [text(LEFT, 26, `GB/s into ${device}, each chunk filled by a memory copy`, 'font-weight="bold"')];
  for (let tick = 0; tick <= most; tick += 10) {
    parts.push(
      `<path d="M${LEFT} ${y(tick)}H${RIGHT}" stroke="#e4e4e4"/>`,
      text(LEFT - 8, y(tick) + 4, `${tick}`, 'text-anchor="end"'),
    );
  }
  for (const bytes of sizes) parts.push(text(x(bytes), BOTTOM + 20, sizeName(bytes), 'text-anchor="middle"'));
  let labelY = -Infinity;
  const endOf = ({ points }: (typeof lines)[number]): number => y(rate(points[points.length - 1]));
  for (const line of lines.toSorted((a, b) => endOf(a) - endOf(b))) {
    const path = line.points.map((row) => `${x(row.bytes).toFixed(1)},${y(rate(row)).toFixed(1)}`).join(' ');
    const style = `fill="none" stroke="${line.color}" stroke-width="2.5"${line.dashed ? ' stroke-dasharray="5 4"' : ''}`;
    labelY = Math.max(labelY + 16, endOf(line) + 4);
    parts.push(`<polyline points="${path}" ${style}/>`, text(RIGHT + 8, labelY, line.label, `fill="${line.color}"`));
  }
  const bars = drawBars(rows);
  const height = bars.length > 0 ? BARS_TOP + (BARS.length + 2) * BAR_STEP : 336;
  return svg(height, [...parts, ...bars]);
}
