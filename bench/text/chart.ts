// Draws MiniLM's texts a second, as a bar for each way of embedding them.
import { OURS, svg, text } from '../chart.ts';
import type { Row } from '../report.ts';

const OTHERS = '#777';
const BARS = [
  { name: /^transformers\.js$/, label: 'transformers.js, on CUDA', color: OTHERS },
  { name: /^MiniLM, sentence-transformers$/, label: 'sentence-transformers', color: OTHERS },
  { name: /^MiniLM, 1,000 callers/, label: 'pinring, 1,000 callers', color: OURS },
  { name: /^MiniLM, embed\.map/, label: 'pinring, embed.map', color: OURS },
  { name: /^MiniLM, PyTorch/, label: 'tuned PyTorch, on tokens', color: OTHERS },
];
const [LEFT, WIDTH, TOP, STEP] = [220, 420, 58, 26];

export function drawTexts(rows: readonly Row[], device: string): string {
  const bars = BARS.flatMap((bar) => {
    const row = rows.find(({ name }) => bar.name.test(name));
    return row ? { ...bar, rate: Number((1e6 / row.median).toPrecision(3)) } : [];
  });
  const most = Math.max(...bars.map(({ rate }) => rate));
  const parts = bars.flatMap(({ label, color, rate }, i) => {
    const [y, width] = [TOP + i * STEP, (WIDTH * rate) / most];
    return [
      text(LEFT - 10, y, label, 'text-anchor="end"'),
      `<rect x="${LEFT}" y="${y - 13}" width="${width.toFixed(1)}" height="17" fill="${color}"/>`,
      text(LEFT + width + 6, y, rate.toLocaleString('en')),
    ];
  });
  const title = text(16, 26, `Texts a second: all-MiniLM-L6-v2 on ${device}`, 'font-weight="bold"');
  return svg(TOP + bars.length * STEP - 6, [title, ...parts]);
}
