#include "media/ppm.h"

#include <algorithm>

namespace pinring::images {

Ppm parsePpm(std::string_view bytes) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  constexpr unsigned kMost = 65535;  // of the largest value, and of a side, as in JPEG
  if (bytes.substr(0, 2) != "P6") return {Reason::kUnknownFormat};

  std::size_t at = 2;
  unsigned numbers[3] = {};
  for (unsigned& number : numbers) {
    while ((at = bytes.find_first_not_of(kSpace, at)) != bytes.npos && bytes[at] == '#') {
      at = bytes.find_first_of("\n\r", at);
    }
    for (; at < bytes.size() && bytes[at] >= '0' && bytes[at] <= '9'; at++) {
      number = std::min(10 * number + (bytes[at] - '0'), kMost + 1);
    }
    if (at >= bytes.size()) return {Reason::kCutShort};
    if (number == 0) return {Reason::kDamaged};
  }
  const auto [width, height, maxValue] = numbers;
  if (maxValue > kMost || kSpace.find(bytes[at]) == kSpace.npos) return {Reason::kDamaged};
  if (width > kMost || height > kMost) return {Reason::kTooLarge};

  // One space ends the header, but a program on Windows may write a line's end as two.
  const std::size_t size = std::size_t{width} * height * (maxValue > 255 ? 6 : 3);
  at += bytes.substr(at, 2) == "\r\n" && bytes.size() >= at + 2 + size ? 2 : 1;
  if (bytes.size() < at + size) return {Reason::kCutShort};
  return {Reason::kNone, width, height, maxValue, bytes.substr(at, size)};
}

}  // namespace pinring::images
