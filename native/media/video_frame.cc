#include "media/video_frame.h"

#include <cstring>

namespace pinring::video {
namespace {

images::Frame frameOf(const Surface& it, const Appearance& appearance) {
  const int bytes = it.sampleBytes, shift = it.layout == Surface::kPlanar444 ? 0 : 1;
  const bool isInterleaved = it.layout == Surface::kSemiPlanar420;
  const int chromaPitch = it.layout == Surface::kPlanar420 ? (it.pitch / bytes + 1) / 2 * bytes : it.pitch;
  const int chromaStep = isInterleaved ? 2 * bytes : bytes;

  const Address luma = it.address + Address(it.top) * it.pitch + it.left * bytes;
  const Address blue = it.address + Address(it.rows) * it.pitch + Address(it.top >> shift) * chromaPitch +
                       (it.left >> shift) * chromaStep;
  const Address red = blue + (isInterleaved ? bytes : Address((it.rows + shift) >> shift) * chromaPitch);
  images::Frame frame{{luma, blue, red}, {it.pitch, chromaPitch}, {bytes, chromaStep}, shift, bytes, {}};
  std::memcpy(frame.matrix, appearance.matrix, sizeof frame.matrix);
  return frame;
}

}  // namespace

void FrameResizer::prepare(const Surface& surface, const Appearance& appearance, const Place& slot,
                           const std::function<void(const KernelLaunch&)>& launch) const {
  constexpr unsigned kBlock = 256;
  const images::Source source{frameOf(surface, appearance), unsigned(surface.width), unsigned(surface.height),
                              unsigned(appearance.orientation), appearance.pixelAspect};
  const Address at = slot.memory->addressOn(kernel->device) + slot.offset;
  const struct {
    images::Picture picture;
    Address pixels, geometry;
    images::Target target;
  } arguments{images::place(source, nullptr, target), at + kPixelsAt, at, target};
  const Shape shape{{(unsigned(target.width * target.height) + kBlock - 1) / kBlock, 1, 1}, {kBlock, 1, 1}, 0};
  launch({kernel.get(), shape, reinterpret_cast<const std::uint8_t*>(&arguments), sizeof arguments, true});
}

}  // namespace pinring::video
