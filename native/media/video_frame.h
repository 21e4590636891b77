// Runs lib/media/resize.cu on one frame of a video, whichever decoder it came from.
#pragma once

#include "core/kernel.h"
#include "core/transfer.h"
#include "media/placement.h"

namespace pinring::video {

// A decoded frame on the device: a plane of luma, and then its chroma.
struct Surface {
  enum Layout { kSemiPlanar420, kPlanar420, kPlanar444 };

  Address address;
  int layout, sampleBytes;
  int pitch, rows;  // of the luma plane: the bytes to its next row, and the rows to the next plane
  int left, top, width, height;
};

// How a frame is meant to be shown. lib/media/video/worker/format.ts writes it.
struct Appearance {
  float matrix[3][4];  // as in Frame
  float pixelAspect;   // a pixel's width over its height
  float orientation;   // EXIF's
};

struct FrameResizer {
  // A slot holds a frame's geometry, and its pixels from this byte on.
  static constexpr std::size_t kPixelsAt = 256;

  std::shared_ptr<Kernel> kernel;
  images::Target target;

  std::size_t slotBytes() const {
    return kPixelsAt + std::size_t{3} * target.width * target.height * target.elementBytes;
  }
  // Calls `launch` with the work that fills the slot. That work is valid only during the call.
  void prepare(const Surface&, const Appearance&, const Place& slot,
               const std::function<void(const KernelLaunch&)>& launch) const;
};

}  // namespace pinring::video
