import sharp from 'sharp';

export interface Image {
  /** Rows of red, green and blue bytes. */
  pixels: Uint8Array;
  width: number;
  height: number;
}

/** Decodes any image to upright sRGB, with white behind what is transparent. A side over `maxSide` is shrunk to it. */
export async function decode(path: string, maxSide: number): Promise<Image> {
  const { data, info } = await sharp(path, { autoOrient: true })
    .resize(maxSide, maxSide, { fit: 'inside', withoutEnlargement: true })
    .flatten({ background: 'white' })
    .toColourspace('srgb')
    .raw({ depth: 'uchar' })
    .toBuffer({ resolveWithObject: true });
  if (info.channels !== 3) throw new Error(`It decodes to ${info.channels} channels, not 3.`);
  return { pixels: data, width: info.width, height: info.height };
}
