// mediabunny's readers of codecs' headers, which it does not export. The build takes them from its pinned version.
declare module 'mediabunny-codec-data' {
  type Config = { description?: unknown };
  type Units = Iterable<{ offset: number; length: number }>;
  type Colours = Record<'transferCharacteristics' | 'matrixCoefficients', number>;
  type Sps = Colours &
    Record<'chromaFormatIdc' | 'bitDepthLumaMinus8' | 'fullRangeFlag', number> & {
      pixelAspectRatio: { num: number; den: number };
    };
  type Info<Name extends string> = Colours & Record<'bitDepth' | 'videoFullRangeFlag' | Name, number>;

  export function iterateAvcNalUnits(packet: Uint8Array, config: Config): Units;
  export function iterateHevcNalUnits(packet: Uint8Array, config: Config): Units;
  export function concatNalUnitsInAnnexB(units: Uint8Array[]): Uint8Array;
  export function deserializeAvcDecoderConfigurationRecord(
    record: Uint8Array,
  ): Record<'sequenceParameterSets' | 'pictureParameterSets', Uint8Array[]> | null;
  export function deserializeHevcDecoderConfigurationRecord(
    record: Uint8Array,
  ): { arrays: { nalUnits: Uint8Array[] }[] } | null;
  export function parseAvcSps(unit: Uint8Array): Sps | null;
  export function parseHevcSps(unit: Uint8Array): Sps | null;
  export function extractVp9CodecInfoFromPacket(packet: Uint8Array): Info<'chromaSubsampling'> | null;
  export function extractAv1CodecInfoFromPacket(
    packet: Uint8Array,
  ): Info<'monochrome' | 'chromaSubsamplingX' | 'chromaSubsamplingY'> | null;
  export function iterateAv1PacketObus(packet: Uint8Array): Iterable<{ type: number; data: Uint8Array }>;
  export function determineVideoPacketType(codec: string, config: Config, packet: Uint8Array): 'key' | 'delta' | null;
}
