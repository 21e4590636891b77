// Our PPM reader, and our JPEG reader and rewriter, on any bytes. Beside what the sanitizers see, it checks that
// rewriting is lossless, and that the walk agrees with it.
#include <cassert>

#include "media/jpeg_rewrite.h"
#include "media/jpeg_walk.h"
#include "media/ppm.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace pinring::jpeg;
  const auto ppm = pinring::images::parsePpm({data, size});
  assert(ppm.samples.size() == std::size_t{ppm.width} * ppm.height * (ppm.maxValue > 255 ? 6 : 3));

  const File header = parse({data, size}, Extent::kHeader), file = parse({data, size}, Extent::kAll);
  if (file.reason != Reason::kNone) return 0;
  // The header decides how much room a picture gets.
  auto isSamePicture = [&](const File& other) {
    return other.reason == Reason::kNone && other.width == file.width && other.height == file.height &&
           other.components.size() == file.components.size() && other.colours == file.colours &&
           other.orientation == file.orientation;
  };
  assert(isSamePicture(header) && file.orientation >= 1 && file.orientation <= 8);
  if (file.pixels() > 1 << 16) return 0;  // they are slow, and reach no other code

  auto isPlain = [&](const File& other) {
    return isSamePicture(other) && other.hasOneScan() && !other.hasHeaderQuirk && !other.hasDataQuirk;
  };
  const File quick = canKeepScan(file) ? rewriteHeader(file) : File::refused(Reason::kUnsupported);
  assert(!canKeepScan(file) || isPlain(quick));
  const File plain = rewrite(file);
  // A GPU shows an earlier picture in place of any block that is missing from a file that passes.
  const bool passes = !file.isProgressive && hasEveryBlock(file);
  assert(!passes || (plain.reason != Reason::kCutShort && plain.reason != Reason::kDamaged));
  assert(!canKeepScan(file) || hasEveryBlock(quick) == passes);
  if (plain.reason != Reason::kNone) return 0;
  assert(hasEveryBlock(plain));
  // Its last byte holds a part of its last block.
  File cut = plain;
  std::string_view& codes = cut.scans[0].data;
  codes.remove_suffix(codes.size() > 1 && codes[codes.size() - 2] == '\xff' ? 2 : 1);
  assert(!hasEveryBlock(cut));
  assert(isPlain(plain) && rewrite(plain).bytes == plain.bytes);
  assert(!canKeepScan(file) || rewrite(quick).bytes == plain.bytes);
  return 0;
}
