#include "media/resize.h"

#include <cstring>

namespace pinring::images {

void Resizer::launch(Scratch& scratch, const std::vector<Picture>& pictures, const Results& results) const {
  constexpr unsigned kBlock = 256;
  Device& device = scratch.stream.device;
  auto at = [&](const Place& place) { return place.memory->addressOn(device) + place.offset; };
  const struct {
    Address table, pixels, ok, reasons, geometry;
    Target target;
  } arguments{scratch.address, at(results.pixels), at(results.ok), at(results.reasons), at(results.geometry), target};
  const unsigned area = target.width * target.height;

  for (std::size_t first = 0; first < pictures.size(); first += kMaxPictures) {
    const unsigned count = std::min(kMaxPictures, pictures.size() - first);
    const Staging::Span& block = scratch.takeStaging();
    std::memcpy(block.host, &pictures[first], count * sizeof(Picture));
    device.driver().copy({scratch.address, block.address, count * sizeof(Picture)}, scratch.handle);
    const Shape shape{{(area + kBlock - 1) / kBlock, count, 1}, {kBlock, 1, 1}, 0};
    const auto* packed = reinterpret_cast<const std::uint8_t*>(&arguments);
    kernel->launch({kernel.get(), shape, packed, sizeof arguments}, scratch.handle, true);
  }
}

}  // namespace pinring::images
