#include "media/gpu_shares.h"

#include "media/nvjpeg.h"
#include "media/parallel.h"

namespace pinring::images {
namespace {

constexpr std::size_t kMaxGpuThreads = 4, kBytesForGpuThread = 3 << 20;

// One thread's files.
struct Share {
  std::vector<Input*> files;
  std::size_t work = 0;
};

// The host reads a progressive file's codes, which is most of the work.
std::size_t workOf(const Input* file) { return file->jpeg.bytes.size() * (file->jpeg.isProgressive ? 16 : 1); }

bool suitsCores(const Input* file) { return nvjpeg::suitsCores(file->jpeg); }

// With `keepBatches`, the files that suit the GPU's cores go to so few threads that the cores read their codes.
std::vector<Share> divide(const std::vector<Input*>& files, bool keepBatches) {
  std::size_t work = 0, dealt = 0;
  for (const Input* file : files) work += workOf(file);
  const std::size_t threads =
      std::clamp<std::size_t>(work / kBytesForGpuThread, 1, std::min(kMaxGpuThreads, files.size()));
  const std::size_t suited = keepBatches ? std::count_if(files.begin(), files.end(), suitsCores) : 0;
  const std::size_t batches = std::min(threads, suited / nvjpeg::kLeastBatchOnCores);

  std::vector<Share> shares(threads);
  auto hasLessWork = [](const Share& one, const Share& other) { return one.work < other.work; };
  for (Input* file : files) {
    Share& share = batches > 0 && suitsCores(file) ? shares[dealt++ % batches]
                                                   : *std::min_element(shares.begin(), shares.end(), hasLessWork);
    share.files.push_back(file);
    share.work += workOf(file);
  }
  shares.erase(std::remove_if(shares.begin(), shares.end(), [](auto& it) { return it.files.empty(); }), shares.end());
  return shares;
}

}  // namespace

void decodeOnGpu(Stream& reader, bool preferHardware, const std::vector<Input*>& files) {
  const std::vector<Share> shares = divide(files, !nvjpeg::usesEngine(reader.device, preferHardware));
  inParallel(shares.size(), [&](std::size_t i) { nvjpeg::decode(reader, preferHardware, shares[i].files); });
}

}  // namespace pinring::images
