// From a container's packets to what a decoder takes, and what their headers say.
import {
  concatNalUnitsInAnnexB,
  deserializeAvcDecoderConfigurationRecord,
  deserializeHevcDecoderConfigurationRecord,
  determineVideoPacketType,
  extractAv1CodecInfoFromPacket,
  extractVp9CodecInfoFromPacket,
  iterateAv1PacketObus,
  iterateAvcNalUnits,
  iterateHevcNalUnits,
  parseAvcSps,
  parseHevcSps,
} from 'mediabunny-codec-data';
import type { Codec } from '../codecs.ts';
import { damaged } from './failures.ts';
import type { Header } from './format.ts';

export interface Bitstream {
  /**
   * Whether decoding can start here, whatever the container says. `'recovery'` is for H.264's key frames that are not
   * IDR frames: what follows them may still name earlier frames, though it does not use them.
   */
  startOf(packet: Uint8Array): 'key' | 'recovery' | undefined;
  /** For a packet where decoding starts. */
  headerOf(packet: Uint8Array): Header;
  /** With `isFirst`, it adds all that a new decoder needs to know. */
  convert(packet: Uint8Array, isFirst: boolean): Uint8Array;
}

const textOf = (bytes: Uint8Array | undefined): string => Buffer.from(bytes ?? []).toString('latin1');
const badHeader = () => damaged('The header of a key frame is damaged.');

// Streams have a few parameter sets. A damaged one could have any number.
const MAX_SETS = 256;
const AVC_IDR = 5;
const NAL_UNITS = {
  avc: {
    iterate: iterateAvcNalUnits,
    parseSps: parseAvcSps,
    typeOf: (unit: Uint8Array) => unit[0] & 31,
    isOfBaseLayer: () => true,
    types: { lastSlice: AVC_IDR, sps: 7, sets: [7, 8], delimiter: 9 },
    unitsOfRecord(record: Uint8Array) {
      const sets = deserializeAvcDecoderConfigurationRecord(record);
      return sets ? [...sets.sequenceParameterSets, ...sets.pictureParameterSets] : [];
    },
  },
  hevc: {
    iterate: iterateHevcNalUnits,
    parseSps: parseHevcSps,
    typeOf: (unit: Uint8Array) => (unit[0] >> 1) & 63,
    // The others hold a second eye's view, or transparency.
    isOfBaseLayer: (unit: Uint8Array) => (unit[0] & 1) === 0 && unit[1] >> 3 === 0,
    types: { lastSlice: 31, sps: 33, sets: [32, 33, 34], delimiter: 35 },
    unitsOfRecord: (record: Uint8Array) =>
      deserializeHevcDecoderConfigurationRecord(record)?.arrays.flatMap(({ nalUnits }) => nalUnits) ?? [],
  },
};

// H.264 and HEVC are series of NAL units, with lengths in a container and start codes for a decoder (Annex B). Their
// parameter sets may lie in the container's record or in any packet, so the current ones are kept.
function nalBitstream(codec: 'avc' | 'hevc', description: Uint8Array | undefined): Bitstream {
  const { iterate, parseSps, typeOf, isOfBaseLayer, types, unitsOfRecord } = NAL_UNITS[codec];
  const sets = new Map<string, Uint8Array>();
  const isSps = (unit: Uint8Array) => typeOf(unit) === types.sps;

  function keepSets(units: Uint8Array[]): void {
    const found = units.filter((unit) => types.sets.includes(typeOf(unit)) && isOfBaseLayer(unit));
    // A new SPS outdates itself and the sets that refer to it, which are those of its type and above.
    if (found.some((unit) => isSps(unit) && !sets.has(textOf(unit)))) {
      for (const [text, unit] of sets) if (typeOf(unit) >= types.sps) sets.delete(text);
    }
    for (const unit of found) {
      sets.delete(textOf(unit));
      sets.set(textOf(unit), Uint8Array.from(unit));
    }
    if (sets.size > MAX_SETS) sets.delete([...sets].find(([, unit]) => typeOf(unit) > types.sps)?.[0] ?? '');
  }

  function unitsOf(packet: Uint8Array): Uint8Array[] {
    const units = [];
    for (const { offset, length } of iterate(packet, { description })) {
      if (offset + length > packet.length) throw damaged('A packet is damaged.');
      const unit = packet.subarray(offset, offset + length);
      // A delimiter would have to come before the sets that are added, and no decoder needs one.
      if (length > 0 && isOfBaseLayer(unit) && typeOf(unit) !== types.delimiter) units.push(unit);
    }
    if (!units.some((unit) => typeOf(unit) <= types.lastSlice)) throw damaged('A packet holds no picture.');
    return units;
  }

  if (description) keepSets(unitsOfRecord(description));
  return {
    startOf(packet) {
      if (determineVideoPacketType(codec, { description }, packet) !== 'key') return undefined;
      return codec === 'hevc' || unitsOf(packet).some((unit) => typeOf(unit) === AVC_IDR) ? 'key' : 'recovery';
    },
    headerOf(packet) {
      keepSets(unitsOf(packet));
      const unit = [...sets.values()].findLast(isSps);
      const sps = unit && parseSps(unit);
      if (!sps) throw badHeader();
      return {
        signature: textOf(unit),
        bits: 8 + sps.bitDepthLumaMinus8,
        chroma: sps.chromaFormatIdc,
        matrix: sps.matrixCoefficients,
        transfer: sps.transferCharacteristics,
        isFullRange: sps.fullRangeFlag === 1,
        pixelAspect: sps.pixelAspectRatio.num / sps.pixelAspectRatio.den,
      };
    },
    convert(packet, isFirst) {
      const units = unitsOf(packet);
      keepSets(units);
      if (!isFirst) return concatNalUnitsInAnnexB(units);
      const inOrder = [...sets.values()].sort((a, b) => typeOf(a) - typeOf(b));
      return concatNalUnitsInAnnexB([...inOrder, ...units.filter((unit) => !types.sets.includes(typeOf(unit)))]);
    },
  };
}

// The first bytes of a VP9 key frame hold its colours and its size.
const VP9_HEADER_BYTES = 10;
const AV1_SEQUENCE_HEADER = 1;

function vp9Header(packet: Uint8Array): Header {
  const info = extractVp9CodecInfoFromPacket(packet);
  if (!info) throw badHeader();
  return {
    signature: textOf(packet.subarray(1, VP9_HEADER_BYTES)),
    bits: info.bitDepth,
    chroma: Math.max(info.chromaSubsampling, 1),
    matrix: info.matrixCoefficients,
    transfer: info.transferCharacteristics,
    isFullRange: info.videoFullRangeFlag === 1,
  };
}

function av1Header(packet: Uint8Array): Header {
  const info = extractAv1CodecInfoFromPacket(packet);
  if (!info) throw badHeader();
  return {
    signature: textOf([...iterateAv1PacketObus(packet)].find(({ type }) => type === AV1_SEQUENCE_HEADER)?.data),
    bits: info.bitDepth,
    chroma: info.monochrome ? 0 : 3 - info.chromaSubsamplingX - info.chromaSubsamplingY,
    matrix: info.matrixCoefficients,
    transfer: info.transferCharacteristics,
    isFullRange: info.videoFullRangeFlag === 1,
  };
}

export function bitstreamOf(codec: Codec, description: Uint8Array | undefined): Bitstream {
  if (codec === 'avc' || codec === 'hevc') return nalBitstream(codec, description);
  return {
    startOf: (packet) => (determineVideoPacketType(codec, {}, packet) === 'key' ? 'key' : undefined),
    headerOf: codec === 'vp9' ? vp9Header : av1Header,
    convert: (packet) => packet,
  };
}
