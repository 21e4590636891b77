// How a segment's samples become an upright picture in its right colours.
import { bytesOf } from '../../../device/elements.ts';
import { type Codec, kindName } from '../codecs.ts';
import { unsupported } from './failures.ts';

/** What a key frame's headers say. `matrix` and `transfer` are the numbers of ITU-T H.273. */
export interface Header {
  /** Equal for two key frames only if all else here, and their size, is. */
  signature: string;
  bits: number;
  /** 0 for grey, and 1 to 3 for 4:2:0, 4:2:2 and 4:4:4. */
  chroma: number;
  matrix: number;
  transfer: number;
  isFullRange: boolean;
  pixelAspect?: number;
}

/** What the container says, which describes the first key frame. */
export interface TrackHints {
  matrix: string | undefined;
  isFullRange: boolean;
  isHdr: boolean;
  pixelAspect: number;
  /** EXIF's */
  orientation: number;
}

export interface Format extends Required<Header> {
  codec: Codec;
  /** Such as `'HEVC 10-bit 4:2:2'`. */
  name: string;
  orientation: number;
}

const UNSPECIFIED = 2;
const MATRIX_NUMBERS: Record<string, number> = { rgb: 0, bt709: 1, bt470bg: 5, smpte170m: 6, 'bt2020-ncl': 9 };
const [PQ, HLG] = [16, 18];
const BT_601 = [0.299, 0.114];
// The shares of red and blue in luma. With no matrix named, ffmpeg takes BT.601, and so it wrote most such files.
const LUMA_SHARES: Record<number, number[]> = {
  1: [0.2126, 0.0722],
  [UNSPECIFIED]: BT_601,
  4: [0.3, 0.11],
  5: BT_601,
  6: BT_601,
  7: [0.212, 0.087],
  9: [0.2627, 0.0593],
};

/** `isLikeFirst` tells whether the header is the one that the container describes. */
export function formatOf(codec: Codec, header: Header, hints: TrackHints, isLikeFirst: boolean): Format {
  const name = kindName(codec, header.bits) + [' grey', '', ' 4:2:2', ' 4:4:4'][header.chroma];
  if (hints.isHdr || header.transfer === PQ || header.transfer === HLG) {
    throw unsupported(
      "It is HDR, which would look grey. Map its tones to BT.709 first, as ffmpeg's tonemap filter does.",
    );
  }
  const isHinted = header.matrix === UNSPECIFIED && isLikeFirst && hints.matrix;
  const matrix = isHinted ? MATRIX_NUMBERS[hints.matrix as string] : header.matrix;
  if (!LUMA_SHARES[matrix] || header.chroma === 0) {
    throw unsupported(`It is ${name} with colour matrix ${matrix}. Encode it again with \`-pix_fmt yuv420p\`.`);
  }
  const isFullRange = header.isFullRange || (isLikeFirst && hints.isFullRange);
  const pixelAspect = (isLikeFirst ? undefined : header.pixelAspect) || hints.pixelAspect || 1;
  return { ...header, codec, name, matrix, isFullRange, pixelAspect, orientation: hints.orientation };
}

/** The Appearance of native/media/video_frame.h, for samples of `bits` bits that are stored `shift` bits higher. */
export function appearanceOf(format: Format, bits: number, shift: number): Uint8Array {
  const [red, blue] = LUMA_SHARES[format.matrix];
  const green = 1 - red - blue;
  const unit = 2 ** (bits - 8 + shift);
  const whole = (2 ** bits - 1) * 2 ** shift;
  const [black, lumaSpan, chromaSpan] = format.isFullRange ? [0, whole, whole] : [16 * unit, 219 * unit, 224 * unit];
  const rows = [
    [0, 2 * (1 - red)],
    [(-2 * blue * (1 - blue)) / green, (-2 * red * (1 - red)) / green],
    [2 * (1 - blue), 0],
  ].flatMap(([fromBlue, fromRed]) => {
    const [y, u, v] = [255 / lumaSpan, (255 * fromBlue) / chromaSpan, (255 * fromRed) / chromaSpan];
    return [y, u, v, -y * black - (u + v) * 128 * unit];
  });
  return bytesOf(Float32Array.of(...rows, format.pixelAspect, format.orientation));
}
