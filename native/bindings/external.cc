// Other libraries' work and memory. lib/device/external.ts has the other half.
#include <thread>

#include "bindings/env_state.h"

namespace pinring {
namespace {

// A guess at how much of the driver's queue a library's call takes.
constexpr unsigned kEntries = 8;

Id keep(EnvState& thread, Napi::Value function) {
  return sizeOf(thread.callbacks.add(thread.env, Napi::Persistent(function.As<Napi::Function>())));
}

Napi::Function take(EnvState& thread, Id id) {
  Napi::Function function = thread.callbacks.at(id).Value();
  thread.callbacks.items.erase(id);
  return function;
}

void callWithHandles(Stream& stream, Napi::Function callback) {
  if (auto failure = stream.failure()) failure->tell();
  Driver& driver = stream.device.driver();
  auto handle = stream.device.family == Family::kCuda ? reinterpret_cast<std::uint64_t>(stream.handle()) : 0;
  auto number = [&](std::uint64_t value) { return Napi::BigInt::New(callback.Env(), value); };
  driver.callLibrary([&] { callback.Call({number(handle), number(driver.context())}); }, false);
}

// Orders the stream after other streams' uses. True if the callback need wait for nothing more.
bool isCaughtUp(Stream& stream, Uses uses) {
  auto check = [&stream](StreamHandle handle, bool) {
    return stream.device.family == Family::kCuda ||
           (stream.kind == Stream::Kind::kNonBlocking && stream.device.driver().isIdle(handle));
  };
  return stream.enqueue({External{1, check}, uses, Command::When::kNowOrNever});
}

// The callback's place in a stream's backlog. The helper thread stops there while the JavaScript thread calls it.
class Turn {
 public:
  Turn(Stream& stream, Id callback, EnvState::Settler settler)
      : stream_(stream), callback_(callback), settler_(std::move(settler)) {}
  Turn(const Turn&) = delete;
  // If the stream failed before it got here, the JavaScript thread meets that failure.
  ~Turn() {
    if (!isOver_) offer();
  }

  void run(StreamHandle handle, const ThreadLifetime& owner) {
    if (stream_.device.family == Family::kCpu) drain(stream_, handle);
    offer();
    for (Backoff backoff; !*isOver_ && !owner.isGone();) backoff.pause();
  }

 private:
  void offer() {
    isOver_ = std::make_shared<std::atomic<bool>>(false);
    settler_.resolve([&stream = stream_, id = callback_, isOver = isOver_](Napi::Env env) {
      auto end = [](std::atomic<bool>* flag) { *flag = true; };
      std::unique_ptr<std::atomic<bool>, decltype(end)> ending(isOver.get(), end);
      callWithHandles(stream, take(EnvState::of(env), id));
      return env.Undefined();
    });
  }

  Stream& stream_;
  const Id callback_;
  const EnvState::Settler settler_;
  std::shared_ptr<std::atomic<bool>> isOver_;  // null until it is offered
};

// Takes a stream, the arrays read, the arrays written, whether other threads may use any of them, and a callback that
// does not throw. Gives a promise if the callback has to wait.
Napi::Value callExternal(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  stream.device.hasGivenAddresses = true;  // the library may give the job some of its own
  std::vector<Use> uses;
  for (auto [list, access] : {std::pair{info[1], Access::kRead}, std::pair{info[2], Access::kWrite}}) {
    forEach(list, [&, access = access](Napi::Object array) {
      auto& memory = thread.arrays.at(sizeOf(array.Get("handle"))).memory;
      uses.push_back({memory, access, sizeOf(array.Get("byteOffset")), sizeOf(array.Get("byteLength"))});
    });
  }
  // Called at once, it is two operations, and another thread's could come between them.
  if (!info[3].ToBoolean() && isCaughtUp(stream, uses)) {
    callWithHandles(stream, info[4].As<Napi::Function>());
    stream.enqueue(external(kEntries, [](StreamHandle) {}, uses));
    return {};
  }
  return thread.promise([&](EnvState::Settler settler) {
    Id callback = keep(thread, info[4]);
    auto run = [turn = std::make_shared<Turn>(stream, callback, settler), owner = thread.owner](StreamHandle handle) {
      turn->run(handle, *owner);
    };
    try {
      stream.enqueue(stalling(kEntries, std::move(run), uses));
    } catch (const Error&) {
      thread.callbacks.items.erase(callback);
      throw;
    }
  });
}

// Keeps the thread alive until it has made the call.
void releaseAfter(EnvState& thread, Fence uses, Device& device, Id id) {
  auto release = [&device, id](Napi::Env env) {
    Napi::Function callback = take(EnvState::of(env), id);
    try {
      device.driver().callLibrary([&] { callback.Call({}); }, false);
    } catch (const Error&) {
      callback.Call({});  // a faulted device has no context to offer
    }
    return env.Undefined();
  };
  thread.promise([&](EnvState::Settler settler) {
    watch([uses, settler, release]() mutable {
      if (!uses.isClear()) return false;
      settler.resolve(release);
      return true;
    });
  });
}

// Takes a stream, an address, its bytes, a holder, and perhaps a callback that does not throw.
Napi::Value adopt(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  bool fits = false;
  Address address = info[1].As<Napi::BigInt>().Uint64Value(&fits);
  auto memory = DeviceMemory::adopt(stream, address, sizeOf(info[2]));
  if (info[4].IsFunction()) {
    memory->onRetired = [&thread, &device = stream.device, id = keep(thread, info[4]), mailbox = thread.mailbox,
                         owner = thread.owner, ownerId = std::this_thread::get_id()](Fence uses) {
      auto release = [uses, &device, id](Napi::Env env) { releaseAfter(EnvState::of(env), uses, device, id); };
      if (owner->isGone()) return;
      if (std::this_thread::get_id() != ownerId) return mailbox->post(release);
      try {
        release(thread.env);
      } catch (const Napi::Error&) {
        // The thread is being terminated.
      }
    };
  }
  return addArray(thread, std::move(memory), info[3]);
}

}  // namespace

void defineExternal(Napi::Object exports) {
  define(exports, "external", callExternal);
  define(exports, "adopt", adopt);
}

}  // namespace pinring
