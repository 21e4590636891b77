// Where a segment is malformed, this follows libexif, so that a picture is turned as sharp turns it.
#include "media/exif.h"

#include "media/byte_reader.h"

namespace pinring {

unsigned exifOrientation(std::string_view segment) {
  using namespace std::string_view_literals;
  constexpr unsigned kOrientation = 0x112, kEntryBytes = 12, kAscii = 2, kUndefined = 7;
  // Of TIFF's types. The standard asks for type 3, but writers use any kind of integer, and even fractions.
  constexpr unsigned kTypeBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8};

  if (!ByteReader{segment}.startsWith("Exif\0\0"sv)) return 1;
  ByteReader tiff{segment.substr(6)};
  tiff.isLittleEndian = tiff.startsWith("II*\0"sv);
  if (!tiff.isLittleEndian && !tiff.startsWith("MM\0*"sv)) return 1;

  const std::size_t directory = tiff.number(4, 4);
  std::size_t entry = directory + 2;
  for (unsigned left = tiff.number(directory, 2); left > 0; left--, entry += kEntryBytes) {
    if (entry + kEntryBytes > tiff.bytes.size()) break;
    if (tiff.number(entry, 2) != kOrientation) continue;
    const unsigned type = tiff.number(entry + 2, 2), size = type < std::size(kTypeBytes) ? kTypeBytes[type] : 0;
    const std::size_t bytes = std::size_t{size} * tiff.number(entry + 4, 4);
    const std::size_t at = bytes > 4 ? tiff.number(entry + 8, 4) : entry + 8;
    if (bytes == 0 || at + bytes > tiff.bytes.size()) continue;
    const unsigned value = tiff.number(at, size < 4 ? size : 4);
    return value >= 1 && value <= 8 && type != kAscii && type != kUndefined ? value : 1;
  }
  return 1;
}

}  // namespace pinring
