// The addon's interface for pictures and video, as native/bindings/images.cc and video.cc define it.

export type NativeDecoder = Record<'stream' | 'maxPixels', number> & {
  resize: { handle: number };
  target: Uint8Array;
  hardware: boolean;
};
type Places<Name extends string> = Record<Name, { handle: number | Uint8Array; byteOffset: number }>;
type ImageBatch = Record<'files' | 'valueBytes', number> &
  Places<'values' | 'offsets' | 'deviceValues'> &
  Record<'early' | 'out', Places<'pixels' | 'ok' | 'reasons' | 'geometry'>> & { regions: Uint8Array };

/** `kernel` is from `lendKernel()`. */
export type FrameResizer = { kernel: number; target: Uint8Array };
type Slot = { handle: number; byteOffset: number };
type VideoFeed = Record<'isFirst' | 'isLast', boolean> & {
  codec: number;
  appearance: Uint8Array;
  packets: { bytes: Uint8Array; rank: number; slot?: Slot }[];
};
type PlanarFrame = Record<'width' | 'height' | 'sampleBytes', number> &
  Record<'samples' | 'slot', Slot> & { isSubsampled: boolean; appearance: Uint8Array };

export interface NativeMedia {
  /** Resolves to whether a GPU's JPEG engine will be used. */
  openJpeg(device: number, library: string, hardware: boolean): Promise<boolean>;
  decodeImages(stream: number, decoder: NativeDecoder, batch: ImageBatch): void;

  /** A number by which other threads can use the kernel, for as long as this one holds it. */
  lendKernel(kernel: number): number;
  /** Opens the library, and tells how many engines decode each kind. */
  countVideoEngines(device: number, library: string, kinds: { codec: number; bits: number }[]): Promise<number[]>;
  /** The decoder lasts as long as this thread. */
  openVideoDecoder(resizer: FrameResizer): number;
  decodeVideo(decoder: number, feed: VideoFeed): Promise<{ shown: number; error?: Error }>;
  resizeVideoFrame(stream: number, resizer: FrameResizer, frame: PlanarFrame): void;
}
