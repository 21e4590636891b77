#include <chrono>
#include <cstdlib>
#include <set>

#include "bindings/env_state.h"

namespace pinring {
namespace {

Family familyOf(Napi::Value isCuda) { return isCuda.ToBoolean() ? Family::kCuda : Family::kCpu; }

Napi::Value listDevices(EnvState& thread, Info info) {
  auto list = Napi::Array::New(thread.env);
  for (const DeviceInfo& device : backendOf(familyOf(info[0])).devices()) {
    auto entry = Napi::Object::New(thread.env);
    entry.Set("name", device.name);
    entry.Set("memoryBytes", static_cast<double>(device.memoryBytes));
    entry.Set("architecture", device.major * 10 + device.minor);
    entry.Set("multiprocessors", device.multiprocessors);
    entry.Set("maxSharedBytes", device.maxSharedBytes);
    entry.Set("waitValue64", device.waitValue64);
    entry.Set("waitValueNor", device.waitValueNor);
    list.Set(list.Length(), entry);
  }
  return list;
}

// Takes names and values by turns. Only the first call counts, since the driver reads its variables once.
Napi::Value setDriverVariables(EnvState&, Info info) {
  static std::once_flag once;
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < info.Length(); i++) texts.push_back(stringOf(info[i]));
  std::call_once(once, [&] {
    for (std::size_t i = 0; i + 1 < texts.size(); i += 2) {
      const char* value = std::getenv(texts[i].c_str());
      if (!value || value != texts[i + 1]) setenv(texts[i].c_str(), texts[i + 1].c_str(), 1);
    }
  });
  return {};
}

// Starts the driver, and a device if one is named, so that later calls find that done.
Napi::Value warmUp(EnvState& thread, Info info) {
  Family family = familyOf(info[0]);
  int ordinal = info[1].As<Napi::Number>().Int32Value();
  return thread.inBackground([family, ordinal] {
    if (ordinal < 0) {
      backendOf(family).devices();
    } else {
      Device::open(family, ordinal).checkFault();
    }
    return nullptr;
  });
}

Napi::Value checkFault(EnvState&, Info info) {
  deviceOf(info[0]).checkFault();
  return {};
}

// The threads that have asked to hear of faults.
struct FaultListeners {
  std::mutex mutex;
  std::set<std::weak_ptr<Mailbox>, std::owner_less<>> mailboxes;
}& faultListeners = *new FaultListeners;

void callFaultCallbacks(Napi::Env env) {
  auto& items = EnvState::of(env).faultCallbacks.items;
  std::vector<Id> due;
  for (auto& [id, entry] : items) {
    if (entry.device->hasFaulted()) due.push_back(id);
  }
  for (Id id : due) {
    if (auto node = items.extract(id)) node.mapped().callback.Call({});
  }
}

void wakeFaultListeners() {
  std::lock_guard lock(faultListeners.mutex);
  for (auto& listener : faultListeners.mailboxes) {
    if (auto mailbox = listener.lock()) mailbox->post(callFaultCallbacks);
  }
}

Napi::Value onFault(EnvState& thread, Info info) {
  Device& device = deviceOf(info[0]);
  announceFault = wakeFaultListeners;
  {
    std::lock_guard lock(faultListeners.mutex);
    auto& all = faultListeners.mailboxes;
    for (auto it = all.begin(); it != all.end();) it = it->expired() ? all.erase(it) : std::next(it);
    all.insert(thread.mailbox);
  }
  if (device.hasFaulted()) thread.mailbox->post(callFaultCallbacks);
  return thread.faultCallbacks.add(thread.env, {&device, Napi::Persistent(info[1].As<Napi::Function>())});
}

Napi::Value offFault(EnvState& thread, Info info) {
  thread.faultCallbacks.items.erase(sizeOf(info[0]));
  return {};
}

Napi::Value noteRawAddress(EnvState&, Info info) {
  deviceOf(info[0]).hasGivenAddresses = true;
  return {};
}

Napi::Value synchronizeDevice(EnvState& thread, Info info) {
  Device& device = deviceOf(info[0]);
  device.checkFault();
  auto isHere = [&](const QueuedRuns::Entry& run) { return &run.stream->device == &device; };
  return thread.whenDone(device.pointsOfBusyStreams(), thread.runs.claim(isHere));
}

Napi::Value flushOutput(EnvState& thread, Info info) {
  Device& device = deviceOf(info[0]);
  if (device.printsShown == device.printsLaunched) return {};
  return thread.inBackground([&device] {
    device.flushOutput();
    return nullptr;
  });
}

Napi::Value isFirstTime(EnvState& thread, Info info) {
  static auto& mutex = *new std::mutex;
  static auto& seen = *new std::set<std::string>;
  std::string key = stringOf(info[0]);
  std::lock_guard lock(mutex);
  return Napi::Boolean::New(thread.env, seen.insert(key).second);
}

Napi::Value monotonicMs(EnvState& thread, Info) {
  std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now().time_since_epoch();
  return Napi::Number::New(thread.env, time.count());
}

}  // namespace

void defineDevices(Napi::Object exports) {
  define(exports, "listDevices", listDevices);
  define(exports, "setDriverVariables", setDriverVariables);
  define(exports, "warmUp", warmUp);
  define(exports, "checkFault", checkFault);
  define(exports, "onFault", onFault);
  define(exports, "offFault", offFault);
  define(exports, "noteRawAddress", noteRawAddress);
  define(exports, "synchronizeDevice", synchronizeDevice);
  define(exports, "flushOutput", flushOutput);
  define(exports, "isFirstTime", isFirstTime);
  define(exports, "monotonicMs", monotonicMs);
}

}  // namespace pinring
