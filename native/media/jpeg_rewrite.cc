#include "media/jpeg_rewrite.h"

#include <numeric>

#include "media/jpeg_bits.h"

namespace pinring::jpeg {
namespace {

// The coefficients of 8 x 8 samples, in zigzag order. The first (DC) is their average, and the rest (AC) the detail.
struct Block {
  std::int16_t values[64];
  std::uint64_t nonzero;  // a bit for each AC value that is not 0

  void set(unsigned at, int value) {
    values[at] = static_cast<std::int16_t>(value);
    nonzero |= std::uint64_t{1} << at;
  }
};

// One component's blocks in one row of MCUs.
struct Strip {
  std::size_t width;
  std::vector<Block> blocks;

  Block& at(std::size_t x, std::size_t y) { return blocks[y * width + x]; }
};

// The bits from `first` up to but not including `end`, which may be 64.
std::uint64_t bitRange(unsigned first, unsigned end) {
  return first < end ? UINT64_MAX << first & UINT64_MAX >> (64 - end) : 0;
}

// Adds what one scan says to the strips, a row of MCUs at a time (T.81, F.2.2 and G.2).
class ScanReader {
 public:
  ScanReader(const File& file, const Scan& scan) : file_(file), scan_(scan), bits_(scan.data, reasonAtEnd()) {
    for (const Scan::Part& part : scan.parts) parts_.push_back({Codebook(part.dcTable), Codebook(part.acTable)});
  }

  void readRow(std::vector<Strip>& strips, std::size_t row) {
    const unsigned first = scan_.parts[0].component;
    const Component& lone = file_.components[first];
    if (parts_.size() == 1) {
      // Alone in its scan, a component has plain rows, and no blocks that only fill an MCU.
      const std::size_t columns = file_.blocksAcross(lone), rows = file_.blocksDown(lone);
      for (std::size_t y = 0; y < lone.down && row * lone.down + y < rows; y++) {
        for (std::size_t x = 0; x < columns; x++) {
          beginUnit();
          readBlock(parts_[0], strips[first].at(x, y));
        }
      }
      return;
    }
    for (std::size_t unit = 0; unit * lone.across < strips[first].width; unit++) {
      beginUnit();
      for (std::size_t i = 0; i < parts_.size(); i++) {
        const unsigned index = scan_.parts[i].component;
        const Component& of = file_.components[index];
        for (unsigned y = 0; y < of.down; y++) {
          for (unsigned x = 0; x < of.across; x++) readBlock(parts_[i], strips[index].at(unit * of.across + x, y));
        }
      }
    }
  }

 private:
  struct Part {
    Codebook dc, ac;
    std::int16_t lastDc = 0;
  };

  // A scan that lacks bits is cut short if nothing but zeros, or an end marker, follows it.
  Reason reasonAtEnd() const {
    const std::string_view rest = file_.bytes.substr(scan_.data.data() + scan_.data.size() - file_.bytes.data());
    return rest.empty() || rest[0] == 0 || rest.substr(0, 2) == "\xff\xd9" ? Reason::kCutShort : Reason::kDamaged;
  }

  void beginUnit() {
    if (scan_.restartInterval == 0 || units_++ < scan_.restartInterval) return;
    bits_.restart();
    units_ = 1;
    emptyBlocks_ = 0;
    for (Part& part : parts_) part.lastDc = 0;
  }

  void readBlock(Part& part, Block& block) {
    if (scan_.first == 0) readDc(part, block);
    if (scan_.last > 0) scan_.refines ? refineAc(part, block) : readAc(part, block);
  }

  void readDc(Part& part, Block& block) {
    if (scan_.refines) {
      block.values[0] |= bits_.take(1) << scan_.lowBit;
      return;
    }
    const unsigned size = bits_.takeSymbol(part.dc);
    if (size > 15) throw Reason::kDamaged;
    part.lastDc = static_cast<std::int16_t>(part.lastDc + bits_.takeSigned(size));
    block.values[0] = static_cast<std::int16_t>(part.lastDc * (1 << scan_.lowBit));
  }

  // A symbol gives a run of zeros and the size of the value after it. With no size, a run of 15 is 16 zeros, and any
  // other ends the block: in a progressive file, that block and some more.
  void readAc(Part& part, Block& block) {
    if (emptyBlocks_ > 0) return void(emptyBlocks_--);
    for (unsigned at = std::max(scan_.first, 1u); at <= scan_.last; at++) {
      const unsigned symbol = bits_.takeSymbol(part.ac), run = symbol / 16, size = symbol % 16;
      if (size == 0 && run < 15) {
        if (file_.isProgressive) emptyBlocks_ = (1 << run) + bits_.take(run) - 1;
        return;
      }
      at += run;
      if (size > 0) block.set(std::min(at, 63u), bits_.takeSigned(size) * (1 << scan_.lowBit));
    }
  }

  // Runs count only the values that are still 0. Each other value that is passed gets one more bit.
  void refineAc(Part& part, Block& block) {
    const int step = 1 << scan_.lowBit;
    const unsigned end = scan_.last + 1;
    auto refine = [&](unsigned from, unsigned to) {
      for (std::uint64_t left = block.nonzero & bitRange(from, to); left != 0; left &= left - 1) {
        std::int16_t& value = block.values[__builtin_ctzll(left)];
        if (bits_.take(1) && !(value & step)) value = static_cast<std::int16_t>(value + (value < 0 ? -step : step));
      }
    };
    unsigned at = scan_.first;
    while (emptyBlocks_ == 0 && at < end) {
      const unsigned symbol = bits_.takeSymbol(part.ac), run = symbol / 16, size = symbol % 16;
      if (size == 0 && run < 15) {
        emptyBlocks_ = (1 << run) + bits_.take(run);
        break;
      }
      if (size > 1) throw Reason::kDamaged;
      const int value = size == 0 ? 0 : bits_.take(1) ? step : -step;
      std::uint64_t zeros = ~block.nonzero & bitRange(at, end);
      for (unsigned i = 0; i < run; i++) zeros &= zeros - 1;
      const unsigned next = zeros == 0 ? end : __builtin_ctzll(zeros);
      refine(at, next);
      if (value != 0) block.set(std::min(next, 63u), value);
      at = next + 1;
    }
    if (emptyBlocks_ == 0) return;
    refine(at, end);
    emptyBlocks_--;
  }

  const File& file_;
  const Scan& scan_;
  BitReader bits_;
  std::vector<Part> parts_;
  unsigned units_ = 0;        // since the last restart
  unsigned emptyBlocks_ = 0;  // how many more have no new values in this scan
};

std::string bytesOf(std::initializer_list<unsigned> numbers) { return {numbers.begin(), numbers.end()}; }

// All that comes before the data of the file's one scan (T.81, B.2).
std::string headerOf(const File& file, const std::vector<Scan::Part>& parts) {
  std::string out = "\xff\xd8";
  auto write = [&](Marker marker, const std::string& content) {
    const unsigned length = content.size() + 2;
    out += bytesOf({0xff, marker, length >> 8, length}) + content;
  };
  // Components with equal tables share a slot.
  std::vector<std::string_view> quantization, dc, ac;
  auto slotOf = [](std::vector<std::string_view>& tables, std::string_view table) -> unsigned {
    if (std::count(tables.begin(), tables.end(), table) == 0) tables.push_back(table);
    return std::find(tables.begin(), tables.end(), table) - tables.begin();
  };

  const Colours colours = file.colours;
  const char* ids = colours == Colours::kRgb ? "RGB" : colours == Colours::kCmyk ? "CMYK" : "\1\2\3\4";
  const unsigned count = parts.size(), width = file.width, height = file.height;
  std::string frame = bytesOf({8, height >> 8, height, width >> 8, width, count}), scan = bytesOf({count});
  for (unsigned i = 0; i < count; i++) {
    const Component& of = file.components[i];
    frame += ids[i] + bytesOf({of.across * 16 + of.down, slotOf(quantization, of.quantization)});
    scan += ids[i] + bytesOf({slotOf(dc, parts[i].dcTable) * 16 + slotOf(ac, parts[i].acTable)});
  }

  if (colours == Colours::kGrey || colours == Colours::kYcbcr) {
    write(kJfif, "JFIF" + bytesOf({0, 1, 1, 0, 0, 1, 0, 1, 0, 0}));
  } else {
    write(kAdobe, "Adobe" + bytesOf({0, 100, 0, 0, 0, 0, colours == Colours::kYcck ? 2u : 0u}));
  }
  for (unsigned i = 0; i < quantization.size(); i++) {
    write(kQuantizationTables, bytesOf({quantization[i].size() > 64 ? 16 + i : i}).append(quantization[i]));
  }
  write(file.hasWideTables() ? kExtended : kBaseline, frame);
  for (unsigned i = 0; i < count; i++) {
    if (i < dc.size()) write(kHuffmanTables, bytesOf({i}).append(dc[i]));
    if (i < ac.size()) write(kHuffmanTables, bytesOf({16 + i}).append(ac[i]));
  }
  write(kScan, scan + bytesOf({0, 63, 0}));
  return out;
}

File endFile(const File& original, std::string&& out) {
  auto copy = std::make_shared<const std::string>(std::move(out += "\xff\xd9"));
  File plain = parse(*copy, Extent::kAll);
  plain.copy = copy;
  plain.orientation = original.orientation;
  return plain;
}

// Writes a header, and then the strips as one scan (T.81, F.1.2).
class ScanWriter {
 public:
  ScanWriter(const File& file, std::string& out) : file_(file), bits_(out) {
    // The same subsampling, in the smallest factors that give it.
    unsigned commonAcross = 0;
    for (const Component& each : file.components) {
      commonAcross = std::gcd(commonAcross, each.across);
      rowsInStrip_ = std::gcd(rowsInStrip_, each.down);
    }
    file_.mostAcross /= commonAcross;
    file_.mostDown /= rowsInStrip_;
    std::vector<Scan::Part> parts;
    for (unsigned i = 0; i < file.components.size(); i++) {
      file_.components[i].across /= commonAcross;
      file_.components[i].down /= rowsInStrip_;
      parts.push_back({i, standardTable(false, i > 0), standardTable(true, i > 0)});
      for (bool isAc : {false, true}) {
        forEachCode(standardTable(isAc, i > 0), [&](unsigned symbol, unsigned bits, unsigned length) {
          codes_[i > 0][isAc][symbol] = {bits, length};
        });
      }
    }
    out += headerOf(file_, parts);
  }

  void writeRow(std::vector<Strip>& strips) {
    for (unsigned row = 0; row < rowsInStrip_ && lines_ < file_.height; row++, lines_ += 8 * file_.mostDown) {
      for (std::size_t unit = 0; unit * 8 * file_.mostAcross < file_.width; unit++) {
        for (unsigned i = 0; i < strips.size(); i++) {
          const Component& of = file_.components[i];
          for (unsigned y = 0; y < of.down; y++) {
            for (unsigned x = 0; x < of.across; x++)
              writeBlock(i, strips[i].at(unit * of.across + x, row * of.down + y));
          }
        }
      }
    }
  }

  void finish() { bits_.finishByte(); }

 private:
  struct Code {
    unsigned bits, length;
  };

  // Samples of 8 bits give no values beyond these limits, which are all that the tables have codes for.
  void writeBlock(unsigned component, const Block& block) {
    const auto& [dcCodes, acCodes] = codes_[component > 0];
    const int dc = std::clamp<int>(block.values[0], -1024, 1023);
    writeValue(dcCodes, 0, dc - lastDc_[component]);
    lastDc_[component] = dc;
    unsigned next = 1;
    for (std::uint64_t left = block.nonzero; left != 0; left &= left - 1) {
      const unsigned at = __builtin_ctzll(left);
      if (block.values[at] == 0) continue;  // in a damaged file, it overflowed
      for (; at - next > 15; next += 16) writeValue(acCodes, 15, 0);
      writeValue(acCodes, at - next, std::clamp<int>(block.values[at], -1023, 1023));
      next = at + 1;
    }
    if (next < 64) writeValue(acCodes, 0, 0);
  }

  void writeValue(const Code* codes, unsigned run, int value) {
    const unsigned size = value == 0 ? 0 : 32 - __builtin_clz(std::abs(value));
    const Code& code = codes[run * 16 + size];
    bits_.put(code.bits << size | ((value < 0 ? value - 1 : value) & ((1 << size) - 1)), code.length + size);
  }

  File file_;
  BitWriter bits_;
  Code codes_[2][2][256] = {};  // by slot, kind and symbol
  int lastDc_[4] = {};
  unsigned rowsInStrip_ = 0, lines_ = 0;
};

}  // namespace

// All the scans are read side by side, so a row is finished before the next begins.
File rewrite(const File& file) try {
  const std::size_t columns = divideUp(file.width, 8 * file.mostAcross);
  std::vector<Strip> strips;
  for (const Component& each : file.components) strips.push_back({columns * each.across, {}});
  std::vector<ScanReader> readers;
  for (const Scan& scan : file.scans) readers.emplace_back(file, scan);

  // The standard's tables make a photo a tenth larger, but could make a contrived file fill the host's memory.
  const std::size_t limit = 4 * file.bytes.size() + file.pixels() / 8 + (1 << 20);
  std::string out;
  out.reserve(file.bytes.size() * 5 / 4 + 1024);
  ScanWriter writer(file, out);
  for (std::size_t row = 0; row * 8 * file.mostDown < file.height; row++) {
    for (unsigned i = 0; i < strips.size(); i++) strips[i].blocks.assign(strips[i].width * file.components[i].down, {});
    for (ScanReader& reader : readers) reader.readRow(strips, row);
    writer.writeRow(strips);
    if (out.size() > limit) throw Reason::kTooLarge;
  }
  writer.finish();
  return endFile(file, std::move(out));
} catch (Reason reason) {
  return File::refused(reason);
}

File rewriteHeader(const File& file) {
  std::string out = headerOf(file, file.scans[0].parts);
  out.reserve(out.size() + file.scans[0].data.size() + 2);
  return endFile(file, std::move(out.append(file.scans[0].data)));
}

}  // namespace pinring::jpeg
