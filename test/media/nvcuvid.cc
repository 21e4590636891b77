// Stands for the driver's libnvcuvid on the CPU device, with libavcodec behind it. It is built from NVIDIA's headers,
// and holds pinring's own declarations to them. Like an H100 it lacks AV1. It adds a line to PINRING_TEST_NVCUVID_LOG
// for each decoder that it opens or closes, and for each packet.
#include "media/nvcuvid.h"

#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <vector>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
}

namespace ours = pinring::nvcuvid;

#define SAME(Ours, Theirs) static_assert(sizeof(ours::Ours) == sizeof(Theirs) && alignof(ours::Ours) == alignof(Theirs))
#define FIELD(Ours, our, Theirs, their)                                 \
  static_assert(offsetof(ours::Ours, our) == offsetof(Theirs, their) && \
                sizeof(ours::Ours{}.our) == sizeof(Theirs{}.their))
#define VALUE(our, their) static_assert(int(ours::our) == int(their))

SAME(Capabilities, CUVIDDECODECAPS);
FIELD(Capabilities, codec, CUVIDDECODECAPS, eCodecType);
FIELD(Capabilities, chroma, CUVIDDECODECAPS, eChromaFormat);
FIELD(Capabilities, extraBits, CUVIDDECODECAPS, nBitDepthMinus8);
FIELD(Capabilities, isSupported, CUVIDDECODECAPS, bIsSupported);
FIELD(Capabilities, engines, CUVIDDECODECAPS, nNumNVDECs);
FIELD(Capabilities, surfaceFormats, CUVIDDECODECAPS, nOutputFormatMask);
FIELD(Capabilities, maxWidth, CUVIDDECODECAPS, nMaxWidth);
FIELD(Capabilities, maxHeight, CUVIDDECODECAPS, nMaxHeight);
FIELD(Capabilities, maxMacroblocks, CUVIDDECODECAPS, nMaxMBCount);
FIELD(Capabilities, minWidth, CUVIDDECODECAPS, nMinWidth);
FIELD(Capabilities, minHeight, CUVIDDECODECAPS, nMinHeight);
SAME(Format, CUVIDEOFORMAT);
FIELD(Format, codec, CUVIDEOFORMAT, codec);
FIELD(Format, extraBits, CUVIDEOFORMAT, bit_depth_luma_minus8);
FIELD(Format, minSurfaces, CUVIDEOFORMAT, min_num_decode_surfaces);
FIELD(Format, codedWidth, CUVIDEOFORMAT, coded_width);
FIELD(Format, codedHeight, CUVIDEOFORMAT, coded_height);
FIELD(Format, left, CUVIDEOFORMAT, display_area.left);
FIELD(Format, top, CUVIDEOFORMAT, display_area.top);
FIELD(Format, right, CUVIDEOFORMAT, display_area.right);
FIELD(Format, bottom, CUVIDEOFORMAT, display_area.bottom);
FIELD(Format, chroma, CUVIDEOFORMAT, chroma_format);
SAME(DecoderSettings, CUVIDDECODECREATEINFO);
FIELD(DecoderSettings, width, CUVIDDECODECREATEINFO, ulWidth);
FIELD(DecoderSettings, height, CUVIDDECODECREATEINFO, ulHeight);
FIELD(DecoderSettings, surfaces, CUVIDDECODECREATEINFO, ulNumDecodeSurfaces);
FIELD(DecoderSettings, codec, CUVIDDECODECREATEINFO, CodecType);
FIELD(DecoderSettings, chroma, CUVIDDECODECREATEINFO, ChromaFormat);
FIELD(DecoderSettings, flags, CUVIDDECODECREATEINFO, ulCreationFlags);
FIELD(DecoderSettings, extraBits, CUVIDDECODECREATEINFO, bitDepthMinus8);
FIELD(DecoderSettings, maxWidth, CUVIDDECODECREATEINFO, ulMaxWidth);
FIELD(DecoderSettings, maxHeight, CUVIDDECODECREATEINFO, ulMaxHeight);
FIELD(DecoderSettings, surfaceFormat, CUVIDDECODECREATEINFO, OutputFormat);
FIELD(DecoderSettings, targetWidth, CUVIDDECODECREATEINFO, ulTargetWidth);
FIELD(DecoderSettings, targetHeight, CUVIDDECODECREATEINFO, ulTargetHeight);
FIELD(DecoderSettings, mappedSurfaces, CUVIDDECODECREATEINFO, ulNumOutputSurfaces);
SAME(Display, CUVIDPARSERDISPINFO);
FIELD(Display, surface, CUVIDPARSERDISPINFO, picture_index);
FIELD(Display, isProgressive, CUVIDPARSERDISPINFO, progressive_frame);
FIELD(Display, isTopFieldFirst, CUVIDPARSERDISPINFO, top_field_first);
FIELD(Display, repeatedFields, CUVIDPARSERDISPINFO, repeat_first_field);
FIELD(Display, timestamp, CUVIDPARSERDISPINFO, timestamp);
SAME(ParserSettings, CUVIDPARSERPARAMS);
FIELD(ParserSettings, codec, CUVIDPARSERPARAMS, CodecType);
FIELD(ParserSettings, surfaces, CUVIDPARSERPARAMS, ulMaxNumDecodeSurfaces);
FIELD(ParserSettings, displayDelay, CUVIDPARSERPARAMS, ulMaxDisplayDelay);
FIELD(ParserSettings, owner, CUVIDPARSERPARAMS, pUserData);
FIELD(ParserSettings, onSequence, CUVIDPARSERPARAMS, pfnSequenceCallback);
FIELD(ParserSettings, onPicture, CUVIDPARSERPARAMS, pfnDecodePicture);
FIELD(ParserSettings, onDisplay, CUVIDPARSERPARAMS, pfnDisplayPicture);
SAME(Packet, CUVIDSOURCEDATAPACKET);
FIELD(Packet, flags, CUVIDSOURCEDATAPACKET, flags);
FIELD(Packet, size, CUVIDSOURCEDATAPACKET, payload_size);
FIELD(Packet, bytes, CUVIDSOURCEDATAPACKET, payload);
FIELD(Packet, timestamp, CUVIDSOURCEDATAPACKET, timestamp);
SAME(MapSettings, CUVIDPROCPARAMS);
FIELD(MapSettings, isProgressive, CUVIDPROCPARAMS, progressive_frame);
FIELD(MapSettings, isTopFieldFirst, CUVIDPROCPARAMS, top_field_first);
FIELD(MapSettings, isUnpairedField, CUVIDPROCPARAMS, unpaired_field);
FIELD(MapSettings, stream, CUVIDPROCPARAMS, output_stream);
SAME(DecodeStatus, CUVIDGETDECODESTATUS);
FIELD(DecodeStatus, status, CUVIDGETDECODESTATUS, decodeStatus);
VALUE(kH264, cudaVideoCodec_H264);
VALUE(kHevc, cudaVideoCodec_HEVC);
VALUE(kVp9, cudaVideoCodec_VP9);
VALUE(kAv1, cudaVideoCodec_AV1);
VALUE(k420, cudaVideoChromaFormat_420);
VALUE(k422, cudaVideoChromaFormat_422);
VALUE(k444, cudaVideoChromaFormat_444);
VALUE(kNv12, cudaVideoSurfaceFormat_NV12);
VALUE(kP016, cudaVideoSurfaceFormat_P016);
VALUE(kYuv444, cudaVideoSurfaceFormat_YUV444);
VALUE(kYuv444Wide, cudaVideoSurfaceFormat_YUV444_16Bit);
VALUE(kInProgress, cuvidDecodeStatus_InProgress);
VALUE(kDamaged, cuvidDecodeStatus_Error);
VALUE(kConcealed, cuvidDecodeStatus_Error_Concealed);
VALUE(kEndOfStream, CUVID_PKT_ENDOFSTREAM);
VALUE(kHasTimestamp, CUVID_PKT_TIMESTAMP);
VALUE(kPreferEngines, cudaVideoCreate_PreferCUVID);

namespace {

constexpr CUresult kRefused = CUresult(1);
using Frame = std::shared_ptr<AVFrame>;

struct Parser {
  CUVIDPARSERPARAMS settings;
  AVCodecContext* context;
  CUVIDEOFORMAT format{};
  int surfaces = 0;
  std::deque<CUVIDPARSERDISPINFO> delayed;
};

struct Decoder {
  CUVIDDECODECREATEINFO settings;
  std::map<int, Frame> surfaces;
  std::map<unsigned long long, std::pair<int, std::vector<unsigned char>>> mapped;  // each with its surface
};

void log(const char* line) {
  const char* path = std::getenv("PINRING_TEST_NVCUVID_LOG");
  if (FILE* file = path ? std::fopen(path, "a") : nullptr) std::fprintf(file, "%s\n", line), std::fclose(file);
}

bool display(Parser& parser, std::size_t keep) {
  for (; parser.delayed.size() > keep; parser.delayed.pop_front()) {
    if (!parser.settings.pfnDisplayPicture(parser.settings.pUserData, &parser.delayed.front())) return false;
  }
  return true;
}

bool announce(Parser& parser, const Frame& frame) {
  const AVPixFmtDescriptor& pixels = *av_pix_fmt_desc_get(AVPixelFormat(frame->format));
  CUVIDEOFORMAT format{};
  format.codec = parser.settings.CodecType;
  format.bit_depth_luma_minus8 = pixels.comp[0].depth - 8;
  format.chroma_format = cudaVideoChromaFormat(3 - pixels.log2_chroma_w - pixels.log2_chroma_h);
  format.min_num_decode_surfaces = 4;
  format.coded_width = FFALIGN(frame->width, 16), format.coded_height = FFALIGN(frame->height, 16);
  format.display_area = {0, 0, frame->width, frame->height};
  if (std::memcmp(&format, &parser.format, sizeof format) != 0) {
    if (!display(parser, 0)) return false;
    parser.format = format;
    parser.surfaces = parser.settings.pfnSequenceCallback(parser.settings.pUserData, &format);
  }
  if (parser.surfaces == 0) return false;
  CUVIDPICPARAMS picture{};
  // A surface is free as soon as it has been displayed.
  auto isWaiting = [&](auto& it) { return it.picture_index == picture.CurrPicIdx; };
  picture.CurrPicIdx = parser.surfaces - 1;
  while (std::any_of(parser.delayed.begin(), parser.delayed.end(), isWaiting)) picture.CurrPicIdx--;
  picture.pBitstreamData = reinterpret_cast<const unsigned char*>(&frame);
  if (!parser.settings.pfnDecodePicture(parser.settings.pUserData, &picture)) return false;
  parser.delayed.push_back({picture.CurrPicIdx, 1, 0, 0, frame->pts});
  return display(parser, parser.settings.ulMaxDisplayDelay);
}

}  // namespace

extern "C" {

tcuvidGetDecoderCaps cuvidGetDecoderCaps;
CUresult cuvidGetDecoderCaps(CUVIDDECODECAPS* it) {
  const bool isPlain = it->eChromaFormat == cudaVideoChromaFormat_420;
  if (it->eCodecType == cudaVideoCodec_AV1) return CUDA_SUCCESS;
  if (it->eCodecType == cudaVideoCodec_H264 && (!isPlain || it->nBitDepthMinus8 > 0)) return CUDA_SUCCESS;
  it->bIsSupported = 1, it->nNumNVDECs = 2, it->nOutputFormatMask = isPlain ? 3 : 12;
  it->nMinWidth = 48, it->nMinHeight = 16, it->nMaxWidth = it->nMaxHeight = 4096, it->nMaxMBCount = 65536;
  return CUDA_SUCCESS;
}

tcuvidCreateVideoParser cuvidCreateVideoParser;
CUresult cuvidCreateVideoParser(CUvideoparser* made, CUVIDPARSERPARAMS* settings) {
  const auto codec = settings->CodecType;
  av_log_set_level(AV_LOG_QUIET);
  const auto id = codec == cudaVideoCodec_H264   ? AV_CODEC_ID_H264
                  : codec == cudaVideoCodec_HEVC ? AV_CODEC_ID_HEVC
                                                 : AV_CODEC_ID_VP9;
  auto* parser = new Parser{*settings, avcodec_alloc_context3(avcodec_find_decoder(id))};
  *made = parser;
  parser->context->strict_std_compliance = FF_COMPLIANCE_STRICT;
  return avcodec_open2(parser->context, nullptr, nullptr) == 0 ? CUDA_SUCCESS : kRefused;
}

tcuvidParseVideoData cuvidParseVideoData;
CUresult cuvidParseVideoData(CUvideoparser handle, CUVIDSOURCEDATAPACKET* given) {
  Parser& parser = *static_cast<Parser*>(handle);
  const bool isEnd = given->flags & CUVID_PKT_ENDOFSTREAM;
  AVPacket* packet = isEnd ? nullptr : av_packet_alloc();
  if (packet) {
    log("packet");
    av_new_packet(packet, given->payload_size);
    std::memcpy(packet->data, given->payload, given->payload_size);
    packet->pts = given->timestamp;
  }
  avcodec_send_packet(parser.context, packet);  // the real parser too drops what it cannot read, and reports nothing
  av_packet_free(&packet);
  for (;;) {
    Frame frame(av_frame_alloc(), [](AVFrame* it) { av_frame_free(&it); });
    if (avcodec_receive_frame(parser.context, frame.get()) != 0 || !announce(parser, frame)) break;
  }
  if (isEnd) display(parser, 0);
  return CUDA_SUCCESS;
}

tcuvidDestroyVideoParser cuvidDestroyVideoParser;
CUresult cuvidDestroyVideoParser(CUvideoparser handle) {
  std::unique_ptr<Parser> parser(static_cast<Parser*>(handle));
  avcodec_free_context(&parser->context);
  return CUDA_SUCCESS;
}

tcuvidCreateDecoder cuvidCreateDecoder;
CUresult cuvidCreateDecoder(CUvideodecoder* made, CUVIDDECODECREATEINFO* settings) {
  log("open");
  return *made = new Decoder{*settings}, CUDA_SUCCESS;
}

tcuvidDestroyDecoder cuvidDestroyDecoder;
CUresult cuvidDestroyDecoder(CUvideodecoder handle) {
  std::unique_ptr<Decoder> decoder(static_cast<Decoder*>(handle));
  log(decoder->mapped.empty() ? "close" : "close while mapped");
  return CUDA_SUCCESS;
}

tcuvidDecodePicture cuvidDecodePicture;
CUresult cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS* picture) {
  Decoder& decoder = *static_cast<Decoder*>(handle);
  const Frame& frame = *reinterpret_cast<const Frame*>(picture->pBitstreamData);
  if (unsigned(picture->CurrPicIdx) >= decoder.settings.ulNumDecodeSurfaces) return kRefused;
  if (unsigned(FFALIGN(frame->width, 16)) != decoder.settings.ulWidth) return kRefused;
  for (auto& [address, mapped] : decoder.mapped) {
    if (mapped.first == picture->CurrPicIdx) return kRefused;  // a GPU's stream may not have read it yet
  }
  return decoder.surfaces[picture->CurrPicIdx] = frame, CUDA_SUCCESS;
}

tcuvidGetDecodeStatus cuvidGetDecodeStatus;
CUresult cuvidGetDecodeStatus(CUvideodecoder handle, int surface, CUVIDGETDECODESTATUS* found) {
  const bool isDamaged = static_cast<Decoder*>(handle)->surfaces.at(surface)->decode_error_flags;
  return found->decodeStatus = isDamaged ? cuvidDecodeStatus_Error_Concealed : cuvidDecodeStatus_Success, CUDA_SUCCESS;
}

tcuvidMapVideoFrame64 cuvidMapVideoFrame64;
CUresult cuvidMapVideoFrame64(CUvideodecoder handle, int surface, unsigned long long* address, unsigned* pitch,
                              CUVIDPROCPARAMS* settings) {
  Decoder& decoder = *static_cast<Decoder*>(handle);
  if (decoder.mapped.size() == decoder.settings.ulNumOutputSurfaces || !settings->output_stream) return kRefused;
  const AVFrame& frame = *decoder.surfaces.at(surface);
  const int bytes = decoder.settings.OutputFormat % 2 + 1, shift = decoder.settings.OutputFormat < 2;
  *pitch = FFALIGN(decoder.settings.ulTargetWidth * bytes, 512);
  const std::size_t plane = *pitch * decoder.settings.ulTargetHeight;
  std::vector<unsigned char> samples(shift ? plane * 3 / 2 : plane * 3, 0xee);
  for (int c = 0; c < 3; c++) {
    const int halved = c > 0 && shift;
    unsigned char* start = &samples[halved ? plane + (c - 1) * bytes : c * plane];
    for (int y = 0; y < (frame.height + halved) >> halved; y++) {
      for (int x = 0; x < (frame.width + halved) >> halved; x++) {
        unsigned short sample = 0;
        std::memcpy(&sample, frame.data[c] + y * frame.linesize[c] + x * bytes, bytes);
        if (bytes == 2) sample <<= 8 - decoder.settings.bitDepthMinus8;
        std::memcpy(start + y * *pitch + (x * bytes << halved), &sample, bytes);
      }
    }
  }
  *address = reinterpret_cast<unsigned long long>(samples.data());
  return decoder.mapped[*address] = {surface, std::move(samples)}, CUDA_SUCCESS;
}

tcuvidUnmapVideoFrame64 cuvidUnmapVideoFrame64;
CUresult cuvidUnmapVideoFrame64(CUvideodecoder handle, unsigned long long address) {
  auto frame = static_cast<Decoder*>(handle)->mapped.extract(address);
  if (frame) explicit_bzero(frame.mapped().second.data(), frame.mapped().second.size());
  return frame ? CUDA_SUCCESS : kRefused;
}
}
