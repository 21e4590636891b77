#include "media/jpeg_file.h"

#include <array>
#include <numeric>
#include <optional>
#include <string>

#include "media/byte_reader.h"
#include "media/exif.h"

namespace pinring::jpeg {
namespace {

using namespace std::string_view_literals;

// Each scan passes over the whole image, so a small file with thousands of them would take minutes.
constexpr unsigned kMaxScans = 100;
// A block of 64 pixels takes at least a bit, and subsampling spares under half of them. A file that claims more cannot
// be whole, and would take memory from the rest of its batch.
constexpr std::size_t kMaxPixelsPerByte = 1024;

bool isRestart(unsigned marker) { return marker >= kFirstRestart && marker <= kLastRestart; }

class Parser {
 public:
  explicit Parser(std::string_view bytes) : all_{bytes} { file_.bytes = bytes; }

  File read(Extent extent) && {
    if (!all_.startsWith("\xff\xd8")) throw Reason::kUnknownFormat;
    for (unsigned marker; (marker = nextMarker()) != kEnd;) {
      if (marker != kScan) {
        readSegment(marker);
        continue;
      }
      readScanHeader(takeSegment());
      if (extent == Extent::kHeader && file_.height > 0) return finish();
      readScanData();
      if (extent == Extent::kHeader) return finish();
      if (!isComplete()) continue;
      // What follows may be anything, such as a second picture or a video.
      if (all_.number(at_, 2) != (0xff00 | kEnd)) {
        file_.hasDataQuirk = true;
        return finish();
      }
    }
    // A progressive file may leave out detail, but every component needs its blocks' averages.
    if (file_.scans.empty()) throw Reason::kDamaged;
    for (const Component& component : file_.components) {
      if (component.quantization.empty()) throw Reason::kCutShort;
    }
    file_.hasDataQuirk |= !isComplete();
    file_.bytes = all_.bytes.substr(0, at_);
    return finish();
  }

 private:
  File finish() {
    if (file_.pixels() > file_.bytes.size() * kMaxPixelsPerByte) throw Reason::kCutShort;
    return std::move(file_);
  }

  // Skips stray bytes and padding, and the markers that mean nothing outside a scan.
  unsigned nextMarker() {
    for (const std::size_t from = at_;; at_++) {
      at_ = all_.bytes.find('\xff', at_);
      if (at_ >= all_.bytes.size() - 1) throw Reason::kCutShort;
      const unsigned marker = all_.number(at_ + 1);
      const bool isSecondStart = marker == kStart && at_ == 2;
      if (marker < kBaseline || marker == 0xff || isRestart(marker) || isSecondStart) continue;
      if (at_ != from) {
        file_.hasHeaderQuirk = true;
        if (file_.scans.empty() && isInOtherPicture()) throw Reason::kDamaged;
      }
      lastMarker_ = at_ += 2;
      return marker;
    }
  }

  // A segment that is cut, or whose length is wrong, may end inside a thumbnail or inside a stream's next frame.
  bool isInOtherPicture() const {
    const std::string_view passed = all_.bytes.substr(0, at_).substr(std::min(lastMarker_, at_));
    const std::size_t start = passed.rfind("\xff\xd8\xff");
    return start != passed.npos && passed.find("\xff\xd9", start) == passed.npos;
  }

  ByteReader takeSegment() {
    const std::size_t stated = all_.number(at_, 2), length = std::max<std::size_t>(stated, 2);
    if (at_ + length > all_.bytes.size()) throw Reason::kCutShort;
    file_.hasHeaderQuirk |= stated != length;
    at_ += length;
    return {all_.bytes.substr(at_ - length + 2, length - 2)};
  }

  void readSegment(unsigned marker) {
    // This is most likely a thumbnail, inside a segment whose length is wrong.
    if (marker == kStart) throw Reason::kDamaged;
    const ByteReader segment = takeSegment();
    const bool isInHeader = file_.scans.empty();
    if (marker <= kProgressive) {
      readFrame(segment, marker == kProgressive);
    } else if (marker == kHuffmanTables) {
      readHuffmanTables(segment);
    } else if (marker == kQuantizationTables) {
      readQuantizationTables(segment);
      file_.hasHeaderQuirk |= !isInHeader;
    } else if (marker == kRestartInterval) {
      restartInterval_ = segment.number(0, 2);
      file_.hasHeaderQuirk |= !isInHeader || restartInterval_ == 0;  // an interval of 0 makes nvJPEG hang
    } else if (marker < kFirstRestart && marker != kArithmeticTables) {
      throw Reason::kUnsupported;  // a frame that is lossless, hierarchical or arithmetic-coded
    } else if ((marker < kJfif || marker > kLastApplication) && marker != kComment) {
      file_.hasHeaderQuirk = true;
    } else if (isInHeader) {
      readMetadata(marker, segment);
    }
  }

  void readMetadata(unsigned marker, const ByteReader& segment) {
    const std::size_t size = segment.bytes.size();
    if (marker == kJfif && size >= 14 && segment.startsWith("JFIF\0"sv)) isJfif_ = true;
    if (marker == kAdobe && size >= 12 && segment.startsWith("Adobe")) transform_ = segment.number(11);
    if (marker == kExif && size > 4 && segment.startsWith("Exif") && !hasExif_) {
      hasExif_ = true;
      file_.orientation = exifOrientation(segment.bytes);
    }
  }

  void readFrame(const ByteReader& frame, bool isProgressive) {
    const unsigned count = frame.number(5);
    file_.isProgressive = isProgressive;
    file_.height = frame.number(1, 2);
    file_.width = frame.number(3, 2);
    if (!file_.components.empty() || file_.width == 0 || frame.bytes.size() != 6 + 3 * count) throw Reason::kDamaged;
    if (frame.number(0) != 8 || (count != 1 && count != 3 && count != 4)) throw Reason::kUnsupported;

    unsigned commonAcross = 0, commonDown = 0;
    for (unsigned i = 0; i < count; i++) {
      const unsigned id = frame.number(6 + 3 * i), factors = frame.number(7 + 3 * i);
      unsigned across = factors / 16, down = factors % 16;
      quantizationSlots_[i] = frame.number(8 + 3 * i);
      if (across - 1 > 3 || down - 1 > 3 || quantizationSlots_[i] > 3) throw Reason::kDamaged;
      commonAcross = std::gcd(commonAcross, across);
      commonDown = std::gcd(commonDown, down);
      if (count == 1) across = down = 1;  // a lone component's blocks lie in plain rows, whatever its factors
      for (const Component& other : file_.components) file_.hasHeaderQuirk |= other.id == id;
      file_.components.push_back({id, across, down, {}});
      file_.mostAcross = std::max(file_.mostAcross, across);
      file_.mostDown = std::max(file_.mostDown, down);
    }
    // Some programs, such as ffmpeg, write 1 x 2 for every component where 1 x 1 is usual.
    file_.hasDataQuirk |= commonAcross * commonDown > 1;
    for (const Component& each : file_.components) {
      if (file_.mostAcross % each.across != 0 || file_.mostDown % each.down != 0) throw Reason::kUnsupported;
    }
  }

  void readHuffmanTables(ByteReader segment) {
    while (segment.bytes.size() > 16) {
      const unsigned kind = segment.number(0) / 16, slot = segment.number(0) % 16;
      unsigned symbols = 0, codeSpace = 0;
      for (unsigned length = 1; length <= 16; length++) {
        symbols += segment.number(length);
        codeSpace += segment.number(length) << (16 - length);
      }
      if (kind > 1 || slot > 3 || symbols > 256 || 17 + symbols > segment.bytes.size()) throw Reason::kDamaged;
      file_.hasDataQuirk |= symbols == 0 || codeSpace > 0xffff;  // the standard reserves the code that is all ones
      huffman_[kind][slot] = segment.bytes.substr(1, 16 + symbols);
      segment.bytes.remove_prefix(17 + symbols);
    }
    file_.hasHeaderQuirk |= !segment.bytes.empty();
  }

  void readQuantizationTables(ByteReader segment) {
    while (segment.bytes.size() > 64) {
      const unsigned size = segment.number(0) < 16 ? 64 : 128, slot = segment.number(0) % 16;
      if (slot > 3 || 1 + size > segment.bytes.size()) throw Reason::kDamaged;
      quantization_[slot] = segment.bytes.substr(1, size);
      segment.bytes.remove_prefix(1 + size);
    }
    file_.hasHeaderQuirk |= !segment.bytes.empty();
  }

  // The file does not say, so this guesses as libjpeg does.
  void guessColours() {
    const auto& parts = file_.components;
    if (parts.size() == 3) {
      const bool isNamedRgb = parts[0].id == 'R' && parts[1].id == 'G' && parts[2].id == 'B';
      file_.colours = !isJfif_ && (transform_ ? transform_ == 0u : isNamedRgb) ? Colours::kRgb : Colours::kYcbcr;
      file_.hasHeaderQuirk |= file_.colours == Colours::kYcbcr && (isNamedRgb || transform_.value_or(1) != 1);
    } else if (parts.size() == 4) {
      file_.colours = transform_.value_or(0) == 0 ? Colours::kCmyk : Colours::kYcck;
      file_.hasHeaderQuirk |= transform_ != 0u && transform_ != 2u;
    }
  }

  std::string_view huffmanTable(bool isAc, unsigned slot) {
    if (slot > 3) throw Reason::kDamaged;
    const std::string_view table = huffman_[isAc][slot];
    file_.hasHeaderQuirk |= table.empty();
    file_.hasDataQuirk |= slot > 1 && !file_.isProgressive;
    if (table.empty() && slot > 1) throw Reason::kDamaged;
    return table.empty() ? standardTable(isAc, slot == 1) : table;
  }

  void readScanHeader(const ByteReader& header) {
    const unsigned count = header.number(0), total = file_.components.size();
    if (count == 0 || count > total || header.bytes.size() != 4 + 2 * count) throw Reason::kDamaged;
    if (file_.scans.size() == kMaxScans) throw Reason::kTooLarge;
    if (file_.scans.empty()) guessColours();

    Scan& scan = file_.scans.emplace_back();
    scan.restartInterval = restartInterval_;
    readProgression(scan, header.number(1 + 2 * count, 3), count);
    for (unsigned i = 0, taken = 0; i < count; i++) {
      // Some cameras give several components one id.
      unsigned index = 0;
      while (index < total && (file_.components[index].id != header.number(1 + 2 * i) || taken >> index & 1)) index++;
      if (index == total) throw Reason::kDamaged;
      file_.hasDataQuirk |= taken >> index != 0;  // out of the frame's order
      taken |= 1 << index;

      // A component keeps the table that stands at its first scan, which must be the one that begins its averages.
      std::string_view& quantization = file_.components[index].quantization;
      const bool begins = scan.first == 0 && !scan.refines;
      if (begins) quantization = quantization.empty() ? quantization_[quantizationSlots_[index]] : ""sv;
      if (quantization.empty()) throw Reason::kDamaged;
      const unsigned slots = header.number(2 + 2 * i);
      scan.parts.push_back({index, begins ? huffmanTable(false, slots / 16) : ""sv,
                            scan.last > 0 ? huffmanTable(true, slots % 16) : ""sv});
      if (scan.lowBit == 0) finished_[index] |= UINT64_MAX >> (63 - scan.last) & UINT64_MAX << scan.first;
    }
  }

  void readProgression(Scan& scan, unsigned fields, unsigned components) {
    if (!file_.isProgressive) {
      file_.hasHeaderQuirk |= fields != 63 << 8;  // these mean nothing here, and some phones leave them 0
      return;
    }
    const unsigned highBit = fields >> 4 & 15;
    scan.first = fields >> 16;
    scan.last = fields >> 8 & 255;
    scan.lowBit = fields & 15;
    scan.refines = highBit != 0;
    const bool isBand = scan.first == 0 ? scan.last == 0 : scan.first <= scan.last && scan.last < 64 && components == 1;
    if (!isBand || scan.lowBit > 13 || (scan.refines && highBit != scan.lowBit + 1)) throw Reason::kDamaged;
  }

  // Within a scan, 0xff is followed by 0 or a restart. Any other marker ends it.
  void readScanData() {
    Scan& scan = file_.scans.back();
    const std::size_t start = at_, size = all_.bytes.size();
    std::size_t restarts = 0;
    for (; (at_ = all_.bytes.find('\xff', at_)) < size - 1; at_++) {
      const unsigned next = all_.number(at_ + 1);
      if (next == 0) continue;
      if (next != 0xff && !isRestart(next)) break;
      if (next != kFirstRestart + restarts++ % 8) file_.hasDataQuirk = true;  // padding, or a restart out of turn
    }
    if (at_ >= size - 1) {
      // An unfinished download may end in zeros, which would pass for pixels. A scan itself seldom ends in many.
      const std::size_t last = all_.bytes.find_last_not_of('\0');
      at_ = size - last <= 8 ? size : std::max(start, last + (all_.number(last) == 0xff ? 2 : 1));
    }
    scan.data = all_.bytes.substr(start, at_ - start);

    // A scanner may learn the height only at the end of the page.
    if (file_.height == 0) {
      if (all_.number(at_, 2) == (0xff00 | kLineCount)) file_.height = all_.number(at_ + 4, 2);
      if (file_.height == 0) throw Reason::kDamaged;
      file_.hasHeaderQuirk = true;
    }
    file_.hasDataQuirk |= restarts != (scan.restartInterval ? (file_.unitsIn(scan) - 1) / scan.restartInterval : 0);
  }

  bool isComplete() const {
    return std::all_of(finished_.begin(), finished_.begin() + file_.components.size(),
                       [](std::uint64_t coefficients) { return coefficients == UINT64_MAX; });
  }

  const ByteReader all_;
  std::size_t at_ = 2, lastMarker_ = 4;
  File file_;
  std::string_view huffman_[2][4], quantization_[4];
  unsigned quantizationSlots_[4] = {}, restartInterval_ = 0;
  std::array<std::uint64_t, 4> finished_{};  // for each component, the coefficients whose last bit has come
  bool isJfif_ = false, hasExif_ = false;
  std::optional<unsigned> transform_;  // from Adobe's segment: 0 for none, 1 for YCbCr and 2 for YCCK
};

// The standard's AC tables end with all their other symbols, in order.
std::string withOtherSymbols(std::string_view start) {
  std::string table(start);
  for (unsigned symbol = 0; symbol < 256; symbol++) {
    const bool isNew = start.find(static_cast<char>(symbol), 16) == start.npos;
    if (isNew && symbol % 16 >= 1 && symbol % 16 <= 10) table += static_cast<char>(symbol);
  }
  return table;
}

}  // namespace

File parse(std::string_view bytes, Extent extent) {
  try {
    return Parser(bytes).read(extent);
  } catch (Reason reason) {
    return File::refused(reason);
  }
}

std::string_view standardTable(bool isAc, bool isChroma) {
  static const auto& tables = *new std::array<std::string, 4>{
      std::string("\0\1\5\1\1\1\1\1\1\0\0\0\0\0\0\0"
                  "\0\1\2\3\4\5\6\7\x08\x09\x0a\x0b"sv),
      std::string("\0\3\1\1\1\1\1\1\1\1\1\0\0\0\0\0"
                  "\0\1\2\3\4\5\6\7\x08\x09\x0a\x0b"sv),
      withOtherSymbols("\0\2\1\3\3\2\4\3\5\5\4\4\0\0\1\x7d"
                       "\x01\x02\x03\x00\x04\x11\x05\x12\x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\x81\x91"
                       "\xa1\x08\x23\x42\xb1\xc1\x15\x52\xd1\xf0\x24\x33\x62\x72\x82"sv),
      withOtherSymbols("\0\2\1\2\4\4\3\4\7\5\4\4\0\1\2\x77"
                       "\x00\x01\x02\x03\x11\x04\x05\x21\x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\x08\x14"
                       "\x42\x91\xa1\xb1\xc1\x09\x23\x33\x52\xf0\x15\x62\x72\xd1\x0a\x16\x24\x34\xe1\x25\xf1"sv)};
  return tables[2 * isAc + isChroma];
}

}  // namespace pinring::jpeg
