// Our PPM reader, and our JPEG reader and rewriter, on any bytes. Beside what the sanitizers see, it checks that
// rewriting is lossless.
#include <cassert>

#include "media/jpeg_rewrite.h"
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
  if (plain.reason != Reason::kNone) return 0;
  assert(isPlain(plain) && rewrite(plain).bytes == plain.bytes);
  assert(!canKeepScan(file) || rewrite(quick).bytes == plain.bytes);
  return 0;
}
