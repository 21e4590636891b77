// The Huffman codes and the bits of a JPEG scan (T.81, annexes C and F).
#pragma once

#include <endian.h>

#include <array>
#include <cstring>
#include <string>

#include "media/jpeg_file.h"

namespace pinring::jpeg {

// Calls visit(symbol, code, length) for each code of a Scan's table, shortest first.
template <class Visit>
void forEachCode(std::string_view table, Visit visit) {
  std::size_t next = 16;
  for (unsigned length = 1, code = 0; length <= 16 && !table.empty(); length++, code *= 2) {
    for (unsigned left = static_cast<std::uint8_t>(table[length - 1]); left > 0; left--, code++) {
      if (code >> length || next == table.size()) throw Reason::kDamaged;
      visit(static_cast<std::uint8_t>(table[next++]), code, length);
    }
  }
}

// From the next 16 bits of a scan to the code that they begin with.
class Codebook {
 public:
  struct Entry {
    std::uint8_t symbol, length;  // the length is 0 if they begin with none
  };

  explicit Codebook(std::string_view table) {
    forEachCode(table, [this](std::uint8_t symbol, unsigned code, unsigned length) {
      const Entry entry{symbol, static_cast<std::uint8_t>(length)};
      if (length <= kQuickBits) {
        std::fill_n(&quick_[code << (kQuickBits - length)], 1 << (kQuickBits - length), entry);
      } else {
        slow_.push_back({(code + 1) << (16 - length), entry});
      }
    });
  }

  Entry find(unsigned bits) const {
    if (Entry entry = quick_[bits >> (16 - kQuickBits)]; entry.length > 0) return entry;
    auto found = std::partition_point(slow_.begin(), slow_.end(), [&](auto& code) { return code.first <= bits; });
    return found == slow_.end() ? Entry{} : found->second;
  }

 private:
  static constexpr unsigned kQuickBits = 10;
  std::array<Entry, 1 << kQuickBits> quick_{};
  std::vector<std::pair<unsigned, Entry>> slow_;  // each longer code, after the first bits that lie beyond it
};

// Throws a Reason when asked for more bits than there are before the next marker.
class BitReader {
 public:
  BitReader(std::string_view data, Reason atEnd) : data_(data), atEnd_(atEnd) {}

  // Makes 56 bits ready for peek() and drop(), or all that there are. Eight bytes seldom hold an 0xff.
  void refill() {
    std::uint64_t word = UINT64_MAX;
    if (at_ + 8 <= data_.size()) std::memcpy(&word, &data_[at_], 8);
    if ((~word - 0x0101010101010101) & word & 0x8080808080808080) return refillByBytes();
    buffer_ |= be64toh(word) >> count_;
    at_ += (63 - count_) / 8;
    count_ |= 56;
  }

  // At most 16.
  unsigned peek(unsigned count) const { return buffer_ >> 48 >> (16 - count); }

  void drop(unsigned count) {
    if (count > count_) throw shortage();
    buffer_ <<= count;
    count_ -= count;
  }

  // At most 16.
  unsigned take(unsigned count) {
    if (count_ < 16) refill();
    const unsigned bits = peek(count);
    drop(count);
    return bits;
  }

  // A value of this many bits, of which the lower half stand for negative numbers.
  int takeSigned(unsigned count) {
    const int bits = take(count);
    return 2 * bits < 1 << count ? bits - (1 << count) + 1 : bits;
  }

  unsigned takeSymbol(const Codebook& codebook) {
    if (count_ < 16) refill();
    const auto [symbol, length] = codebook.find(peek(16));
    if (length == 0) throw count_ < 16 ? shortage() : Reason::kDamaged;
    drop(length);
    return symbol;
  }

  // Goes on after the next restart marker, whatever its number and whatever comes before it.
  void restart() {
    do {
      count_ = buffer_ = 0;
      refill();
    } while (count_ > 0);
    if (marker_ == data_.size()) throw atEnd_;
    at_ = marker_ + 1;
  }

  // Whether more than a byte's padding is left before the next marker.
  bool hasWholeByte() {
    refill();
    return count_ >= 8;
  }

 private:
  Reason shortage() const { return marker_ == data_.size() ? atEnd_ : Reason::kDamaged; }

  void refillByBytes() {
    for (marker_ = data_.size(); count_ < 56 && at_ < data_.size(); count_ += 8) {
      const std::uint8_t byte = data_[at_];
      if (byte == 0xff) {
        const std::size_t next = std::min(data_.find_first_not_of('\xff', at_ + 1), data_.size());
        at_ = next - 1;
        if (next == data_.size() || data_[next] != 0) return void(marker_ = next);
        at_++;
      }
      at_++;
      buffer_ |= std::uint64_t{byte} << (56 - count_);
    }
  }

  std::string_view data_;
  Reason atEnd_;
  std::size_t at_ = 0, marker_ = 0;  // the second is where the last refill met a marker's code, or else the end
  std::uint64_t buffer_ = 0;         // its highest `count_` bits come next, and the rest are 0 or what follows
  unsigned count_ = 0;
};

class BitWriter {
 public:
  explicit BitWriter(std::string& out) : out_(out) {}

  // At most 32.
  void put(unsigned bits, unsigned count) {
    buffer_ = buffer_ << count | bits;
    for (count_ += count; count_ >= 8; count_ -= 8) {
      const char byte = static_cast<char>(buffer_ >> (count_ - 8));
      out_ += byte;
      if (byte == '\xff') out_ += '\0';
    }
  }

  void finishByte() { put(0x7f, 7); }

 private:
  std::string& out_;
  std::uint64_t buffer_ = 0;
  unsigned count_ = 0;
};

}  // namespace pinring::jpeg
