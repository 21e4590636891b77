#include "media/gpu_shares.h"

#include <map>

#include "media/nvjpeg.h"
#include "media/parallel.h"

namespace pinring::images {
namespace {

constexpr std::size_t kMaxGpuThreads = 4, kBytesForGpuThread = 3 << 20;

// One thread's files.
struct Share {
  bool preferHardware;
  std::vector<Input*> files = {};
  std::size_t work = 0;
  Clock::time_point finished = {};
};

// The host reads a progressive file's codes, which is most of the work.
std::size_t workOf(const Input* file) { return file->jpeg.bytes.size() * (file->jpeg.isProgressive ? 16 : 1); }

bool isCommon(const Input* file) { return nvjpeg::isCommon(file->jpeg); }

// With `keepBatches`, the common files go to so few threads that the GPU's cores read their codes, and not the host.
std::vector<Share> divide(const std::vector<Input*>& files, bool preferHardware, bool keepBatches) {
  if (files.empty()) return {};
  std::size_t work = 0, dealt = 0;
  for (const Input* file : files) work += workOf(file);
  const std::size_t threads =
      std::clamp<std::size_t>(work / kBytesForGpuThread, 1, std::min(kMaxGpuThreads, files.size()));
  const std::size_t common = keepBatches ? std::count_if(files.begin(), files.end(), isCommon) : 0;
  const std::size_t batches = std::min(threads, common / nvjpeg::kLeastBatchOnCores);

  std::vector<Share> shares(threads, {preferHardware});
  auto hasLessWork = [](const Share& one, const Share& other) { return one.work < other.work; };
  for (Input* file : files) {
    Share& share = batches > 0 && isCommon(file) ? shares[dealt++ % batches]
                                                 : *std::min_element(shares.begin(), shares.end(), hasLessWork);
    share.files.push_back(file);
    share.work += workOf(file);
  }
  shares.erase(std::remove_if(shares.begin(), shares.end(), [](auto& it) { return it.files.empty(); }), shares.end());
  return shares;
}

// How many sixteenths of a group go to a device's ordinary cores, beside its engine. The model needs those cores too,
// so the number grows only while the model waits for the engine.
std::atomic<int>& sixteenthsOnCores(Device& device) {
  static std::mutex mutex;
  static auto& byDevice = *new std::map<Device*, std::atomic<int>>;
  std::lock_guard lock(mutex);
  return byDevice[&device];
}

// Takes the cores' part from `files`. They get none if it is so small that the host would read its codes.
std::vector<Input*> takeForCores(std::vector<Input*>& files, int sixteenths) {
  if (sixteenths == 0) return {};
  const auto common = std::stable_partition(files.begin(), files.end(), [](Input* file) { return !isCommon(file); });
  const std::vector<Input*> taken(files.end() - (files.end() - common) * sixteenths / 16, files.end());
  auto isLarge = [](const Input* file) { return file->jpeg.pixels() >= nvjpeg::kLeastPixelsAloneOnCores; };
  if (taken.size() < nvjpeg::kLeastBatchOnCores && !std::all_of(taken.begin(), taken.end(), isLarge)) return {};
  files.resize(files.size() - taken.size());
  return taken;
}

}  // namespace

void decodeOnGpu(Stream& reader, bool preferHardware, const std::vector<Input*>& all) {
  Device& device = reader.device;
  const bool usesEngine = nvjpeg::usesEngine(device, preferHardware);
  std::atomic<int>& adapted = sixteenthsOnCores(device);
  const int sixteenths = usesEngine ? adapted.load() : 0;

  std::vector<Input*> files = all;
  std::vector<Share> shares = divide(takeForCores(files, sixteenths), false, true);
  const std::size_t onCores = shares.size();
  for (Share& share : divide(files, preferHardware, !usesEngine)) shares.push_back(share);
  inParallel(shares.size(), [&](std::size_t i) {
    nvjpeg::decode(reader, shares[i].preferHardware, shares[i].files);
    shares[i].finished = Clock::now();
  });

  if (!usesEngine) return;
  auto isEarlier = [](const Share& one, const Share& other) { return one.finished < other.finished; };
  const std::size_t last = std::max_element(shares.begin(), shares.end(), isEarlier) - shares.begin();
  const bool isEngineTheLimit = last >= onCores && device.driver().isIdle(reader.handle());
  adapted = std::clamp(sixteenths + (isEngineTheLimit ? 1 : -1), 0, 12);
}

}  // namespace pinring::images
