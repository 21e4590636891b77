// Draws boxes into a picture.
import sharp, { type Sharp } from 'sharp';

/** In the upright original's pixels. */
export interface Found {
  label: string;
  score: number;
  left: number;
  top: number;
  width: number;
  height: number;
}

const COLOURS = ['#ff3b30', '#34c759', '#0a84ff', '#ffcc00', '#bf5af2', '#5ac8fa'];

export async function draw(picture: Sharp, objects: Found[], path: string): Promise<void> {
  const { data, info } = await picture.raw().toBuffer({ resolveWithObject: true });
  const size = Math.max(12, Math.round(Math.max(info.width, info.height) / 50));
  const shapes = objects.map(({ label, score, left, top, width, height }, i) => {
    const colour = COLOURS[i % COLOURS.length];
    const text = `${label} ${score.toFixed(2)}`.replace(/[<&]/g, (it) => `&#${it.charCodeAt(0)};`);
    return `<rect x="${left}" y="${top}" width="${width}" height="${height}" fill="none" stroke="${colour}"/>
      <text x="${left + size / 3}" y="${top + size}" fill="${colour}" stroke="black" paint-order="stroke">${text}</text>`;
  });
  const style = `font-family="sans-serif" font-size="${size}" stroke-width="${size / 5}"`;
  const svg = `<svg width="${info.width}" height="${info.height}" ${style}>${shapes.join('')}</svg>`;
  await sharp(data, { raw: info })
    .composite([{ input: Buffer.from(svg) }])
    .toFile(path);
}
