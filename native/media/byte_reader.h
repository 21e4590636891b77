#pragma once

#include <cstdint>
#include <string_view>

namespace pinring {

// Reads numbers from a file that may be damaged. Whatever lies past the end reads as 0.
struct ByteReader {
  std::string_view bytes;
  bool isLittleEndian = false;

  unsigned number(std::size_t at, unsigned size = 1) const {
    unsigned value = 0;
    for (unsigned i = 0; i < size && at + size <= bytes.size(); i++) {
      value = value << 8 | static_cast<std::uint8_t>(bytes[at + (isLittleEndian ? size - 1 - i : i)]);
    }
    return value;
  }
  bool startsWith(std::string_view text) const { return bytes.substr(0, text.size()) == text; }
};

}  // namespace pinring
