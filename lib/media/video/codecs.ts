// The codecs that videoFrames() reads, and which of them a device decodes.
import { addon } from '../../device/addon/load.ts';
import type { Device } from '../../device/devices.ts';

/** By mediabunny's names. `number` is the Codec of native/media/nvcuvid.h. */
export const CODECS = {
  avc: { name: 'H.264', number: 4 },
  hevc: { name: 'HEVC', number: 8 },
  vp9: { name: 'VP9', number: 10 },
  av1: { name: 'AV1', number: 11 },
} as const;

export type Codec = keyof typeof CODECS;

/** For each kind of video that a GPU decodes, such as `'HEVC 10-bit'`, how many of its engines do. */
export type Engines = Record<string, number>;

export function kindName(codec: Codec, bits: number): string {
  return `${CODECS[codec].name}${bits > 8 ? ` ${bits}-bit` : ''}`;
}

/** Null for the CPU device, unless a test has given it a stand-in for the driver's library. */
export async function videoEnginesOf(device: Device): Promise<Engines | null> {
  const library = device.kind === 'cuda' ? 'libnvcuvid.so.1' : process.env.PINRING_TEST_NVCUVID;
  if (!library) return null;
  const kinds = (Object.keys(CODECS) as Codec[]).flatMap((codec) =>
    [8, 10, 12].map((bits) => ({ name: kindName(codec, bits), codec: CODECS[codec].number, bits })),
  );
  const counts = await addon().countVideoEngines(device.number, library, kinds);
  return Object.fromEntries(kinds.flatMap(({ name }, i) => (counts[i] > 0 ? [[name, counts[i]]] : [])));
}
