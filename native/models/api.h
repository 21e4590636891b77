// The part of ONNX Runtime's C API that pinring calls, declared here so that none of it is needed to build. Any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "error.h"

namespace pinring::onnx {

inline constexpr const char* kModelFailed = "MODEL_FAILED";

// Any of ONNX Runtime's objects. A Status is null for success.
using Handle = void*;
using Status = struct OpaqueStatus*;
using Release = void (*)(Handle);
using Owned = std::unique_ptr<void, Release>;
using Text = const char*;
using LogFunction = void (*)(void* data, int severity, Text category, Text id, Text place, Text message);

enum LogLevel { kLogVerbose = 0, kLogFatal = 4 };

struct Api {
  // The functions that describe a session's inputs, or its outputs.
  struct Side {
    Status (*count)(Handle session, std::size_t*);
    Status (*typeInfo)(Handle session, std::size_t, Handle*);
    Status (*name)(Handle session, std::size_t, Handle allocator, char**);
    Status (*memoryInfos)(Handle session, Handle*, std::size_t) = nullptr;
  };

  // The library at `path`, which is opened once. Blocks.
  static const Api& open(const std::string& path);

  // Throws ONNX Runtime's message.
  void check(Status, const char* code = kModelFailed) const;

  // Calls a function whose last parameter receives a new object.
  template <class Function, class... Arguments>
  Owned make(Release release, Function function, Arguments... arguments) const {
    Handle made = nullptr;
    check(function(arguments..., &made));
    return {made, release};
  }

  std::vector<std::int64_t> shapeOf(Handle tensorInfo) const;

  std::string version;
  Handle environment = nullptr, allocator = nullptr;

  Text (*errorMessage)(Status);
  void (*releaseStatus)(Status);
  Status (*allocatorFree)(Handle allocator, void*);
  Release releaseSession, releaseSessionOptions, releaseCudaOptions, releaseRunOptions, releaseBinding, releaseValue,
      releaseMemoryInfo, releaseTypeInfo, releaseTensorInfo, releaseAllocator, releaseDomain;

  Status (*createSessionOptions)(Handle*);
  Status (*setLogLevel)(Handle options, int);
  Status (*setLogFunction)(Handle options, LogFunction, void* data);
  Status (*setThreads)(Handle options, int);
  Status (*disableMemoryPattern)(Handle options);
  Status (*fixDimension)(Handle options, Text name, std::int64_t);
  Status (*addSessionSetting)(Handle options, Text key, Text value);
  Status (*createCudaOptions)(Handle*);
  Status (*setCudaOptions)(Handle cuda, const Text* keys, const Text* values, std::size_t);
  Status (*setCudaPointer)(Handle cuda, Text key, void*);
  Status (*appendCuda)(Handle options, Handle cuda);
  Status (*createSession)(Handle environment, Text path, Handle options, Handle*);
  Status (*createSessionFromBytes)(Handle environment, const void*, std::size_t, Handle options, Handle*);

  Side inputs, optionalInputs, outputs;
  Status (*asTensorInfo)(Handle typeInfo, Handle*);
  Status (*elementType)(Handle tensorInfo, int*);
  Status (*rank)(Handle tensorInfo, std::size_t*);
  Status (*dimensions)(Handle tensorInfo, std::int64_t*, std::size_t);
  Status (*dimensionNames)(Handle tensorInfo, Text*, std::size_t);
  Status (*createMemoryInfo)(Text name, int allocatorType, int device, int memoryType, Handle*);
  Status (*shareAllocator)(Handle session, Handle memoryInfo, Handle*);
  void (*deviceType)(Handle memoryInfo, int*);
  int (*deviceMemoryType)(Handle memoryInfo);

  Status (*createRunOptions)(Handle*);
  Status (*setRunLogLevel)(Handle runOptions, int);
  Status (*terminate)(Handle runOptions);
  Status (*addRunSetting)(Handle runOptions, Text key, Text value);
  Status (*createTensor)(Handle memoryInfo, void*, std::size_t bytes, const std::int64_t*, std::size_t, int, Handle*);
  Status (*tensorInfo)(Handle value, Handle*);
  Status (*tensorData)(Handle value, void**);
  Status (*createBinding)(Handle session, Handle*);
  Status (*bindInput)(Handle binding, Text name, Handle value);
  Status (*bindOutputToDevice)(Handle binding, Text name, Handle memoryInfo);
  Status (*boundOutputs)(Handle binding, Handle allocator, Handle**, std::size_t*);
  Status (*run)(Handle session, Handle runOptions, Handle binding);

  // For an operator of our own.
  Status (*createDomain)(Text name, Handle*);
  Status (*addOperator)(Handle domain, const void*);
  Status (*addDomain)(Handle options, Handle domain);
  Status (*integerAttribute)(Handle kernelInfo, Text name, std::int64_t*);
  Status (*kernelInput)(Handle context, std::size_t, Handle* value);
  Status (*kernelOutput)(Handle context, std::size_t, const std::int64_t*, std::size_t, Handle* value);
  Status (*createStatus)(int code, Text message);
};

}  // namespace pinring::onnx
