// node test/media/compare.ts FOLDER: decodes JPEG files from elsewhere at full size, and lists where sharp disagrees.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onGpu } from '../support/index.ts';
import { decodeAll, meanDifference, sharp, TOLERANCE } from './pictures.ts';

async function compare(file, hardware) {
  const whole = sharp(file, { autoOrient: true, ignoreIcc: true }).toColourspace('srgb').raw();
  const { data, info } = await whole.toBuffer({ resolveWithObject: true }).catch(() => ({}));
  const { ok, images } = await decodeAll([file], { width: info?.width ?? 1, height: info?.height ?? 1, hardware });
  if (!data) return [ok[0] ? 'only pinring decodes' : 'both refuse'];
  if (!ok[0]) return ['only sharp decodes'];
  if ((await sharp(file).metadata()).space === 'cmyk') return ['both decode CMYK']; // sharp uses a profile for it
  const difference = meanDifference(images[0], data);
  return difference > TOLERANCE ? ['different', `by ${difference.toFixed(1)} levels`] : ['both alike'];
}

for (const hardware of onGpu ? [true, false] : [true]) {
  const counts = {};
  for (const name of readdirSync(process.argv[2])) {
    const [verdict, detail = ''] = await compare(readFileSync(join(process.argv[2], name)), hardware);
    counts[verdict] = (counts[verdict] ?? 0) + 1;
    if (!verdict.startsWith('both')) console.log(`${name}: ${verdict} ${detail}`);
  }
  console.log(`With hardware: ${hardware}`, counts);
}
