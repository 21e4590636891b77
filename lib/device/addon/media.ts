// The addon's interface for pictures, as native/bindings/images.cc defines it.

export type NativeDecoder = Record<'stream' | 'maxPixels', number> & {
  resize: { handle: number };
  target: Uint8Array;
  hardware: boolean;
};
type Places<Name extends string> = Record<Name, { handle: number | Uint8Array; byteOffset: number }>;
type ImageBatch = Record<'files' | 'valueBytes', number> &
  Places<'values' | 'offsets' | 'deviceValues'> &
  Record<'early' | 'out', Places<'pixels' | 'ok' | 'reasons' | 'geometry'>> & { regions: Uint8Array };

export interface NativeMedia {
  /** Resolves to whether a GPU's JPEG engine will be used. */
  openJpeg(device: number, library: string, hardware: boolean): Promise<boolean>;
  decodeImages(stream: number, decoder: NativeDecoder, batch: ImageBatch): void;
}
