// The part of the CUDA driver API that pinring calls, declared here so that no toolkit is needed to build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "driver.h"

namespace pinring::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using NativeFunction = struct OpaqueNativeFunction*;
using Graph = struct OpaqueCudaGraph*;
using GraphExec = struct OpaqueGraphExec*;
using Node = struct OpaqueNode*;

enum : Result { kOutOfMemory = 2, kStubLibrary = 34, kNoDevice = 100, kNotReady = 600 };

inline constexpr unsigned kEventWithoutTiming = 2;

struct MemoryOp {
  int operation;
  Address address;
  std::uint64_t value;
  unsigned flags;
  std::uint64_t reserved[2];
};
static_assert(sizeof(MemoryOp) == 48);

// What a FunctionHandle points to.
struct LoadedFunction {
  NativeFunction native;
  std::vector<unsigned> parameterOffsets;

  static const LoadedFunction& of(FunctionHandle handle) { return *reinterpret_cast<const LoadedFunction*>(handle); }
};

// CUDA's description of a launch. It is valid until the thread makes another, and points into the Launch's arguments.
// They go one by one, since only the driver knows where a parameter that is aligned above 16 bytes belongs.
struct KernelParameters {
  KernelParameters() = default;
  explicit KernelParameters(const Launch&);

  NativeFunction function;
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  void** eachArgument;
  void** extra = nullptr;
  void* kernel = nullptr;
  Context context = nullptr;
};

// CUDA_MEMCPY3D.
struct CopyParameters {
  enum MemoryType { kPageable = 0, kHost = 1, kDevice = 2, kUnified = 4 };
  struct Side {
    std::size_t x, y, z, level;
    int memoryType;
    Address host, device, array, reserved;
    std::size_t pitch, height;
  } from, to;
  std::size_t widthBytes, height, depth;
};
static_assert(sizeof(CopyParameters) == 200);

struct FillParameters {
  Address to;
  std::size_t pitch;
  unsigned value, elementBytes;
  std::size_t width, height;
};

struct Api {
  Result (*init)(unsigned);
  Result (*driverGetVersion)(int*);
  Result (*getErrorName)(Result, const char**);
  Result (*getErrorString)(Result, const char**);
  Result (*deviceGetCount)(int*);
  Result (*deviceGet)(int*, int);
  Result (*deviceGetName)(char*, int, int);
  Result (*deviceTotalMem)(std::size_t*, int);
  Result (*deviceGetAttribute)(int*, int, int);
  Result (*deviceCanAccessPeer)(int*, int, int);
  Result (*ctxEnablePeerAccess)(Context, unsigned);
  Result (*pointerGetAttributes)(unsigned, int*, void**, Address);
  Result (*primaryCtxRetain)(Context*, int);
  Result (*ctxGetCurrent)(Context*);
  Result (*ctxSetCurrent)(Context);
  Result (*ctxGetLimit)(std::size_t*, int);
  Result (*ctxSetLimit)(int, std::size_t);
  Result (*ctxGetStreamPriorityRange)(int*, int*);
  Result (*memAlloc)(Address*, std::size_t);
  Result (*memFree)(Address);
  Result (*memHostRegister)(void*, std::size_t, unsigned);
  Result (*memHostUnregister)(void*);
  Result (*memHostGetDevicePointer)(Address*, const void*, unsigned);
  Result (*memcpyAsync)(Address, Address, std::size_t, StreamHandle);
  Result (*memsetD8Async)(Address, unsigned char, std::size_t, StreamHandle);
  Result (*memsetD16Async)(Address, unsigned short, std::size_t, StreamHandle);
  Result (*memsetD32Async)(Address, unsigned, std::size_t, StreamHandle);
  Result (*streamCreateWithPriority)(StreamHandle*, unsigned, int);
  Result (*streamQuery)(StreamHandle);
  Result (*streamSynchronize)(StreamHandle);
  Result (*streamWaitEvent)(StreamHandle, EventHandle, unsigned);
  Result (*streamBatchMemOp)(StreamHandle, unsigned, MemoryOp*, unsigned);
  Result (*launchHostFunc)(StreamHandle, void (*)(void*), void*);
  Result (*eventCreate)(EventHandle*, unsigned);
  Result (*eventDestroy)(EventHandle);
  Result (*eventRecord)(EventHandle, StreamHandle);
  Result (*eventQuery)(EventHandle);
  Result (*eventElapsedTime)(float*, EventHandle, EventHandle);
  Result (*moduleLoadData)(ModuleHandle*, const void*);
  Result (*moduleUnload)(ModuleHandle);
  Result (*moduleGetFunction)(NativeFunction*, ModuleHandle, const char*);
  Result (*moduleGetGlobal)(Address*, std::size_t*, ModuleHandle, const char*);
  Result (*funcGetAttribute)(int*, int, NativeFunction);
  Result (*funcSetAttribute)(NativeFunction, int, int);
  Result (*maxActiveBlocks)(int*, NativeFunction, int, std::size_t);
  Result (*launchKernel)(NativeFunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         StreamHandle, void**, void**);
  Result (*launchCooperativeKernel)(NativeFunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                    unsigned, StreamHandle, void**);
  Result (*graphCreate)(Graph*, unsigned);
  Result (*graphDestroy)(Graph);
  Result (*graphAddKernelNode)(Node*, Graph, const Node*, std::size_t, const KernelParameters*);
  Result (*graphInstantiate)(GraphExec*, Graph, unsigned long long);
  Result (*graphExecKernelNodeSetParams)(GraphExec, Node, const KernelParameters*);
  Result (*graphExecDestroy)(GraphExec);
  Result (*graphLaunch)(GraphExec, StreamHandle);
  Result (*graphUpload)(GraphExec, StreamHandle);
  Result (*streamBeginCapture)(StreamHandle, int mode);
  Result (*streamEndCapture)(StreamHandle, Graph*);
  Result (*graphGetNodes)(Graph, Node*, std::size_t*);
  Result (*graphNodeGetType)(Node, int*);
  Result (*graphKernelNodeGetParams)(Node, KernelParameters*);
  Result (*graphMemcpyNodeGetParams)(Node, CopyParameters*);
  Result (*graphMemcpyNodeSetParams)(Node, const CopyParameters*);
  Result (*graphMemsetNodeGetParams)(Node, FillParameters*);
  // These two are null before CUDA 12.4.
  Result (*funcGetParamInfo)(void* function, std::size_t index, std::size_t* offset, std::size_t* bytes);
  Result (*kernelGetParamInfo)(void* kernel, std::size_t index, std::size_t* offset, std::size_t* bytes);
};

// Null where the machine has no NVIDIA driver or no GPU. Any other trouble throws code::kUnavailable.
const Api* loadApi();

// The newest CUDA that the driver can run, as 12040 for 12.4, or 0 with no driver. It starts no device.
int driverVersion();

// Turns a failed call into an Error whose code says whether the device survives it. With `vital`, it never does.
Error errorFor(const Api&, Result, const char* call, bool vital = false);

}  // namespace pinring::cuda
