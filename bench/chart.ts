// Draws throughput against chunk size.
import { type Row, sizeName } from './report.ts';

const LINES = [
  { section: 'in', name: 'limit', label: 'pinned copies only', color: '#777', dashed: true },
  { section: 'fill', name: 'pinring bun', label: 'pinring', color: '#0a7d3c' },
  { section: 'fill', name: 'cupy', label: 'CuPy, threads', color: '#1f66c1' },
  { section: 'fill', name: 'textbook', label: 'textbook CUDA C++', color: '#c26a00' },
  { section: 'fill', name: 'dataloader', label: 'PyTorch DataLoader', color: '#b3261e' },
];
const [LEFT, RIGHT, TOP, BOTTOM] = [56, 560, 50, 300];

const rate = ({ bytes, median }: Row): number => bytes / median / 1000;
const text = (x: number, y: number, words: string, more = ''): string =>
  `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${more}>${words.replace(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</text>`;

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
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 336" font-family="sans-serif" font-size="13" fill="#222">
<rect width="720" height="336" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}
