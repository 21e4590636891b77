#include "math/cufft.h"

#include <algorithm>
#include <list>
#include <tuple>

#include "core/device.h"
#include "core/library_call.h"
#include "library.h"

namespace pinring {
namespace {

constexpr std::size_t kMaxPlans = 64, kMaxWorkBytes = 256 << 20;

struct Cufft {
  int (*planMany)(int*, int, int*, int*, int, int, int*, int, int, int, int);
  int (*getSize)(int, std::size_t*);
  int (*setStream)(int, StreamHandle);
  int (*destroy)(int);
  int (*execC2C)(int, Address, Address, int);
  int (*execR2C)(int, Address, Address);

  explicit Cufft(const Library& library) {
    library.bind(planMany, "cufftPlanMany");
    library.bind(getSize, "cufftGetSize");
    library.bind(setStream, "cufftSetStream");
    library.bind(destroy, "cufftDestroy");
    library.bind(execC2C, "cufftExecC2C");
    library.bind(execR2C, "cufftExecR2C");
  }
};

// Only the first caller's path counts.
const Cufft& cufft(const std::string& path) {
  static const Cufft loaded{Library(path)};
  return loaded;
}

void checkCufft(int status, const char* call) {
  constexpr int kAllocFailed = 2;
  if (status == 0) return;
  throw Error(status == kAllocFailed ? code::kOutOfMemory : code::kDriver,
              std::string(call) + " failed with cufftResult " + std::to_string(status) +
                  ". PINRING_CUFFT=none uses pinring's own kernels instead.");
}

// A plan has a work area, so it belongs to one stream. Each direction may load a kernel of its own.
auto keyOf(Stream* stream, const Fft& it) { return std::make_tuple(stream, it.size, it.rows, it.isReal, it.sign); }

struct Plan {
  decltype(keyOf(nullptr, {})) key;
  std::optional<int> handle = {};  // set by whoever feeds the stream to the driver
  std::atomic<std::size_t> workBytes = 0;
  std::atomic<bool> hasRun = false;
};

struct Plans {
  std::mutex mutex;
  std::list<std::shared_ptr<Plan>> list;  // the most recently used first
}& plans = *new Plans;

std::shared_ptr<Plan> planFor(Stream& stream, const Fft& it) {
  auto key = keyOf(&stream, it);
  std::lock_guard lock(plans.mutex);
  auto found = std::find_if(plans.list.begin(), plans.list.end(), [&](auto& plan) { return plan->key == key; });
  if (found == plans.list.end()) return plans.list.emplace_front(new Plan{key});
  plans.list.splice(plans.list.begin(), plans.list, found);
  return *found;
}

// Destroying a plan stalls, so only a first call does it. A plan that a queued call still holds stays.
void dropOldPlans(const Cufft& api, Device& device) {
  std::vector<int> handles;
  std::unique_lock lock(plans.mutex);
  std::size_t count = 0, bytes = 0;
  plans.list.remove_if([&](const std::shared_ptr<Plan>& plan) {
    if (&std::get<Stream*>(plan->key)->device != &device) return false;
    bytes += plan->workBytes;
    if ((++count <= kMaxPlans && bytes <= kMaxWorkBytes) || plan.use_count() > 1) return false;
    if (plan->handle) handles.push_back(*plan->handle);
    return true;
  });
  lock.unlock();
  for (int handle : handles) api.destroy(handle);
}

void create(const Cufft& api, Plan& plan, Fft it) {
  constexpr int kComplex = 0x29, kReal = 0x2a;
  int handle = 0;
  checkCufft(api.planMany(&handle, 1, &it.size, nullptr, 1, 0, nullptr, 1, 0, it.isReal ? kReal : kComplex, it.rows),
        "cufftPlanMany");
  plan.handle = handle;
  std::size_t bytes = 0;
  checkCufft(api.getSize(handle, &bytes), "cufftGetSize");
  plan.workBytes = bytes;
}

}  // namespace

void enqueueFft(Stream& stream, const Fft& it, Uses uses, const std::string& library) {
  constexpr unsigned kEntries = 16;
  auto plan = planFor(stream, it);
  bool isFirst = !plan->hasRun;
  auto queue = [&device = stream.device, it, library, plan](StreamHandle on) {
    const Cufft& api = cufft(library);
    if (!plan->handle) {
      dropOldPlans(api, device);
      create(api, *plan, it);
    }
    if (!plan->hasRun) checkCufft(api.setStream(*plan->handle, on), "cufftSetStream");
    int handle = *plan->handle;
    checkCufft(it.isReal ? api.execR2C(handle, it.from, it.to) : api.execC2C(handle, it.from, it.to, it.sign), "cufftExec");
    plan->hasRun = true;
  };
  enqueue(stream, {isFirst ? "A stream's first Fourier transform of a shape" : nullptr, kEntries, queue}, uses);
}

}  // namespace pinring
