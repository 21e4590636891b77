#include "media/jpeg_walk.h"

#include <map>

#include "media/jpeg_bits.h"

namespace pinring::jpeg {
namespace {

constexpr unsigned kEndOfBlock = 0x00, kSixteenZeros = 0xf0;

// Any other AC symbol gives a run of zeros and the size of the value after it, which 8-bit samples keep within 10 bits.
bool hasValue(unsigned symbol) { return symbol % 16 >= 1 && symbol % 16 <= 10; }

// A step passes several AC symbols with their values, or is 0. It is a sum of these, so two steps add up to one.
constexpr unsigned kBit = 1, kCoefficient = 64, kEndsBlock = 256 * kCoefficient;

// From the next bits of a scan to a step over the codes that lie within them. Its last value may reach beyond them.
class AcSteps {
 public:
  // Larger values are rare. Without them, one refill is enough for three steps.
  static constexpr unsigned kBits = 11, kLargestValue = 7, kInRefill = 56 / (kBits + kLargestValue);

  // A step is one symbol, and then the step for the bits that are left. So those for fewer bits are made first.
  explicit AcSteps(std::string_view table) : codebook(table) {
    for (unsigned width = 1; width <= kBits; width++) {
      forEachCode(table, [&](unsigned symbol, unsigned code, unsigned length) {
        if (length > width) return;
        const unsigned spare = width - length, size = symbol % 16, rests = 1 << (spare - std::min(size, spare));
        std::uint16_t* to = &steps_[(1 << width) + (code << spare)];
        if (symbol == kEndOfBlock) std::fill_n(to, 1 << spare, length * kBit + kEndsBlock);
        if (size == 0 || size > kLargestValue) return;
        const unsigned first = (length + size) * kBit + (symbol / 16 + 1) * kCoefficient;
        for (unsigned i = 0; i < 1u << spare; i++) to[i] = first + steps_[rests + (i & (rests - 1))];
      });
    }
  }

  unsigned find(std::size_t bits) const { return steps_[(1 << kBits) + bits]; }

  const Codebook codebook;

 private:
  std::array<std::uint16_t, 2 << kBits> steps_{};  // those for n bits begin at 2^n
};

// For what no step covers, and near a block's end. Returns the next coefficient's place, or 64 if there is none.
unsigned skipSymbol(BitReader& bits, const Codebook& ac, unsigned at) {
  const unsigned symbol = bits.takeSymbol(ac), next = at + symbol / 16 + 1;
  if (symbol == kEndOfBlock) return 64;
  if (hasValue(symbol) ? next > 64 : symbol != kSixteenZeros || next >= 64) throw Reason::kDamaged;
  bits.take(symbol % 16);
  return next;
}

void skipBlock(BitReader& bits, const Codebook& dc, const AcSteps& ac) {
  bits.refill();
  const unsigned size = bits.takeSymbol(dc);
  if (size > 11) throw Reason::kDamaged;
  bits.drop(size);
  for (unsigned at = 1; at < 64;) {
    bits.refill();
#pragma GCC unroll 3
    for (unsigned i = 0; i < AcSteps::kInRefill; i++) {
      const unsigned step = ac.find(bits.peek(AcSteps::kBits)), next = at + step % kEndsBlock / kCoefficient;
      if (step == 0 || next >= 64) {
        at = skipSymbol(bits, ac.codebook, at);
        break;
      }
      bits.drop(step % kCoefficient);
      if (step >= kEndsBlock) return;
      at = next;
    }
  }
}

// With every call inlined, the reader stays in registers.
[[gnu::flatten]] void skipScan(const File& file, const Scan& scan) {
  std::map<std::string_view, Codebook> dc;
  std::map<std::string_view, AcSteps> ac;
  std::vector<std::pair<const Codebook*, const AcSteps*>> blocksOfUnit;
  for (const auto& [component, dcTable, acTable] : scan.parts) {
    const Component& of = file.components[component];
    dc.try_emplace(dcTable, dcTable);
    ac.try_emplace(acTable, acTable);
    const std::size_t blocks = scan.parts.size() == 1 ? 1 : of.across * of.down;
    blocksOfUnit.insert(blocksOfUnit.end(), blocks, {&dc.at(dcTable), &ac.at(acTable)});
  }
  BitReader bits(scan.data, Reason::kCutShort);
  for (std::size_t unit = 0, units = file.unitsIn(scan); unit < units; unit++) {
    if (scan.restartInterval > 0 && unit > 0 && unit % scan.restartInterval == 0) {
      if (bits.hasWholeByte()) throw Reason::kDamaged;
      bits.restart();
    }
    for (const auto& [dcCodes, acSteps] : blocksOfUnit) skipBlock(bits, *dcCodes, *acSteps);
  }
}

}  // namespace

bool hasEveryBlock(const File& file) try {
  for (const Scan& scan : file.scans) skipScan(file, scan);
  return true;
} catch (Reason) {
  return false;
}

}  // namespace pinring::jpeg
