// Where a picture lies in the output: its orientation, its region and its fit, as one map for lib/media/resize.cu.
#pragma once

#include <cstdint>

namespace pinring::images {

#include "../../lib/media/resize-abi.cuh"

// A decoded picture on the device.
struct Source {
  Frame frame;
  unsigned width, height;    // as it is stored
  unsigned orientation = 1;  // EXIF's
  double pixelAspect = 1;    // a stored pixel's width over its height
};

// Rows with no gaps, of samples up to `maxValue`. Above 255 they have two bytes.
Source rgbSource(std::uint64_t address, unsigned width, unsigned height, unsigned maxValue, bool isPlanar);

// A part of a picture, in the upright picture's pixels. lib/media/regions.ts writes it.
struct Region {
  double image, left, top, width, height;
  double angle;  // in radians, clockwise about its centre
};

// With no region, it takes the whole picture.
Picture place(const Source&, const Region*, const Target&);

}  // namespace pinring::images
