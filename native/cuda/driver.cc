// The driver interface on a GPU.
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <forward_list>
#include <mutex>

#include "cuda/api.h"
#include "cuda/capture.h"
#include "cuda/current_context.h"
#include "cuda/graph.h"
#include "cuda/heap.h"

namespace pinring::cuda {
namespace {

enum Attribute {
  kMultiprocessors = 16,
  kMajor = 75,
  kMinor = 76,
  kMaxSharedOptIn = 97,
  kHostRegister = 99,
  kWaitValue64 = 122,
  kWaitValueNor = 123,
};

int attribute(const Api& api, Attribute which, int device) {
  int value = 0;
  return api.deviceGetAttribute(&value, which, device) == 0 ? value : 0;
}

void require(const Api& api, Result result, const char* call) {
  if (result == 0) return;
  Error error = errorFor(api, result, call);
  throw Error(code::kUnavailable,
              std::string(error.what()) + " See in nvidia-smi whether other processes hold the GPU or its memory.",
              error.cudaName());
}

struct Gpu {
  int device;
  Context context;
};

// Without this, copies between two GPUs pass through the host. They still do if it is refused, so that is no error.
void enablePeerAccess(const Api& api, const Gpu& from, const Gpu& to) {
  int can = 0;
  if (from.device == to.device || api.deviceCanAccessPeer(&can, from.device, to.device) != 0 || !can) return;
  CurrentContext(api, from.context)->ctxEnablePeerAccess(to.context, 0);
}

bool isWsl() {
  utsname system{};
  return uname(&system) == 0 && strcasestr(system.release, "microsoft");
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(const Api& api, int ordinal) : api_(api), ordinal_(ordinal), heap_(api) {
    require(api, api.deviceGet(&device_, ordinal), "cuDeviceGet");
    if (!attribute(api, kHostRegister, device_)) {
      throw Error(code::kUnavailable, "This GPU cannot page-lock host memory. PINRING_DEVICE=cpu runs without it.");
    }
    maxSharedBytes_ = attribute(api, kMaxSharedOptIn, device_);
    multiprocessors_ = attribute(api, kMultiprocessors, device_);
    require(api, api.primaryCtxRetain(&context_, device_), "cuDevicePrimaryCtxRetain");
    CurrentContext current(api, context_);
    require(api, current.result, "cuCtxSetCurrent");
    require(api, api.ctxGetStreamPriorityRange(&lowest_, &highest_), "cuCtxGetStreamPriorityRange");
    require(api, api.streamCreateWithPriority(&idle_, 1, 0), "cuStreamCreate");
    graphs_.emplace(api);
  }

  Gpu gpu() const { return {device_, context_}; }

  Address allocate(std::size_t bytes, StreamHandle stream) override {
    auto current = bound();
    Address address = 0;
    check(heap_.allocate(address, bytes, stream), "cuMemAlloc");
    return address;
  }
  void free(Address address, StreamHandle stream) override {
    auto current = bound();
    check(heap_.free(address, stream), "cuEventRecord");
  }
  void trimMemory(std::size_t keepBytes) override {
    auto current = bound();
    check(heap_.trim(keepBytes), "cuMemFree");
  }

  void adopt(Address address, std::size_t bytes) override {
    constexpr unsigned kDeviceMemory = 2;
    unsigned type = 0, isManaged = 0;
    int ordinal = 0;
    Address start = 0;
    std::size_t size = 0;
    int which[] = {2, 8, 9, 11, 12};  // CU_POINTER_ATTRIBUTE_*, in the order of the answers
    void* answers[] = {&type, &isManaged, &ordinal, &start, &size};
    check(bound()->pointerGetAttributes(std::size(which), which, answers, address), "cuPointerGetAttributes");
    auto refuse = [](const std::string& what) { throw Error(code::kRange, "adopt() was given " + what); };
    if (type == 0) refuse("an address that CUDA does not know. It must be device, managed or page-locked memory.");
    if (type == kDeviceMemory && !isManaged && ordinal != ordinal_) {
      refuse("memory of cuda:" + std::to_string(ordinal) + ". Adopt it in a task on that device.");
    }
    if (size > 0 && address + bytes > start + size) refuse("a length that reaches past the end of the allocation.");
  }
  void disown(Address, std::size_t) noexcept override {}

  void registerHost(void* host, std::size_t bytes) override {
    constexpr unsigned kPortableAndMapped = 3;
    Result result = bound()->memHostRegister(host, bytes, kPortableAndMapped);
    try {
      check(result, "cuMemHostRegister");
    } catch (const Error& error) {
      if (error.is(code::kFault) || !isWsl()) throw;
      throw Error(error.code(),
                  std::string(error.what()) +
                      " WSL 2 caps page-locked memory, sometimes below 1 GB. Use fewer or smaller slots and pins.",
                  error.cudaName());
    }
  }
  void unregisterHost(void* host) override { check(bound()->memHostUnregister(host), "cuMemHostUnregister"); }
  std::optional<Address> mapHost(const void* host) override {
    constexpr Result kInvalidValue = 1;
    Address address = 0;
    Result result = bound()->memHostGetDevicePointer(&address, host, 0);
    if (result == kInvalidValue) return std::nullopt;
    check(result, "cuMemHostGetDevicePointer");
    return address;
  }

  StreamHandle createStream(Priority priority, bool blocking) override {
    // Lower numbers win, and CUDA's default is its lowest: normal sits between so that low has a meaning.
    int middle = (lowest_ + highest_) / 2;
    int level = priority == Priority::kHigh ? highest_ : priority == Priority::kLow ? lowest_ : middle;
    StreamHandle stream = nullptr;
    check(bound()->streamCreateWithPriority(&stream, blocking ? 0 : 1, level), "cuStreamCreate");
    return stream;
  }
  StreamHandle legacyStream() override { return reinterpret_cast<StreamHandle>(1); }
  bool isIdle(StreamHandle stream) override { return isReady(bound()->streamQuery(stream), "cuStreamQuery"); }

  EventHandle createEvent(bool timed) override {
    EventHandle event = nullptr;
    check(bound()->eventCreate(&event, timed ? 0 : kEventWithoutTiming), "cuEventCreate");
    return event;
  }
  void destroyEvent(EventHandle event) override { check(bound()->eventDestroy(event), "cuEventDestroy"); }
  void record(EventHandle event, StreamHandle stream) override {
    check(bound()->eventRecord(event, stream), "cuEventRecord");
  }
  void wait(EventHandle event, StreamHandle stream) override {
    check(bound()->streamWaitEvent(stream, event, 0), "cuStreamWaitEvent");
  }
  bool isDone(EventHandle event) override { return isReady(bound()->eventQuery(event), "cuEventQuery"); }
  double elapsedMs(EventHandle earlier, EventHandle later) override {
    float ms = 0;
    check(bound()->eventElapsedTime(&ms, earlier, later), "cuEventElapsedTime");
    return ms;
  }

  void copy(const Copy& it, StreamHandle stream) override {
    check(bound()->memcpyAsync(it.to, it.from, it.bytes, stream), "cuMemcpyAsync");
  }

  void fill(const Fill& it, StreamHandle stream) override {
    const auto [to, pattern, elementBytes, count] = it;
    auto low = static_cast<unsigned>(pattern), high = static_cast<unsigned>(pattern >> 32);
    auto api = bound();
    if (elementBytes == 1) return check(api->memsetD8Async(to, low & 0xff, count, stream), "cuMemsetAsync");
    if (elementBytes == 2) return check(api->memsetD16Async(to, low & 0xffff, count, stream), "cuMemsetAsync");
    if (elementBytes == 4 || low == high) {
      return check(api->memsetD32Async(to, low, count * (elementBytes / 4), stream), "cuMemsetAsync");
    }
    // CUDA has no 64-bit memset: write one element, then double it.
    check(api->memsetD32Async(to, low, 1, stream), "cuMemsetAsync");
    check(api->memsetD32Async(to + 4, high, 1, stream), "cuMemsetAsync");
    for (std::size_t done = 1; done < count; done *= 2) {
      copy({to + done * 8, to, std::min(done, count - done) * 8}, stream);
    }
  }

  void wordOps(const WordOp* ops, std::size_t count, StreamHandle stream) override {
    constexpr int kWait32 = 1, kWrite32 = 2, kWait64 = 4, kWrite64 = 5;
    MemoryOp batch[kMaxWordOps];
    for (std::size_t i = 0; i < count; i++) {
      const WordOp& op = ops[i];
      int operation = op.bytes == 4 ? (op.compare ? kWait32 : kWrite32) : (op.compare ? kWait64 : kWrite64);
      batch[i] = {operation, op.address, op.value, op.compare ? static_cast<unsigned>(*op.compare) : 0, {}};
    }
    check(bound()->streamBatchMemOp(stream, static_cast<unsigned>(count), batch, 0), "cuStreamBatchMemOp");
  }

  void hostFunction(void (*function)(void*), void* data, StreamHandle stream) override {
    check(bound()->launchHostFunc(stream, function, data), "cuLaunchHostFunc");
  }

  Module load(const Image& image) override {
    std::vector<std::uint8_t> terminated(image.code);  // PTX is read up to a NUL
    terminated.push_back(0);
    Module module{};
    auto current = bound();
    check(api_.moduleLoadData(&module.handle, terminated.data()), "cuModuleLoadData");
    try {
      for (const Image::Entry& entry : image.entries) module.functions.push_back(prepare(module.handle, entry));
      for (const std::string& name : image.variables) {
        Variable& found = module.variables.emplace_back();
        check(api_.moduleGetGlobal(&found.address, &found.bytes, module.handle, name.c_str()), "cuModuleGetGlobal");
      }
      return module;
    } catch (const Error&) {
      api_.moduleUnload(module.handle);
      throw;
    }
  }
  void unload(const Module& module) noexcept override {
    CurrentContext current(api_, context_);
    api_.moduleUnload(module.handle);
  }

  unsigned maxBlocks(FunctionHandle function, unsigned threads, unsigned sharedBytes) override {
    int each = 0;
    check(bound()->maxActiveBlocks(&each, LoadedFunction::of(function).native, static_cast<int>(threads), sharedBytes),
          "cuOccupancyMaxActiveBlocksPerMultiprocessor");
    return static_cast<unsigned>(each * multiprocessors_);
  }

  void launch(const Launch& it, StreamHandle stream) override {
    const KernelParameters parameters(it);
    const auto& [grid, block, sharedBytes, cooperative] = it.shape;
    if (cooperative) {
      return check(bound()->launchCooperativeKernel(parameters.function, grid[0], grid[1], grid[2], block[0], block[1],
                                                    block[2], sharedBytes, stream, parameters.eachArgument),
                   "cuLaunchCooperativeKernel");
    }
    check(bound()->launchKernel(parameters.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                sharedBytes, stream, parameters.eachArgument, nullptr),
          "cuLaunchKernel");
  }

  bool graphsTakeMoves() override { return graphs_->takeMoves(); }
  GraphHandle createGraph(const std::vector<GraphNode>& nodes) override {
    auto current = bound();
    GraphHandle graph = nullptr;
    check(graphs_->create(graph, nodes), "cuGraphInstantiate");
    return graph;
  }
  void updateGraph(GraphHandle graph, std::size_t node, const GraphWork& work) override {
    auto current = bound();
    check(graphs_->update(graph, node, work), "cuGraphExecKernelNodeSetParams");
  }
  void launchGraph(GraphHandle graph, StreamHandle stream) override {
    auto current = bound();
    check(graphs_->launch(graph, stream), "cuGraphLaunch");
  }
  void destroyGraph(GraphHandle graph) noexcept override {
    CurrentContext current(api_, context_);
    cuda::destroyGraph(api_, graph);
  }

  bool wantsCaptures() override { return true; }
  Capture capture(StreamHandle stream, const std::function<void()>& queue) override {
    auto current = bound();
    return captureGraph(api_, stream, queue, [this](Result result, const char* call) { check(result, call); });
  }
  bool isAllocated(const Allocation& allocation) override {
    auto current = bound();
    return allocationIdAt(api_, allocation.address) == allocation.id;
  }

  void callLibrary(const std::function<void()>& call, bool) override {
    auto current = bound();
    try {
      call();
    } catch (const Error&) {
      isIdle(idle_);  // a library reports a fault as an error of its own
      throw;
    }
  }
  std::uint64_t context() override { return reinterpret_cast<std::uint64_t>(context_); }
  void runOnHost(HostWork, StreamHandle) override {
    throw Error(code::kUnsupported, "A GPU cannot run the host's code.");
  }

  // Synchronising any stream empties the printf buffer; querying one does not.
  void flushOutput() override {
    check(bound()->streamSynchronize(idle_), "cuStreamSynchronize");
    std::fflush(stdout);
  }

 private:
  // Every call comes through here: the thread may be new, or another library may have changed its context.
  CurrentContext bound() {
    refuseInHostFunction();
    if (const Error* fault = fault_.load(std::memory_order_acquire)) throw *fault;
    CurrentContext current(api_, context_);
    check(current.result, "cuCtxSetCurrent", true);
    return current;
  }

  void check(Result result, const char* call, bool vital = false) {
    if (result == 0) return;
    auto error = std::make_unique<Error>(errorFor(api_, result, call, vital));
    if (!error->is(code::kFault)) throw *error;
    const Error* first = nullptr;
    if (fault_.compare_exchange_strong(first, error.get())) {
      first = error.release();
      announceFault.load()();
    }
    throw *first;
  }

  // A GPU that is lost, or whose context was reset, fails every query with an error that CUDA does not call sticky.
  // Waits would then never end. Only a refusal during another library's graph capture passes.
  bool isReady(Result result, const char* call) {
    constexpr Result kFirstOfCapture = 900, kLastOfCapture = 908;
    if (result != kNotReady) check(result, call, result < kFirstOfCapture || result > kLastOfCapture);
    return result == 0;
  }

  Function prepare(ModuleHandle module, const Image::Entry& entry) {
    constexpr int kMaxThreads = 0, kStaticShared = 1, kLocalBytes = 3, kMaxDynamicShared = 8, kStackLimit = 0;
    Function function{};
    NativeFunction native = nullptr;
    check(api_.moduleGetFunction(&native, module, entry.name.c_str()), "cuModuleGetFunction");
    auto get = [&](int which) {
      int value = 0;
      check(api_.funcGetAttribute(&value, which, native), "cuFuncGetAttribute");
      return value;
    };
    function.maxThreadsPerBlock = get(kMaxThreads);
    function.maxSharedBytes = maxSharedBytes_ - get(kStaticShared);
    check(api_.funcSetAttribute(native, kMaxDynamicShared, function.maxSharedBytes), "cuFuncSetAttribute");
    // A launch that needs more stack than any before it would stall to grow it.
    std::size_t stackBytes = 0, localBytes = get(kLocalBytes);
    check(api_.ctxGetLimit(&stackBytes, kStackLimit), "cuCtxGetLimit");
    if (localBytes > stackBytes) check(api_.ctxSetLimit(kStackLimit, localBytes), "cuCtxSetLimit");
    std::lock_guard lock(mutex_);
    functions_.push_front({native, entry.parameterOffsets});
    function.handle = reinterpret_cast<FunctionHandle>(&functions_.front());
    return function;
  }

  const Api& api_;
  const int ordinal_;
  int device_ = 0;
  Heap heap_;
  std::optional<Graphs> graphs_;
  Context context_ = nullptr;
  StreamHandle idle_ = nullptr;  // never given work, so that synchronising it waits for nothing
  int lowest_ = 0, highest_ = 0, maxSharedBytes_ = 0, multiprocessors_ = 0;
  std::mutex mutex_;
  std::forward_list<LoadedFunction> functions_;  // kept after an unload, since graphs tell functions by their handles
  std::atomic<const Error*> fault_{nullptr};     // the first, which later errors must not hide
};

class CudaBackend final : public Backend {
 public:
  std::vector<DeviceInfo> devices() override {
    const Api* api = loadApi();
    if (!api) return {};
    int count = 0;
    require(*api, api->deviceGetCount(&count), "cuDeviceGetCount");
    std::vector<DeviceInfo> list;
    for (int ordinal = 0; ordinal < count; ordinal++) {
      int device = 0;
      char name[256] = {};
      std::size_t memoryBytes = 0;
      require(*api, api->deviceGet(&device, ordinal), "cuDeviceGet");
      require(*api, api->deviceGetName(name, sizeof name - 1, device), "cuDeviceGetName");
      require(*api, api->deviceTotalMem(&memoryBytes, device), "cuDeviceTotalMem");
      auto get = [&](Attribute which) { return attribute(*api, which, device); };
      list.push_back({name, memoryBytes, get(kMajor), get(kMinor), get(kMultiprocessors), get(kMaxSharedOptIn),
                      get(kWaitValue64) != 0, get(kWaitValueNor) != 0});
    }
    return list;
  }

  std::unique_ptr<Driver> open(int ordinal) override {
    auto driver = std::make_unique<CudaDriver>(*loadApi(), ordinal);
    const Gpu gpu = driver->gpu();
    for (const Gpu& other : opened_) {
      enablePeerAccess(*loadApi(), gpu, other);
      enablePeerAccess(*loadApi(), other, gpu);
    }
    opened_.push_back(gpu);
    return driver;
  }
  void stop() override {}
  bool isRunning() override { return false; }

 private:
  std::vector<Gpu> opened_;  // one opens at a time
};

}  // namespace
}  // namespace pinring::cuda

pinring::Backend& pinring::cudaBackend() {
  static auto* backend = new cuda::CudaBackend;
  return *backend;
}
