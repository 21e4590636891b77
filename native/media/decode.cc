#include "media/decode.h"

#include "cpu/machine.h"
#include "media/gpu_shares.h"
#include "media/jpeg_rewrite.h"
#include "media/jpeg_walk.h"
#include "media/parallel.h"
#include "media/turbojpeg.h"

namespace pinring::images {
namespace {

using Inputs = std::vector<Input*>;

// A thread is worth waking for this many bytes if it decodes them, if it walks their codes, and if it only looks for
// markers.
constexpr std::size_t kCodedBytesForThread = 32 << 10, kWalkedBytesForThread = 64 << 10, kBytesForThread = 3 << 20;

std::size_t threadsFor(const Inputs& files, std::size_t bytesForThread, std::size_t most) {
  std::size_t bytes = 0;
  for (const Input* file : files) bytes += file->jpeg.bytes.size();
  return std::max<std::size_t>(std::min({bytes / bytesForThread, most, files.size()}), 1);
}

void forEachFile(const Inputs& files, std::size_t bytesForThread, void (*work)(Input&),
                 std::size_t mostThreads = cpu::coreCount()) {
  std::atomic<std::size_t> next{0};
  inParallel(threadsFor(files, bytesForThread, mostThreads), [&](std::size_t) {
    for (std::size_t i; (i = next++) < files.size() && !isStopping();) work(*files[i]);
  });
}

// With several scans, a library holds every coefficient until the last.
std::size_t coefficientBytes(const jpeg::File& file) {
  if (file.hasOneScan()) return 0;
  std::size_t blocks = 0;
  for (const jpeg::Component& each : file.components) blocks += file.blocksAcross(each) * file.blocksDown(each);
  return blocks * 64 * sizeof(std::int16_t);
}

bool isTooLargeAsItIs(const Input& file) {
  const std::size_t bytes = coefficientBytes(file.jpeg);
  return bytes > 0 && file.room() + bytes > kGroupBytes;
}

void readWhole(Input& file) {
  jpeg::File whole = jpeg::parse(file.jpeg.bytes, jpeg::Extent::kAll);
  // A producer that wrongly writes to a published slot could have changed the size that its room was made for.
  const bool isSame = whole.width == file.jpeg.width && whole.height == file.jpeg.height &&
                      whole.components.size() == file.jpeg.components.size();
  file.jpeg = isSame || whole.reason != Reason::kNone ? std::move(whole) : jpeg::File::refused(Reason::kDamaged);
}

void recode(Input& file) {
  file.jpeg = jpeg::rewrite(file.jpeg);
  file.isRecoded = true;
}

void normalise(Input& file) {
  if (!jpeg::canKeepScan(file.jpeg)) return recode(file);
  file.jpeg = jpeg::rewriteHeader(file.jpeg);
}

void walk(Input& file) { file.isWhole = jpeg::hasEveryBlock(file.jpeg); }

// The JPEG engine stops where a file's codes do, and reports success. The rest of that picture is then an earlier one,
// from memory that only the engine can reach. So the host walks the codes meanwhile, and refuses a file that fails.
void decodeAndWalk(Stream& reader, bool preferHardware, const Inputs& files) {
  Inputs doubted;
  for (Input* file : files) {
    if (!file->isRecoded && !file->jpeg.isProgressive) doubted.push_back(file);
  }
  inParallel(doubted.empty() ? 1 : 2, [&](std::size_t i) {
    if (i == 0) return decodeOnGpu(reader, preferHardware, files);
    // The other half of the cores is for the threads that feed the GPU.
    forEachFile(doubted, kWalkedBytesForThread, walk, cpu::coreCount() / 2);
  });
  for (Input* file : doubted) file->isDecoded = file->isDecoded && file->isWhole;
}

}  // namespace

Input::Input(std::string_view bytes, std::size_t maxPixels)
    : jpeg(jpeg::parse(bytes, jpeg::Extent::kHeader)), ppm(parsePpm(bytes)) {
  if (jpeg.pixels() > maxPixels) jpeg = jpeg::File::refused(Reason::kTooLarge);
  if (std::size_t{ppm.width} * ppm.height > maxPixels) ppm = {Reason::kTooLarge};
}

// CMYK is decoded to four bytes a pixel, and then converted in place.
std::size_t Input::room() const {
  const std::size_t bytes = ppm.samples.size() + (jpeg.components.size() == 4 ? 4 : 3) * jpeg.pixels();
  return jpeg::divideUp(bytes, 256) * 256;
}

// nvJPEG keeps coefficients in buffers of its own. Any JPEG file may need a rewritten copy.
std::size_t Input::memoryOn(Family family) const {
  if (jpeg.reason != Reason::kNone) return room();
  return room() + jpeg.bytes.size() + (family == Family::kCpu && !isTooLargeAsItIs(*this) ? coefficientBytes(jpeg) : 0);
}

Reason Input::reason() const {
  if (jpeg.reason == Reason::kUnknownFormat) return ppm.reason;
  // Its codes have all been read, so it is sound, and the library lacks its kind.
  return jpeg.reason == Reason::kNone && !isDecoded ? Reason::kUnsupported : jpeg.reason;
}

Source Input::source() const {
  if (ppm.reason == Reason::kNone) return rgbSource(to, ppm.width, ppm.height, ppm.maxValue, false);
  Source rgb = rgbSource(to, jpeg.width, jpeg.height, 255, isPlanar);
  rgb.orientation = jpeg.orientation;
  return rgb;
}

// An ordinary file goes to the library as it lies. One with a quirk is rewritten first. Some quirks show only to
// whoever reads the codes, so a file that the library refuses is rewritten too, and gets a second try.
void decodeAll(Stream& reader, bool preferHardware, std::vector<Input>& all) {
  auto undecided = [&](auto isWanted) {
    Inputs files;
    for (Input& file : all) {
      if (file.jpeg.reason == Reason::kNone && !file.isDecoded && isWanted(file)) files.push_back(&file);
    }
    return files;
  };
  auto any = [](const Input&) { return true; };
  auto decode = [&](const Inputs& files) {
    if (files.empty() || isStopping()) return;
    if (reader.device.family == Family::kCuda) return decodeAndWalk(reader, preferHardware, files);
    forEachFile(files, kCodedBytesForThread, turbojpeg::decode);
  };

  forEachFile(undecided(any), kBytesForThread, readWhole);
  auto needsRewriting = [](const Input& file) {
    return file.jpeg.hasHeaderQuirk || file.jpeg.hasDataQuirk || isTooLargeAsItIs(file);
  };
  forEachFile(undecided(needsRewriting), kCodedBytesForThread, normalise);
  decode(undecided(any));

  Inputs refused = undecided([](const Input& file) { return !file.isRecoded; });
  forEachFile(refused, kCodedBytesForThread, recode);
  decode(undecided([&](const Input& file) { return std::binary_search(refused.begin(), refused.end(), &file); }));
}

}  // namespace pinring::images
