// CUDA loads this when CUDA_INJECTION64_PATH names it. It writes a line to KERNEL_LOG for each kernel that has run: the
// number of the call that launched it, its nanoseconds and its name.
#include <cupti.h>
#include <cxxabi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

static void CUPTIAPI lend(std::uint8_t** buffer, std::size_t* size, std::size_t* mostRecords) {
  *buffer = static_cast<std::uint8_t*>(std::malloc(*size = 4 << 20));
  *mostRecords = 0;
}

static void CUPTIAPI print(CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t filled) {
  static FILE* const log = std::fopen(std::getenv("KERNEL_LOG"), "w");
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    // Later versions of this record only add to its end.
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    char* name = abi::__cxa_demangle(kernel.name, nullptr, nullptr, nullptr);
    std::fprintf(log, "%u\t%lu\t%s\n", kernel.correlationId, kernel.end - kernel.start, name ? name : kernel.name);
    std::free(name);
  }
  std::fflush(log);
  std::free(buffer);
}

extern "C" int InitializeInjection() {
  CUptiResult result = cuptiActivityRegisterCallbacks(lend, print);
  if (result == CUPTI_SUCCESS) result = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  if (result != CUPTI_SUCCESS) return std::fprintf(stderr, "CUPTI did not start: error %d\n", result), 0;
  // A runtime may end its process without running exit handlers.
  std::thread([] {
    for (;; cuptiActivityFlushAll(0)) std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }).detach();
  return 1;
}
