import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { canDecode, sharp } from '../media/pictures.ts';
import { canRunModels } from '../models/support.ts';
import { runScript, scratchFolder } from '../support/index.ts';

// Strokes in a box of 12 by 20, since a machine may have no fonts.
const GLYPHS = {
  A: 'M0 20L6 0L12 20M2 14H10',
  D: 'M0 0V20H4C15 20 15 0 4 0Z',
  E: 'M11 0H0V20H11M0 10H10',
  H: 'M0 0V20M12 0V20M0 10H12',
  L: 'M0 0V20H11',
  M: 'M0 20V0L6 16L12 0V20',
  N: 'M0 20V0L12 20V0',
  P: 'M0 20V0H6C14 0 14 11 6 11H0',
  R: 'M0 20V0H6C14 0 14 10 6 10H0M6 10L12 20',
  T: 'M0 0H12M6 0V20',
  2: 'M1 4C2 -2 13 -1 11 7L0 20H12',
  4: 'M9 20V0L0 14H12',
  7: 'M0 0H12L4 20',
};

function draw(lines, degrees = 0) {
  const paths = lines.flatMap((line, row) =>
    [...line].map((each, i) => `<path transform="translate(${50 + 17 * i} ${60 + 55 * row})" d="${GLYPHS[each]}"/>`),
  );
  const style = `fill="none" stroke="black" stroke-width="2.4" stroke-linecap="square" stroke-linejoin="bevel"`;
  const svg = `<svg width="320" height="240"><g ${style} transform="rotate(${degrees} 160 120)">${paths.join('')}</g></svg>`;
  return sharp(Buffer.from(svg));
}

const folder = scratchFolder();
afterAll(folder.remove);

test.skipIf(!canDecode || !canRunModels)(
  'drawn text comes back',
  async () => {
    const [level, slanted, broken] = ['level.png', 'slanted.jpg', 'broken.jpg'].map((name) => join(folder.path, name));
    await draw(['LETTER', 'HAMMER', '4772']).toFile(level);
    // Stored on its side, as a camera does.
    const upright = await draw(['PLANET', 'THREAD'], 8).flatten({ background: 'white' }).png().toBuffer();
    const jpeg = await sharp(upright).rotate(-90).withMetadata({ orientation: 6 }).jpeg().toBuffer();
    writeFileSync(slanted, jpeg);
    writeFileSync(broken, jpeg.subarray(0, -200));

    const ran = await runScript('examples/ocr/main.ts', [level, broken, slanted, '--size', 320]);
    expect(ran.stdout.split('\n'), ran.stderr).toEqual([
      `== ${level}`,
      'LETTER',
      'HAMMER',
      '4772',
      `== ${slanted}`,
      'PLANET',
      'THREAD',
      '',
    ]);
    expect(ran.stderr).toContain(`Cannot read ${broken}: it is cut short`);
    expect(ran.status).toBe(1);
  },
  60_000,
);
