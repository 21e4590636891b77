// What the addon keeps for one JavaScript thread, and the helpers that all bindings share.
#pragma once

#include <napi.h>

#include <cstring>
#include <unordered_map>

#include "bindings/mailbox.h"
#include "bindings/queued_runs.h"
#include "core/device_slots.h"
#include "core/graphs/recorded_body.h"
#include "core/host_memory.h"
#include "core/kernel.h"
#include "core/transfer.h"
#include "idle_threads.h"

namespace pinring {

namespace onnx {
class Model;
}
namespace nvdec {
class Decoder;
}

using Info = const Napi::CallbackInfo&;
using Id = std::uint64_t;
// Makes a promise's value, or throws its error, on the JavaScript thread.
using Answer = std::function<Napi::Value(Napi::Env)>;

// JavaScript names native objects by number, so that a stale or invented name is an error and never a bad pointer.
template <class T>
class Table {
 public:
  explicit Table(const char* noun) : noun_(noun) {}

  Napi::Value add(Napi::Env env, T item) {
    items.emplace(++last_, std::move(item));
    return Napi::Number::New(env, static_cast<double>(last_));
  }
  T& at(Id id) {
    auto found = items.find(id);
    if (found == items.end()) throw Error(code::kDisposed, std::string("This ") + noun_ + " has been disposed.");
    return found->second;
  }

  std::unordered_map<Id, T> items;

 private:
  const char* noun_;
  Id last_ = 0;
};

// Only its own thread may use it.
class EnvState {
 public:
  struct StreamEntry {
    Stream* stream;
    StreamPool::Lease lease;  // none for the legacy stream
  };
  struct ArrayEntry {
    std::shared_ptr<DeviceMemory> memory;
    Napi::ObjectReference holder;  // weak
    std::size_t countedBytes = 0;  // its part of `arrayBytes.held`
    std::string token = {};        // set once it has been shared
  };
  struct ModelEntry {
    std::shared_ptr<onnx::Model> model;
    Napi::ObjectReference holder;  // weak
    std::size_t countedBytes;
  };
  struct PinEntry {
    std::shared_ptr<HostMemory> memory;
    Napi::ObjectReference buffer;
    std::shared_ptr<HostMemory::Release> release;
    Napi::FunctionReference done;
  };
  struct FaultEntry {
    Device* device;
    Napi::FunctionReference callback;
  };
  struct SlotsEntry {
    std::unique_ptr<DeviceSlots> slots;
    Napi::FunctionReference wake;
  };

  // Settles one promise, from any thread.
  class Settler {
   public:
    Settler(std::shared_ptr<Mailbox> mailbox, Id id) : mailbox_(std::move(mailbox)), id_(id) {}
    void resolve(Answer = nullptr) const;
    void reject(const Error&) const;

   private:
    std::shared_ptr<Mailbox> mailbox_;
    Id id_;
  };

  static EnvState& of(Napi::Env env) { return *env.GetInstanceData<EnvState>(); }
  explicit EnvState(Napi::Env);

  // A pending promise keeps the thread alive, and `keep` from being collected. `start` may throw.
  Napi::Value promise(const std::function<void(Settler)>& start, Napi::Value keep = {});
  // Runs `work`, which may block or throw, on another thread. It waits for no other work.
  Napi::Value inBackground(std::function<Answer()> work);
  // The same, on a thread of `pool`.
  Napi::Value inBackground(IdleThreads& pool, std::function<Answer()> work, Napi::Value keep);
  // Resolves when all the points are done, or then rejects if one of the verdicts has failed.
  Napi::Value whenDone(std::vector<PointPtr>, Verdicts = {}, Napi::Value keep = {});
  Napi::Value toJs(const Error&);

  const Napi::Env env;
  const std::shared_ptr<ThreadLifetime> owner = std::make_shared<ThreadLifetime>();
  const std::shared_ptr<Mailbox> mailbox = Mailbox::open(env);
  Napi::FunctionReference makeError;
  // Hot calls pass their numbers here rather than as arguments.
  Napi::ObjectReference scratchHolder;
  double* scratch = nullptr;
  std::size_t scratchLength = 0;
  std::vector<Use> launchUses;  // empty between launches, and kept for its memory

  // The body of chunks.repeat(), while it runs and as it last ran. It can be repeated only if each of its calls into
  // the addon has been recorded.
  std::optional<RecordedBody> body, lastBody;
  std::size_t calls = 0;

  // What this thread's arrays hold, what the collector has been told, and what has been added since the last sweep.
  struct {
    std::int64_t held = 0, reported = 0;
    std::size_t unswept = 0;
  } arrayBytes;

  QueuedRuns runs;
  bool hasHadConsumer = false;

  Table<StreamEntry> streams{"stream"};
  Table<PointPtr> events{"event"};
  Table<ArrayEntry> arrays{"array"};
  Table<PinEntry> pins{"pinned memory"};
  Table<std::shared_ptr<Kernel>> kernels{"kernel"};
  Table<ModelEntry> models{"model"};
  Table<std::shared_ptr<nvdec::Decoder>> videoDecoders{"video decoder"};
  Table<SlotsEntry> deviceSlots{"consumer"};
  Table<Napi::FunctionReference> callbacks{"callback"};
  Table<FaultEntry> faultCallbacks{"callback"};

 private:
  struct Pending {
    Napi::Promise::Deferred deferred;
    Napi::ObjectReference keep;
  };
  void settle(Id, const Answer&);
  void end();

  std::unordered_map<Id, Pending> pending_;
  Id lastPromise_ = 0;
};

struct Bytes {
  std::uint8_t* data;
  std::size_t size;
};

inline std::size_t sizeOf(double value) {
  if (!(value >= 0 && value <= 0x1p53)) throw Error(code::kRange, "A size or an id is out of range.");
  return static_cast<std::int64_t>(value);
}
std::size_t sizeOf(Napi::Value);
Bytes bytesOf(Napi::Value typedArray);
std::string stringOf(Napi::Value);
std::vector<std::string> stringsOf(Napi::Value list);
Device& deviceOf(Napi::Value);
Stream& streamOf(EnvState&, Id);
// An array's id and an offset, or a pinned typed array. Nothing for a pageable one.
std::optional<Place> placeOf(EnvState&, Napi::Value arrayOrView, std::size_t offset, std::size_t bytes);
// An id for the memory, which lasts until it is released or `holder` is collected.
Napi::Value addArray(EnvState&, std::shared_ptr<DeviceMemory>, Napi::Value holder);

// Tells the collector of memory that it would free by collecting an array or a model.
void countHeldBytes(EnvState&, std::size_t bytes);

template <class Record>
std::vector<Record> recordsOf(Napi::Value view) {
  const Bytes bytes = bytesOf(view);
  std::vector<Record> records(bytes.size / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data, records.size() * sizeof(Record));
  return records;
}

template <class Visit>
void forEach(Napi::Value value, Visit visit) {
  auto list = value.As<Napi::Array>();
  for (std::uint32_t i = 0, length = list.Length(); i < length; i++) visit(list.Get(i).As<Napi::Object>());
}

template <class Items, class Convert>
Napi::Array listOf(Napi::Env env, const Items& items, Convert convert) {
  auto list = Napi::Array::New(env);
  for (const auto& item : items) list.Set(list.Length(), convert(item));
  return list;
}

template <class Items>
Napi::Array listOf(Napi::Env env, const Items& items) {
  return listOf(env, items, [](const auto& item) { return item; });
}

using Binding = Napi::Value (*)(EnvState&, Info);
void define(Napi::Object exports, const char* name, Binding);

void defineDevices(Napi::Object);
void defineStreams(Napi::Object);
void defineArrays(Napi::Object);
void definePins(Napi::Object);
void defineKernels(Napi::Object);
void defineModels(Napi::Object);
void defineMatmul(Napi::Object);
void defineExternal(Napi::Object);
void defineDeviceSlots(Napi::Object);
void defineHostCopy(Napi::Object);
void defineProcesses(Napi::Object);
void defineFft(Napi::Object);
void defineImages(Napi::Object);
void defineVideo(Napi::Object);
void defineProfiler(Napi::Object);
void defineInspect(Napi::Object);

// Lets go of what share() kept for a thread that has ended or is out of memory.
void dropUnopenedShares(const ThreadLifetime*);

}  // namespace pinring
