// Reads a picture of any format for an image decoder.
import { readFileSync } from 'node:fs';
import sharp from 'sharp';

/** The decoder takes JPEG and PPM, so sharp turns the rest into PPM. */
export async function readPicture(path: string): Promise<Uint8Array> {
  const file = readFileSync(path);
  if (file[0] === 0xff && file[1] === 0xd8) return file;
  const opaque = sharp(file, { autoOrient: true }).flatten({ background: 'white' });
  const { data, info } = await opaque.raw().toBuffer({ resolveWithObject: true });
  return Buffer.concat([Buffer.from(`P6 ${info.width} ${info.height} 255\n`), data]);
}
