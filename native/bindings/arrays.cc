#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include "bindings/env_state.h"

namespace pinring {
namespace {

// Below this a pageable source is copied at once, which is quicker than keeping it alive.
constexpr std::size_t kSnapshotBytes = 64 << 10;
// A sweep visits every array, so the more there are, the more bytes are added between two sweeps.
constexpr std::size_t kSweepBytes = 32 << 20, kSweepBytesPerArray = 64 << 10;
// V8 takes a much larger change for a mistake, and aborts.
constexpr std::int64_t kMaxReportBytes = std::int64_t{16} << 30;

// More threads than this would only compete for the memory bus.
IdleThreads& copyThreads = *new IdleThreads(spawn, "pinring copy", std::chrono::milliseconds(20),
                                            std::clamp(std::thread::hardware_concurrency(), 2u, 16u));

// Arrays by the token in their handle. A handle is no holder, but until it has been opened it stands in for a holder
// that was collected rather than disposed, since nobody chose that moment.
struct Shares {
  struct Entry {
    std::weak_ptr<DeviceMemory> memory;
    const ThreadLifetime* sharer;  // until it is opened
    std::shared_ptr<DeviceMemory> standIn;
  };
  std::mutex mutex;
  std::map<std::string, Entry> byToken;
  std::size_t sweepAt = 64;
}& shares = *new Shares;

void reportToCollector(EnvState& thread) {
  auto& bytes = thread.arrayBytes;
  std::int64_t change = std::clamp(bytes.held - bytes.reported, -kMaxReportBytes, kMaxReportBytes);
  bytes.reported += change;
  Napi::MemoryManagement::AdjustExternalMemory(thread.env, change);
}

// The collector is not told of a disposal. The next array takes that room unreported, so a program that disposes of
// its arrays causes no collections, and dropped arrays pile up only as far as live ones did before.
void releaseArray(EnvState& thread, Id id, bool wasCollected) {
  auto node = thread.arrays.items.extract(id);
  if (!node) return;
  auto& entry = node.mapped();
  thread.arrayBytes.held -= entry.countedBytes;
  if (!wasCollected) return;
  reportToCollector(thread);
  if (entry.token.empty()) return;
  std::lock_guard lock(shares.mutex);
  auto share = shares.byToken.find(entry.token);
  if (share != shares.byToken.end() && share->second.sharer) share->second.standIn = entry.memory;
}

template <class Entry>
std::vector<Id> collectedIn(EnvState& thread, Table<Entry>& table) {
  std::vector<Id> dead;
  for (auto& [id, entry] : table.items) {
    Napi::HandleScope scope(thread.env);
    Napi::Value holder = entry.holder.Value();
    if (holder.IsEmpty() || holder.IsUndefined()) dead.push_back(id);
  }
  return dead;
}

// Frees what the collector has found dead. Finalizers would too, but only once the event loop turns.
void sweep(EnvState& thread) {
  for (Id id : collectedIn(thread, thread.models)) {
    thread.arrayBytes.held -= thread.models.items.extract(id).mapped().countedBytes;
  }
  for (Id id : collectedIn(thread, thread.arrays)) releaseArray(thread, id, true);
  thread.arrayBytes.unswept = 0;
}

// The contents are zeros, a typed array as it is now, or (for `false`) whatever the next operation writes.
Napi::Value allocate(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  std::size_t bytes = sizeOf(info[1]);
  Napi::Value contents = info[3];
  auto memory = DeviceMemory::create(stream, bytes, [&](Address at) {
    if (contents.IsObject()) {
      Bytes source = bytesOf(contents);
      enqueueUpload(stream, at, snapshot(source.data, source.size), std::min(bytes, source.size));
    } else if (contents.ToBoolean()) {
      enqueueZero(stream, at, bytes);
    }
  });
  return addArray(thread, std::move(memory), info[2]);
}

// A second id for an array's memory, which outlives the first.
Napi::Value retain(EnvState& thread, Info info) {
  return thread.arrays.add(thread.env,
                           {thread.arrays.at(sizeOf(info[0])).memory, Napi::Weak(info[1].As<Napi::Object>())});
}

Napi::Value release(EnvState& thread, Info info) {
  releaseArray(thread, sizeOf(info[0]), info[1].ToBoolean());
  return {};
}

// Node-API cannot ask for a collection, and gc() needs a flag that changes the whole process. V8's own call needs none.
Napi::Value collectV8Garbage(EnvState&, Info) {
  auto currentIsolate = reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "_ZN2v87Isolate10GetCurrentEv"));
  auto collect = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "_ZN2v87Isolate21LowMemoryNotificationEv"));
  if (!currentIsolate || !collect) {
    throw Error(code::kOutOfMemory,
                "The device is full, and this runtime cannot be asked to collect dropped arrays. Dispose of arrays "
                "that are no longer needed.");
  }
  collect(currentIsolate());
  return {};
}

Napi::Value reclaim(EnvState& thread, Info info) {
  sweep(thread);
  dropUnopenedShares(thread.owner.get());
  DeviceMemory::awaitFrees(deviceOf(info[0]));
  return {};
}

Napi::Value share(EnvState& thread, Info info) {
  auto& entry = thread.arrays.at(sizeOf(info[0]));
  entry.token = stringOf(info[1]);
  std::lock_guard lock(shares.mutex);
  if (shares.byToken.size() >= shares.sweepAt) {
    for (auto it = shares.byToken.begin(); it != shares.byToken.end();) {
      it = it->second.memory.expired() ? shares.byToken.erase(it) : std::next(it);
    }
    shares.sweepAt = shares.byToken.size() * 2 + 64;
  }
  shares.byToken[entry.token] = {entry.memory, thread.owner.get(), nullptr};
  return {};
}

Napi::Value openShare(EnvState& thread, Info info) {
  std::string token = stringOf(info[0]);
  std::unique_lock lock(shares.mutex);
  auto share = shares.byToken.find(token);
  auto memory = share == shares.byToken.end() ? nullptr : share->second.memory.lock();
  if (!memory) return {};
  share->second = {memory, nullptr, nullptr};
  lock.unlock();
  auto opened = Napi::Object::New(thread.env);
  opened.Set("bytes", static_cast<double>(memory->bytes));
  opened.Set("device", memory->device.name());
  opened.Set("id", addArray(thread, memory, info[1]));
  return opened;
}

// Each side is an array's id and an offset, or a typed array. With `notify` it returns a promise.
Napi::Value copyBytes(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  std::size_t bytes = sizeOf(info[5]);
  auto to = placeOf(thread, info[1], sizeOf(info[2]), bytes), from = placeOf(thread, info[3], sizeOf(info[4]), bytes);
  Napi::Value view = info[1].IsObject() ? info[1] : info[3];
  if (to && from) {
    copy(stream, *to, *from, bytes);
  } else {
    Pageable host{bytesOf(view).data, thread.owner, nullptr};
    if (from) {
      copy(stream, host, *from, bytes);
    } else {
      copy(stream, to.value(), bytes <= kSnapshotBytes ? snapshot(host.host, bytes) : host, bytes);
    }
  }
  if (!info[6].ToBoolean()) return {};
  Verdicts verdicts = from && info[1].IsObject() ? from->memory->verdictsOn(from->offset, bytes) : Verdicts();
  markRead(verdicts);
  try {
    return thread.whenDone({stream.addPoint()}, std::move(verdicts), view);
  } catch (const Error&) {
    // The copy is queued, and nothing will tell when it ends: leak the view rather than let it be freed.
    if (view.IsObject()) Napi::Persistent(view.As<Napi::Object>()).SuppressDestruct();
    throw;
  }
}

Napi::Value fillArray(EnvState& thread, Info info) {
  Bytes element = bytesOf(info[4]);
  std::uint64_t pattern = 0;
  std::memcpy(&pattern, element.data, std::min(element.size, sizeof pattern));
  std::size_t count = sizeOf(info[3]);
  Place to = placeOf(thread, info[1], sizeOf(info[2]), count * element.size).value();
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  auto elementBytes = static_cast<unsigned>(element.size);
  if (thread.body) thread.body->addFill(stream, to, pattern, elementBytes, count);
  fill(stream, to, pattern, elementBytes, count);
  return {};
}

Napi::Value pointer(EnvState& thread, Info info) {
  auto& memory = thread.arrays.at(sizeOf(info[1])).memory;
  Use uses[] = {{memory, Access::kOpen}};
  noteUses(streamOf(thread, sizeOf(info[0])), uses);
  memory->device.hasGivenAddresses = true;
  return Napi::BigInt::New(thread.env, memory->address);
}

// Grows with every operation that may write to the array's allocation.
Napi::Value writeCount(EnvState& thread, Info info) {
  return Napi::Number::New(thread.env, static_cast<double>(thread.arrays.at(sizeOf(info[0])).memory->words->epoch));
}

// A copy between typed arrays that is too large for the event loop.
Napi::Value copyOnHost(EnvState& thread, Info info) {
  auto pair = info[0].As<Napi::Array>();
  Bytes to = bytesOf(pair.Get(0u)), from = bytesOf(pair.Get(1u));
  auto work = [to, from, owner = thread.owner] {
    owner->whileAlive([&] { std::memcpy(to.data, from.data, std::min(to.size, from.size)); });
    return nullptr;
  };
  return thread.inBackground(copyThreads, work, pair);
}

}  // namespace

void countHeldBytes(EnvState& thread, std::size_t size) {
  auto& bytes = thread.arrayBytes;
  bytes.held += size;
  if (bytes.held <= bytes.reported) return;
  reportToCollector(thread);
  bytes.unswept += size;
  if (bytes.unswept >= kSweepBytes + kSweepBytesPerArray * thread.arrays.items.size()) sweep(thread);
}

Napi::Value addArray(EnvState& thread, std::shared_ptr<DeviceMemory> memory, Napi::Value holder) {
  std::size_t size = memory->bytes;
  Napi::Value id = thread.arrays.add(thread.env, {std::move(memory), Napi::Weak(holder.As<Napi::Object>()), size});
  countHeldBytes(thread, size);
  return id;
}

void dropUnopenedShares(const ThreadLifetime* owner) {
  std::vector<std::shared_ptr<DeviceMemory>> dropped;  // freed outside the lock
  std::lock_guard lock(shares.mutex);
  for (auto& [token, entry] : shares.byToken) {
    if (entry.sharer == owner && entry.standIn) dropped.push_back(std::move(entry.standIn));
  }
}

void defineArrays(Napi::Object exports) {
  define(exports, "allocate", allocate);
  define(exports, "retain", retain);
  define(exports, "release", release);
  define(exports, "collectV8Garbage", collectV8Garbage);
  define(exports, "reclaim", reclaim);
  define(exports, "share", share);
  define(exports, "openShare", openShare);
  define(exports, "copy", copyBytes);
  define(exports, "fill", fillArray);
  define(exports, "pointer", pointer);
  define(exports, "writeCount", writeCount);
  define(exports, "copyOnHost", copyOnHost);
}

}  // namespace pinring
