#pragma once

#include <string_view>

namespace pinring {

// The orientation in a JPEG file's EXIF segment, from 1 to 8. It is 1 if the segment has none.
unsigned exifOrientation(std::string_view segment);

}  // namespace pinring
