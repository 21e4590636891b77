// The part of the CUDA driver API that pinring calls, declared here so that no toolkit is needed to build.
#pragma once

#include <cstddef>
#include <cstdint>

#include "driver.h"

namespace pinring::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;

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
  Result (*primaryCtxRetain)(Context*, int);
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
  Result (*moduleLoadData)(Module*, const void*);
  Result (*moduleUnload)(Module);
  Result (*moduleGetFunction)(FunctionHandle*, Module, const char*);
  Result (*funcGetAttribute)(int*, int, FunctionHandle);
  Result (*funcSetAttribute)(FunctionHandle, int, int);
  Result (*launchKernel)(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         StreamHandle, void**, void**);
};

// Null where the machine has no NVIDIA driver or no GPU. Any other trouble throws code::kUnavailable.
const Api* loadApi();

// Turns a failed call into an Error whose code says whether the device survives it. With `vital`, it never does.
Error errorFor(const Api&, Result, const char* call, bool vital = false);

}  // namespace pinring::cuda
