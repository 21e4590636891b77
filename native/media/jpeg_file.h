// What a JPEG file's markers say. Both libraries get only files that pass here, so they refuse the same ones.
#pragma once

#include <optional>

#include "driver.h"

namespace pinring {

struct JpegFile {
  const std::uint8_t* data;
  std::size_t bytes;  // up to the end of the first image
  unsigned width = 0, height = 0, components = 0;
  unsigned sampling = 0;     // a byte for each component
  unsigned orientation = 1;  // EXIF's
  bool isProgressive = false, isRgb = false;
  bool hasWideTables = false;  // quantisation tables of 16 bits

  // Where its rows of RGB bytes go, with no gaps, and whether they got there.
  Address to = 0;
  bool isDecoded = false;
  bool isPlanar = false;  // they got there as a red, a green and a blue plane instead

  std::size_t pixels() const { return std::size_t{width} * height; }
};

// The header is enough to tell a file's size and kind, and takes a small part of the time.
enum class JpegPart { kHeader, kAll };

// Nothing if that part is cut short or out of order, or the file is not 8-bit and Huffman-coded. Any thread.
std::optional<JpegFile> parseJpeg(const std::uint8_t* data, std::size_t bytes, JpegPart);

}  // namespace pinring
