// Video on a GPU's decoding engines, through the driver's libnvcuvid, which is opened at run time. Any thread but
// JavaScript's. These block.
#pragma once

#include "core/device.h"
#include "media/nvcuvid.h"
#include "media/video_frame.h"

namespace pinring::nvdec {

// Only the first path that opens counts.
void open(const std::string& path);
nvcuvid::Capabilities capabilities(Device&, int codec, int chroma, unsigned bits);

// One frame's compressed bytes.
struct Packet {
  std::vector<std::uint8_t> bytes;
  long long rank;             // in display order
  std::optional<Place> slot;  // none if only other frames need it
};

// Some packets of a segment, which is a series that starts at a key frame and has one format.
struct Feed {
  int codec;
  video::Appearance appearance;
  std::vector<Packet> packets;
  bool isFirst, isLast;
};

struct Progress {
  std::size_t shown = 0;  // how many more frames, in display order, are decoded and in their slots
  std::optional<Error> error;
};

// Keeps one engine at work, on one segment after another. One call at a time.
class Decoder {
 public:
  // This one does not block, and nor does dropping the result.
  static std::shared_ptr<Decoder> create(video::FrameResizer, std::shared_ptr<ThreadLifetime> owner);
  virtual ~Decoder() = default;

  virtual std::size_t slotBytes() const = 0;
  // The device is done with the slots when this returns. After an error, the next feed must start a segment.
  virtual Progress decode(const Feed&) = 0;
};

}  // namespace pinring::nvdec
