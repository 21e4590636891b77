#include "models/api.h"

#include <map>
#include <mutex>
#include <type_traits>

#include "core/exit.h"
#include "library.h"

namespace pinring::onnx {
namespace {

constexpr unsigned kApiVersion = 23;

struct ApiBase {
  void* const* (*functions)(std::uint32_t version);
  Text (*version)();
};

struct Opened {
  std::mutex mutex;
  std::map<std::string, Api> byPath;
}& opened = *new Opened;

// The C API is one table of functions, which only ever grows at its end. These are their places in it.
Api bindAll(void* const* table) {
  Api api;
  auto bind = [table](auto& function, int place) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(table[place]);
  };
  bind(api.createStatus, 0);
  bind(api.errorMessage, 2);
  bind(api.createSession, 7);
  bind(api.createSessionFromBytes, 8);
  bind(api.createSessionOptions, 10);
  bind(api.disableMemoryPattern, 17);
  bind(api.setLogLevel, 22);
  bind(api.setThreads, 24);
  bind(api.createDomain, 26);
  bind(api.addOperator, 27);
  bind(api.addDomain, 28);
  bind(api.inputs.count, 30);
  bind(api.outputs.count, 31);
  bind(api.inputs.typeInfo, 33);
  bind(api.outputs.typeInfo, 34);
  bind(api.inputs.name, 36);
  bind(api.outputs.name, 37);
  bind(api.optionalInputs.count, 32);
  bind(api.optionalInputs.typeInfo, 35);
  bind(api.optionalInputs.name, 38);
  bind(api.terminate, 46);
  bind(api.createRunOptions, 39);
  bind(api.setRunLogLevel, 41);
  bind(api.createTensor, 49);
  bind(api.tensorData, 51);
  bind(api.asTensorInfo, 55);
  bind(api.elementType, 60);
  bind(api.rank, 61);
  bind(api.dimensions, 62);
  bind(api.dimensionNames, 63);
  bind(api.tensorInfo, 65);
  bind(api.createMemoryInfo, 68);
  bind(api.allocatorFree, 76);
  bind(api.integerAttribute, 86);
  bind(api.kernelInput, 90);
  bind(api.kernelOutput, 91);
  bind(api.releaseStatus, 93);
  bind(api.releaseMemoryInfo, 94);
  bind(api.releaseSession, 95);
  bind(api.releaseValue, 96);
  bind(api.releaseRunOptions, 97);
  bind(api.releaseTypeInfo, 98);
  bind(api.releaseTensorInfo, 99);
  bind(api.releaseSessionOptions, 100);
  bind(api.releaseDomain, 101);
  bind(api.fixDimension, 124);
  bind(api.addSessionSetting, 130);
  bind(api.shareAllocator, 131);
  bind(api.releaseAllocator, 132);
  bind(api.run, 133);
  bind(api.createBinding, 134);
  bind(api.releaseBinding, 135);
  bind(api.bindInput, 136);
  bind(api.bindOutputToDevice, 138);
  bind(api.boundOutputs, 140);
  bind(api.addRunSetting, 165);
  bind(api.appendCuda, 204);
  bind(api.createCudaOptions, 205);
  bind(api.setCudaOptions, 206);
  bind(api.releaseCudaOptions, 208);
  bind(api.deviceType, 225);
  bind(api.setCudaPointer, 263);
  bind(api.setLogFunction, 266);
  bind(api.deviceMemoryType, 321);
  bind(api.inputs.memoryInfos, 380);
  bind(api.outputs.memoryInfos, 381);

  Status (*createEnvironment)(int logLevel, Text id, Handle*);
  Status (*disableTelemetry)(Handle environment);
  Status (*defaultAllocator)(Handle*);
  bind(createEnvironment, 3);
  bind(disableTelemetry, 6);
  bind(defaultAllocator, 78);
  // Errors reach the user as exceptions, so the log would only repeat them.
  api.check(createEnvironment(kLogFatal, "pinring", &api.environment), code::kUnavailable);
  api.check(disableTelemetry(api.environment), code::kUnavailable);
  api.check(defaultAllocator(&api.allocator), code::kUnavailable);
  return api;
}

}  // namespace

const Api& Api::open(const std::string& path) {
  std::lock_guard lock(opened.mutex);
  if (auto found = opened.byPath.find(path); found != opened.byPath.end()) return found->second;
  const ApiBase* (*base)();
  Library(path).bind(base, "OrtGetApiBase");
  std::string found = base()->version();
  void* const* table = base()->functions(kApiVersion);
  if (!table) {
    throw Error(code::kUnavailable, path + " is ONNX Runtime " + found + ", and pinring needs 1." +
                                        std::to_string(kApiVersion) + " or later. Upgrade it.");
  }
  Api api = bindAll(table);
  api.version = found;
  hookExit();
  return opened.byPath[path] = api;
}

std::vector<std::int64_t> Api::shapeOf(Handle info) const {
  std::size_t count = 0;
  check(rank(info, &count));
  std::vector<std::int64_t> shape(count);
  check(dimensions(info, shape.data(), count));
  return shape;
}

void Api::check(Status status, const char* code) const {
  if (!status) return;
  std::string message = errorMessage(status);
  releaseStatus(status);
  message.erase(message.find_last_not_of(" \n") + 1);
  // Newer providers open cuDNN only when an operator needs it.
  if (message.find("cuDNN is ") != std::string::npos) {
    throw Error(code::kUnavailable, message + "\nThis model needs cuDNN. Run `npx pinring install models`.");
  }
  auto says = [&](const char* text) { return message.find(text) != std::string::npos; };
  bool isFull = says("Failed to allocate memory") || says("out of memory") || says("_ALLOC_FAILED");
  throw Error(isFull ? code::kOutOfMemory : code, message);
}

}  // namespace pinring::onnx
