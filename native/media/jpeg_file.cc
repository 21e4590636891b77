#include "media/jpeg_file.h"

#include <string_view>

namespace pinring {
namespace {

using namespace std::string_view_literals;

enum Marker : unsigned {
  kBaseline = 0xc0,
  kProgressive = 0xc2,
  kHuffmanTables = 0xc4,
  kFirstRestart = 0xd0,
  kLastRestart = 0xd7,
  kEnd = 0xd9,
  kScan = 0xda,
  kQuantizationTables = 0xdb,
  kRestartInterval = 0xdd,
  kFirstApplication = 0xe0,
  kExif = 0xe1,
  kAdobe = 0xee,
  kLastApplication = 0xef,
  kComment = 0xfe,
};

// Each scan passes over the whole image, so a small file with thousands of them would take minutes.
constexpr unsigned kMaxScans = 100;
// A block of 64 pixels takes at least a bit, and subsampling spares under half of them. A file that claims more has a
// damaged size, which would take memory from the rest of its batch.
constexpr std::size_t kMaxPixelsPerByte = 1024;

// Whatever lies past its end reads as 0.
struct Segment {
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

void readOrientation(Segment tiff, JpegFile& file) {
  constexpr unsigned kOrientation = 0x112, kEntryBytes = 12;
  tiff.isLittleEndian = tiff.startsWith("II");
  std::size_t directory = tiff.number(4, 4);
  for (unsigned i = 0, count = tiff.number(directory, 2); i < count; i++) {
    std::size_t entry = directory + 2 + i * kEntryBytes;
    if (entry >= tiff.bytes.size()) return;
    unsigned value = tiff.number(entry + 8, 2);
    if (tiff.number(entry, 2) == kOrientation && value >= 1 && value <= 8) file.orientation = value;
  }
}

bool readFrame(const Segment& frame, JpegFile& file) {
  if (file.components != 0 || frame.number(0) != 8) return false;
  file.height = frame.number(1, 2);
  file.width = frame.number(3, 2);
  file.components = frame.number(5);
  if (file.components != 1 && file.components != 3 && file.components != 4) return false;
  for (unsigned i = 0; i < file.components; i++) {
    unsigned factors = frame.number(7 + 3 * i);
    if (factors / 16 - 1 > 3 || factors % 16 - 1 > 3) return false;
    file.sampling = file.sampling << 8 | factors;
  }
  file.isRgb |= frame.number(6) == 'R';
  return file.pixels() > 0 && frame.bytes.size() == 6 + 3 * file.components;
}

// Within a scan, 0xff is followed by 0 or a restart. Anything else ends it.
std::size_t endOfScan(std::string_view all, std::size_t at) {
  for (; (at = all.find('\xff', at)) < all.size() - 1; at += 2) {
    unsigned next = static_cast<std::uint8_t>(all[at + 1]);
    if (next == 0xff) {
      at--;  // padding
    } else if (next != 0 && (next < kFirstRestart || next > kLastRestart)) {
      return at;
    }
  }
  return all.size();
}

}  // namespace

std::optional<JpegFile> parseJpeg(const std::uint8_t* data, std::size_t bytes, JpegPart part) {
  const Segment all{{reinterpret_cast<const char*>(data), bytes}};
  if (!all.startsWith("\xff\xd8")) return std::nullopt;
  JpegFile file{data, bytes};
  unsigned scans = 0;
  bool isJfif = false;  // and so YCbCr, whatever else it says
  auto endingAt = [&](std::size_t end) -> std::optional<JpegFile> {
    if (file.pixels() > end * kMaxPixelsPerByte) return std::nullopt;
    file.bytes = end;
    file.isRgb &= file.components == 3 && !isJfif;
    return file;
  };
  for (std::size_t at = 2; all.number(at) == 0xff;) {
    while (all.number(at) == 0xff) at++;
    unsigned marker = all.number(at++);
    if (marker == kEnd && scans > 0) return endingAt(at);
    std::size_t length = all.number(at, 2);
    if (length < 2 || at + length > bytes) break;
    const Segment segment{all.bytes.substr(at + 2, length - 2)};
    at += length;

    if (marker >= kBaseline && marker <= kProgressive) {
      file.isProgressive = marker == kProgressive;
      if (!readFrame(segment, file)) break;
    } else if (marker == kScan) {
      if (file.components == 0 || ++scans > kMaxScans) break;
      if (part == JpegPart::kHeader) return endingAt(bytes);
      at = endOfScan(all.bytes, at);
    } else if (marker == kFirstApplication) {
      isJfif |= segment.startsWith("JFIF");
    } else if (marker == kExif && segment.startsWith("Exif\0\0"sv)) {
      readOrientation({segment.bytes.substr(6)}, file);
    } else if (marker == kAdobe && segment.startsWith("Adobe")) {
      file.isRgb |= segment.number(11) == 0;
    } else if (marker == kQuantizationTables) {
      file.hasWideTables |= segment.bytes.size() % 65 != 0;
    } else if (marker != kHuffmanTables && marker != kRestartInterval && marker != kComment &&
               (marker < kFirstApplication || marker > kLastApplication)) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace pinring
