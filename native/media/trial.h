// Ways to decode that are yet to be compared on a GPU. PINRING_JPEG_TRY lists those to use: see test/media/trials.ts.
#pragma once

#include <cstdlib>
#include <cstring>

namespace pinring::images {

inline bool isTrying(const char* way) {
  static const char* const ways = std::getenv("PINRING_JPEG_TRY");
  return ways && std::strstr(ways, way);
}

}  // namespace pinring::images
