// What a JPEG file's markers say. Both libraries get only files that pass here, so they refuse the same ones.
// ITU-T T.81 describes the format. Any thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "media/reason.h"

namespace pinring::jpeg {

using images::Reason;

enum Marker : unsigned {
  kBaseline = 0xc0,
  kExtended = 0xc1,
  kProgressive = 0xc2,
  kHuffmanTables = 0xc4,
  kArithmeticTables = 0xcc,
  kFirstRestart = 0xd0,
  kLastRestart = 0xd7,
  kStart = 0xd8,
  kEnd = 0xd9,
  kScan = 0xda,
  kQuantizationTables = 0xdb,
  kLineCount = 0xdc,
  kRestartInterval = 0xdd,
  kJfif = 0xe0,
  kExif = 0xe1,
  kAdobe = 0xee,
  kLastApplication = 0xef,
  kComment = 0xfe,
};

enum class Colours { kGrey, kYcbcr, kRgb, kCmyk, kYcck };

inline std::size_t divideUp(std::size_t number, std::size_t by) { return (number + by - 1) / by; }

struct Component {
  unsigned id, across, down;      // the last two count its blocks in each MCU, the unit in which components take turns
  std::string_view quantization;  // 64 numbers of one byte or of two
};

// One pass over the picture. A progressive file has several, each with some bits of some coefficients.
struct Scan {
  struct Part {
    unsigned component;
    std::string_view dcTable, acTable;  // 16 counts of Huffman codes, and then their symbols
  };
  std::vector<Part> parts;
  unsigned first = 0, last = 63;  // of each block's coefficients, in zigzag order
  unsigned lowBit = 0;
  bool refines = false;  // it adds that one bit to what earlier scans gave
  unsigned restartInterval = 0;
  std::string_view data;
};

struct File {
  std::string_view bytes;                   // up to the end of the first picture, where that is known
  std::shared_ptr<const std::string> copy;  // owns them, if the file has been rewritten
  Reason reason = Reason::kNone;
  unsigned width = 0, height = 0;
  unsigned orientation = 1;  // EXIF's
  Colours colours = Colours::kGrey;
  std::vector<Component> components;
  unsigned mostAcross = 1, mostDown = 1;
  std::vector<Scan> scans;
  bool isProgressive = false;
  // Where it departs from the standard, or uses a rare part of it. Libraries differ over such files: see
  // jpeg_rewrite.h.
  bool hasHeaderQuirk = false, hasDataQuirk = false;

  static File refused(Reason why) {
    File file;
    file.reason = why;
    return file;
  }

  std::size_t pixels() const { return std::size_t{width} * height; }
  // How many blocks of 8 x 8 the picture covers in a component.
  std::size_t blocksAcross(const Component& of) const { return divideUp(width * of.across, 8 * mostAcross); }
  std::size_t blocksDown(const Component& of) const { return divideUp(height * of.down, 8 * mostDown); }
  // How many MCUs a scan has. In a scan of one component, each is one block.
  std::size_t unitsIn(const Scan& scan) const {
    const Component& lone = components[scan.parts[0].component];
    if (scan.parts.size() == 1) return blocksAcross(lone) * blocksDown(lone);
    return divideUp(width, 8 * mostAcross) * divideUp(height, 8 * mostDown);
  }
  bool hasWideTables() const {
    return std::any_of(components.begin(), components.end(), [](auto& of) { return of.quantization.size() > 64; });
  }
  bool hasOneScan() const { return !isProgressive && scans[0].parts.size() == components.size(); }
};

// The header is enough to tell a file's size and kind, and takes a small part of the time.
enum class Extent { kHeader, kAll };

// The result points into `bytes`. If it has a reason, it has nothing else.
File parse(std::string_view bytes, Extent);

// A table of T.81's Annex K, in the form of a Scan's. Webcams use these without including them.
std::string_view standardTable(bool isAc, bool isChroma);

}  // namespace pinring::jpeg
