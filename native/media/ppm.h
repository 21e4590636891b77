// Netpbm's binary PPM: "P6", a width, a height and the largest value as text, and then rows of RGB samples.
#pragma once

#include <string_view>

#include "media/reason.h"

namespace pinring::images {

struct Ppm {
  Reason reason = Reason::kNone;  // if it has one, it has nothing else
  unsigned width = 0, height = 0;
  unsigned maxValue = 0;  // above 255, each sample has two bytes, the high one first
  std::string_view samples = {};
};

// The result points into `bytes`. Any thread.
Ppm parsePpm(std::string_view bytes);

}  // namespace pinring::images
