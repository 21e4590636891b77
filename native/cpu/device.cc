#include "cpu/device.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "cpu/kernel.h"
#include "cpu/machine.h"

namespace pinring::cpu {
namespace {

struct Event {
  explicit Event(bool isTimed) : timed(isTimed) {}

  const bool timed;
  std::mutex mutex;
  Point point;                           // of the latest record
  std::shared_ptr<std::int64_t> timeNs;  // of the latest record, written before its point is past
};

using Work = std::function<Outcome()>;
// Shared, so that a launch keeps the work that its graph had at the time.
using Step = std::shared_ptr<const Work>;
using Graph = std::vector<Step>;

thread_local Graph* capturing = nullptr;

Outcome doNothing() { return {}; }

Graph& graphOf(GraphHandle handle) { return *reinterpret_cast<Graph*>(handle); }
Stream& streamOf(StreamHandle handle) { return *reinterpret_cast<Stream*>(handle); }
Event& eventOf(EventHandle handle) { return *reinterpret_cast<Event*>(handle); }

Point latestRecord(EventHandle handle) {
  const std::lock_guard lock(eventOf(handle).mutex);
  return eventOf(handle).point;
}

std::int64_t timeNsOf(EventHandle handle) {
  Event& event = eventOf(handle);
  const std::lock_guard lock(event.mutex);
  if (!event.timeNs) throw Error(code::kDriver, "An event is untimed or unrecorded.", "CUDA_ERROR_INVALID_HANDLE");
  if (!event.point.isPast()) throw Error(code::kDriver, "An event has not happened yet.", "CUDA_ERROR_NOT_READY");
  return *event.timeNs;
}

void require(bool condition, const char* message) {
  if (!condition) throw Error(code::kDriver, message, "CUDA_ERROR_INVALID_VALUE");
}

std::size_t bytesOf(std::size_t count, std::size_t elementBytes) {
  return count > SIZE_MAX / elementBytes ? SIZE_MAX : count * elementBytes;
}

void fillNow(Address address, std::uint64_t pattern, unsigned elementBytes, std::size_t bytes) {
  char* start = static_cast<char*>(pointer(address));
  std::memcpy(start, &pattern, elementBytes);
  if (std::count(start, start + elementBytes, *start) == elementBytes) {
    std::memset(start, *start, bytes);
    return;
  }
  for (std::size_t done = elementBytes; done < bytes;) {
    const std::size_t step = std::min({done, bytes - done, std::size_t{16} << 10});
    std::memcpy(start + done, start, step);
    done += step;
  }
}

void writeWord(const WordOp& op) {
  void* word = pointer(op.address);
  if (op.bytes == 8) return __atomic_store_n(static_cast<std::uint64_t*>(word), op.value, __ATOMIC_SEQ_CST);
  __atomic_store_n(static_cast<std::uint32_t*>(word), op.value, __ATOMIC_SEQ_CST);
}

class Device final : public Driver {
 public:
  Device(int ordinal, const DeviceInfo& info, Memory& memory, Health& health)
      : ordinal_(ordinal), info_(info), memory_(memory), health_(health), legacy_(addStream(true)) {}

  Address allocate(std::size_t bytes, StreamHandle stream) override {
    enter();
    return memory_.allocate(ordinal_, bytes, stream);
  }

  void free(Address address, StreamHandle stream) override {
    enter();
    memory_.retire(address, stream);
    try {
      enqueue(stream, {[this, address] { return memory_.release(address), Outcome(); }});
    } catch (...) {
      memory_.restore(address);
      throw;
    }
  }

  void trimMemory(std::size_t) override { enter(); }  // large allocations go back as they are freed

  void adopt(Address address, std::size_t bytes) override {
    enter();
    memory_.adopt(address, bytes);
  }

  void disown(Address address, std::size_t bytes) noexcept override { memory_.disown(address, bytes); }

  void registerHost(void* host, std::size_t bytes) override {
    enter();
    memory_.registerHost(reinterpret_cast<Address>(host), bytes);
  }

  void unregisterHost(void* host) override {
    refuseInHostFunction();
    memory_.unregisterHost(reinterpret_cast<Address>(host));
  }

  std::optional<Address> mapHost(const void* host) override {
    refuseInHostFunction();
    const auto address = reinterpret_cast<Address>(host);
    return memory_.isRegistered(address) ? std::optional(address) : std::nullopt;
  }

  // A priority is only a hint, and a thread cannot raise its own without privileges.
  StreamHandle createStream(Priority, bool blocking) override {
    enter();
    return addStream(blocking);
  }

  StreamHandle legacyStream() override {
    refuseInHostFunction();
    return legacy_;
  }

  bool isIdle(StreamHandle stream) override {
    refuseInHostFunction();
    const bool idle = streamOf(stream).isIdle();
    health_.throwIfFaulted();  // afterwards, since a fault makes streams idle
    return idle;
  }

  EventHandle createEvent(bool timed) override {
    enter();
    return reinterpret_cast<EventHandle>(new Event(timed));
  }

  void destroyEvent(EventHandle event) override {
    refuseInHostFunction();
    delete &eventOf(event);
  }

  void record(EventHandle handle, StreamHandle stream) override {
    enter();
    Event& event = eventOf(handle);
    const auto timeNs = event.timed ? std::make_shared<std::int64_t>() : nullptr;
    Operation stamp;
    if (timeNs) stamp.run = [timeNs] { return *timeNs = nowNs(), Outcome(); };
    const std::lock_guard lock(event.mutex);
    const std::uint64_t count = enqueue(stream, std::move(stamp));
    event.point = {streamOf(stream).shared_from_this(), count};
    event.timeNs = timeNs;
  }

  void wait(EventHandle event, StreamHandle stream) override {
    enter();
    Operation operation;
    if (Point point = latestRecord(event); !point.isPast()) operation.after.push_back(std::move(point));
    enqueue(stream, std::move(operation));
  }

  bool isDone(EventHandle event) override {
    refuseInHostFunction();
    const bool done = latestRecord(event).isPast();
    health_.throwIfFaulted();
    return done;
  }

  double elapsedMs(EventHandle earlier, EventHandle later) override {
    enter();
    const std::int64_t elapsedNs = timeNsOf(later) - timeNsOf(earlier);
    health_.throwIfFaulted();
    return static_cast<double>(elapsedNs) / 1e6;
  }

  void copy(const Copy& it, StreamHandle stream) override { enqueueWork(it, stream); }
  void fill(const Fill& it, StreamHandle stream) override { enqueueWork(it, stream); }

  void wordOps(const WordOp* ops, std::size_t count, StreamHandle stream) override {
    enter();
    require(count <= kMaxWordOps, "A batch holds at most 255 operations.");
    std::for_each(ops, ops + count, [this](const WordOp& op) { checkWord(op); });
    enqueue(stream, {[this, stream, batch = std::vector(ops, ops + count)] { return runWords(batch, stream); }});
  }

  void hostFunction(void (*function)(void*), void* data, StreamHandle stream) override {
    enter();
    enqueue(stream, {[function, data] { return function(data), Outcome(); }});
  }

  Module load(const Image& image) override {
    enterStalling("Loading a kernel");
    SharedObject object(image.code);
    Module module{};
    for (const std::string& name : image.variables) module.variables.push_back(object.variable(name));
    const std::lock_guard lock(mutex_);
    for (const Image::Entry& entry : image.entries) {
      Kernel& kernel = *kernels_.emplace_back(std::make_unique<Kernel>(object.module(entry.name)));
      module.functions.push_back(
          {reinterpret_cast<FunctionHandle>(&kernel), kernel.maxThreads(), kernel.maxSharedBytes()});
    }
    for (const Variable& variable : module.variables) memory_.addVariable(ordinal_, variable);
    module.handle = reinterpret_cast<ModuleHandle>(new SharedObject(std::move(object)));
    return module;
  }

  void unload(const Module& module) noexcept override {
    for (const Variable& variable : module.variables) memory_.removeVariable(variable);
    // After a fault, a stream counts as idle while its kernel may still be running.
    if (!health_.halted()) delete reinterpret_cast<SharedObject*>(module.handle);
  }

  unsigned maxBlocks(FunctionHandle function, unsigned threads, unsigned sharedBytes) override {
    enter();
    return reinterpret_cast<Kernel*>(function)->maxBlocks(threads, sharedBytes);
  }

  void launch(const Launch& it, StreamHandle stream) override { enqueueWork(it, stream); }

  // A graph runs its nodes in their order, whatever their branches.
  bool graphsTakeMoves() override { return true; }

  GraphHandle createGraph(const std::vector<GraphNode>& nodes) override {
    enterStalling("Building a graph");
    auto graph = std::make_unique<Graph>();
    for (const GraphNode& node : nodes) graph->push_back(toStep(node.work));
    return reinterpret_cast<GraphHandle>(graph.release());
  }

  void updateGraph(GraphHandle graph, std::size_t node, const GraphWork& work) override {
    enter();
    graphOf(graph).at(node) = toStep(work);
  }

  void launchGraph(GraphHandle graph, StreamHandle stream) override {
    enter();
    enqueue(stream, {[this, steps = graphOf(graph)]() -> Outcome {
              for (const Step& step : steps) {
                if (health_.halted()) break;
                if (Outcome fault = (*step)()) return fault;
              }
              return {};
            }});
  }

  void destroyGraph(GraphHandle graph) noexcept override { delete &graphOf(graph); }

  // A replay saves nothing here, and would turn a library's error into a fault.
  bool wantsCaptures() override { return false; }

  // A library's only way onto a stream is runOnHost(), so that is all that it records.
  Capture capture(StreamHandle, const std::function<void()>& queue) override {
    enterStalling("A capture");
    auto graph = std::make_unique<Graph>();
    auto end = [](Graph**) { capturing = nullptr; };
    std::unique_ptr<Graph*, decltype(end)> ending(&(capturing = graph.get()), end);
    queue();
    return {reinterpret_cast<GraphHandle>(graph.release()), std::vector<Allocation>(1)};
  }

  bool isAllocated(const Allocation&) override { return true; }

  void callLibrary(const std::function<void()>& call, bool stalls) override {
    if (stalls) {
      enterStalling("A library's first call");
    } else {
      enter();
    }
    call();
  }

  std::uint64_t context() override { return 0; }

  void runOnHost(HostWork work, StreamHandle stream) override {
    enter();
    Work guardedWork = [this, work = std::move(work)]() -> Outcome {
      try {
        work(health_.halted());
        return {};
      } catch (...) {
        return Fault{"CUDA_ERROR_LAUNCH_FAILED", currentError().what()};
      }
    };
    if (capturing) return capturing->push_back(std::make_shared<Work>(std::move(guardedWork)));
    enqueue(stream, {std::move(guardedWork)});
  }

  void flushOutput() override { refuseInHostFunction(); }  // kernels print unbuffered

 private:
  void enter() const {
    refuseInHostFunction();
    health_.throwIfFaulted();
  }

  void enterStalling(const std::string& action) {
    enter();
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, stream] : streams_) {
      if (!stream->isParked()) continue;
      throw Error(code::kDriver, action + " while a stream is parked in a wait on a word would hang a GPU.",
                  "CUDA_ERROR_NOT_PERMITTED");
    }
  }

  void enqueueWork(const GraphWork& work, StreamHandle stream) {
    enter();
    enqueue(stream, {std::visit([this](auto& it) { return prepare(it); }, work)});
  }

  Step toStep(const GraphWork& work) {
    return std::make_shared<Work>(std::visit([this](auto& it) { return prepare(it); }, work));
  }

  // Each throws if a GPU would refuse the work.
  Work prepare(const Launch& it) {
    auto* kernel = reinterpret_cast<Kernel*>(it.function);
    kernel->check(it.shape, it.argumentBytes);
    const auto* begin = static_cast<const char*>(it.arguments);
    return [this, kernel, shape = it.shape, copied = std::vector(begin, begin + it.argumentBytes)] {
      return kernel->run(shape, copied.data(), health_.halted());
    };
  }

  Work prepare(const Copy& it) {
    if (it.bytes == 0) return doNothing;
    memory_.check("The destination of a copy", it.to, it.bytes, Memory::kAnyDevice);
    memory_.check("The source of a copy", it.from, it.bytes, Memory::kAnyDevice);
    return [it] { return guarded([&] { std::memmove(pointer(it.to), pointer(it.from), it.bytes); }); };
  }

  Work prepare(const Fill& it) {
    require(it.elementBytes == 1 || it.elementBytes == 2 || it.elementBytes == 4 || it.elementBytes == 8,
            "The elements of a fill must have 1, 2, 4 or 8 bytes.");
    if (it.count == 0) return doNothing;
    require(it.to % it.elementBytes == 0, "A fill must be aligned to its elements.");
    const std::size_t bytes = bytesOf(it.count, it.elementBytes);
    memory_.check("A fill", it.to, bytes, ordinal_);
    return [it, bytes] { return guarded([&] { fillNow(it.to, it.pattern, it.elementBytes, bytes); }); };
  }

  StreamHandle addStream(bool blocking) {
    auto stream = std::make_shared<Stream>(health_, blocking);
    const auto handle = reinterpret_cast<StreamHandle>(stream.get());
    const std::lock_guard lock(mutex_);
    streams_.emplace(handle, std::move(stream));
    return handle;
  }

  // Adds the legacy stream's ordering. Returns the stream's count of operations, or 0 if there was nothing to wait for.
  std::uint64_t enqueue(StreamHandle handle, Operation operation) {
    Stream& stream = streamOf(handle);
    std::unique_lock lock(mutex_, std::defer_lock);
    if (stream.isBlocking()) {
      lock.lock();
      const auto follow = [&](Stream& other) {
        if (&other != &stream && other.isBlocking() && !other.isIdle()) operation.after.push_back(other.end());
      };
      follow(streamOf(legacy_));
      if (handle == legacy_) {
        for (const auto& entry : streams_) follow(*entry.second);
      }
    }
    if (!operation.run && operation.after.empty() && stream.isIdle()) return 0;
    return stream.enqueue(std::move(operation));
  }

  void checkWord(const WordOp& op) {
    require((op.bytes == 4 || op.bytes == 8) && op.address % op.bytes == 0, "A word must be 4 or 8 aligned bytes.");
    if ((op.bytes == 8 && !info_.waitValue64) || (op.compare == Compare::kNor && !info_.waitValueNor)) {
      throw Error(code::kUnsupported, "This device has no 64-bit words and no 'nor' waits.",
                  "CUDA_ERROR_NOT_SUPPORTED");
    }
    memory_.check("A word", op.address, op.bytes, ordinal_);
  }

  Outcome runWords(const std::vector<WordOp>& ops, StreamHandle stream) {
    for (const WordOp& op : ops) {
      if (health_.halted()) break;
      if (Outcome fault = op.compare ? streamOf(stream).waitForWord(op) : guarded([&] { writeWord(op); })) return fault;
    }
    return {};
  }

  const int ordinal_;
  const DeviceInfo info_;
  Memory& memory_;
  Health& health_;

  std::mutex mutex_;  // also makes one order of all that is given to blocking streams
  std::unordered_map<StreamHandle, std::shared_ptr<Stream>> streams_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  const StreamHandle legacy_;
};

}  // namespace

std::unique_ptr<Driver> openDevice(int ordinal, const DeviceInfo& info, Memory& memory, Health& health) {
  return std::make_unique<Device>(ordinal, info, memory, health);
}

}  // namespace pinring::cpu
