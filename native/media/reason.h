#pragma once

#include <cstdint>

namespace pinring::images {

// Why a file gives no picture, in the order of lib/media/reasons.ts. A reader may throw it within itself, but returns
// it to its callers.
enum class Reason : std::uint8_t { kNone, kUnknownFormat, kCutShort, kDamaged, kUnsupported, kTooLarge };

}  // namespace pinring::images
