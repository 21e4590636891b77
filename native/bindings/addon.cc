// The addon's entry point, and the conversions of arguments. lib/device/addon/interface.ts types every function.
#include <dlfcn.h>

#include <map>

#include "bindings/env_state.h"
#include "core/exit.h"
#include "inspect/inspector.h"

namespace pinring {

std::size_t sizeOf(Napi::Value value) { return sizeOf(value.As<Napi::Number>().DoubleValue()); }

std::string stringOf(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }

std::vector<std::string> stringsOf(Napi::Value list) {
  std::vector<std::string> strings;
  forEach(list, [&](Napi::Value item) { strings.push_back(stringOf(item)); });
  return strings;
}

// lib/ passes Uint8Arrays only: the runtimes differ on newer element types.
Bytes bytesOf(Napi::Value view) {
  napi_typedarray_type type;
  std::size_t length = 0;
  void* data = nullptr;
  if (napi_get_typedarray_info(view.Env(), view, &type, &length, &data, nullptr, nullptr) != napi_ok ||
      type != napi_uint8_array) {
    throw Error(code::kType, "Expected a Uint8Array.");
  }
  return {static_cast<std::uint8_t*>(data), length};
}

Device& deviceOf(Napi::Value value) {
  auto number = sizeOf(value);
  return Device::open(number >= abi::FIRST_GPU ? Family::kCuda : Family::kCpu,
                      static_cast<int>(number % abi::FIRST_GPU));
}

Stream& streamOf(EnvState& thread, Id id) { return *thread.streams.at(id).stream; }

std::optional<Place> placeOf(EnvState& thread, Napi::Value value, std::size_t offset, std::size_t bytes) {
  auto checkFits = [&](std::size_t size) {
    if (offset + bytes > size) throw Error(code::kRange, "An operation reaches outside its array.");
  };
  if (value.IsNumber()) {
    auto& memory = thread.arrays.at(sizeOf(value)).memory;
    checkFits(memory->bytes);
    return Place{memory, offset};
  }
  Bytes view = bytesOf(value);
  checkFits(view.size);
  auto memory = view.size ? HostMemory::find(view.data, view.size) : nullptr;
  if (!memory) return std::nullopt;
  return Place{memory, view.data - memory->host + offset};
}

void define(Napi::Object exports, const char* name, Binding binding) {
  auto call = [binding](Info info) -> Napi::Value {
    EnvState& thread = EnvState::of(info.Env());
    thread.calls++;
    try {
      return binding(thread, info);
    } catch (const Napi::Error&) {
      throw;
    } catch (...) {
      napi_throw(info.Env(), thread.toJs(currentError()));
      return {};
    }
  };
  exports.Set(name, Napi::Function::New(exports.Env(), call, name));
}

namespace {

// By the runtime's thread id.
struct Lifetimes {
  std::mutex mutex;
  std::map<std::size_t, std::weak_ptr<ThreadLifetime>> byId;
}& owners = *new Lifetimes;

void introduce(EnvState& thread, Napi::Value id, Napi::Value parentId) {
  std::lock_guard lock(owners.mutex);
  if (parentId.IsNumber()) thread.owner->follow(owners.byId[sizeOf(parentId)].lock());
  for (auto it = owners.byId.begin(); it != owners.byId.end();) {
    it = it->second.expired() ? owners.byId.erase(it) : std::next(it);
  }
  owners.byId[sizeOf(id)] = thread.owner;
}

Napi::Value attach(EnvState& thread, Info info) {
  introduce(thread, info[2], info[3]);
  Bytes scratch = bytesOf(info[1]);
  thread.makeError = Napi::Persistent(info[0].As<Napi::Function>());
  thread.scratchHolder = Napi::Persistent(info[1].As<Napi::Object>());
  thread.scratch = reinterpret_cast<double*>(scratch.data);
  thread.scratchLength = scratch.size / sizeof(double);
  return {};
}

Napi::Value exiting(EnvState&, Info info) {
  prepareExit(info[0].As<Napi::Number>().Int32Value());
  return {};
}

// Where this library was loaded from, which is how a worker finds it in a bundled program.
std::string ownPath() {
  Dl_info self{};
  return dladdr(reinterpret_cast<void*>(&ownPath), &self) && self.dli_fname ? self.dli_fname : "";
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  static std::once_flag hooked;
  std::call_once(hooked, [] {
    hookExit();
    if (inspect::isOn()) wrapDriver = inspect::wrap;
  });
  env.SetInstanceData(new EnvState(env));
  exports.Set("path", ownPath());
  define(exports, "attach", attach);
  define(exports, "exiting", exiting);
  for (auto* defineSome : {defineDevices, defineStreams, defineArrays, definePins, defineKernels, defineMatmul,
                           defineExternal, defineModels, defineDeviceSlots, defineHostCopy, defineProcesses, defineFft,
                           defineImages, defineVideo, defineProfiler, defineInspect}) {
    defineSome(exports);
  }
  return exports;
}

}  // namespace

NODE_API_MODULE(pinring, initialize)

}  // namespace pinring
