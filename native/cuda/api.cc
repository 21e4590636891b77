#include "cuda/api.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <optional>

#include "library.h"

namespace pinring::cuda {
namespace {

constexpr int kOldestDriver = 12000;

std::optional<Library> openDriver() {
  std::string problem;
  for (const char* path : {"libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"}) {
    try {
      return Library(path);
    } catch (const Error& error) {
      if (problem.empty()) problem = error.what();
    }
  }
  bool absent = problem.rfind("libcuda.so.1: cannot open shared object file: No such", 0) == 0;
  if (absent && access("/dev/nvidiactl", F_OK) != 0) return std::nullopt;
  throw Error(code::kUnavailable, "The NVIDIA driver's library did not load (" + problem +
                                      "). Reinstall the driver, or in a container set "
                                      "NVIDIA_DRIVER_CAPABILITIES=compute. PINRING_DEVICE=cpu runs without a GPU.");
}

// Unsuffixed exports are the oldest ABI, so each name here is the one that CUDA 12.0 means.
void bindAll(const Library& library, Api& api) {
  library.bind(api.getErrorName, "cuGetErrorName");
  library.bind(api.getErrorString, "cuGetErrorString");
  library.bind(api.deviceGetCount, "cuDeviceGetCount");
  library.bind(api.deviceGet, "cuDeviceGet");
  library.bind(api.deviceGetName, "cuDeviceGetName");
  library.bind(api.deviceTotalMem, "cuDeviceTotalMem_v2");
  library.bind(api.deviceGetAttribute, "cuDeviceGetAttribute");
  library.bind(api.deviceCanAccessPeer, "cuDeviceCanAccessPeer");
  library.bind(api.ctxEnablePeerAccess, "cuCtxEnablePeerAccess");
  library.bind(api.pointerGetAttributes, "cuPointerGetAttributes");
  library.bind(api.primaryCtxRetain, "cuDevicePrimaryCtxRetain");
  library.bind(api.ctxGetCurrent, "cuCtxGetCurrent");
  library.bind(api.ctxSetCurrent, "cuCtxSetCurrent");
  library.bind(api.ctxGetLimit, "cuCtxGetLimit");
  library.bind(api.ctxSetLimit, "cuCtxSetLimit");
  library.bind(api.ctxGetStreamPriorityRange, "cuCtxGetStreamPriorityRange");
  library.bind(api.memAlloc, "cuMemAlloc_v2");
  library.bind(api.memFree, "cuMemFree_v2");
  library.bind(api.memHostRegister, "cuMemHostRegister_v2");
  library.bind(api.memHostUnregister, "cuMemHostUnregister");
  library.bind(api.memHostGetDevicePointer, "cuMemHostGetDevicePointer_v2");
  library.bind(api.memcpyAsync, "cuMemcpyAsync");
  library.bind(api.memsetD8Async, "cuMemsetD8Async");
  library.bind(api.memsetD16Async, "cuMemsetD16Async");
  library.bind(api.memsetD32Async, "cuMemsetD32Async");
  library.bind(api.streamCreateWithPriority, "cuStreamCreateWithPriority");
  library.bind(api.streamQuery, "cuStreamQuery");
  library.bind(api.streamSynchronize, "cuStreamSynchronize");
  library.bind(api.streamWaitEvent, "cuStreamWaitEvent");
  library.bind(api.streamBatchMemOp, "cuStreamBatchMemOp_v2");
  library.bind(api.launchHostFunc, "cuLaunchHostFunc");
  library.bind(api.eventCreate, "cuEventCreate");
  library.bind(api.eventDestroy, "cuEventDestroy_v2");
  library.bind(api.eventRecord, "cuEventRecord");
  library.bind(api.eventQuery, "cuEventQuery");
  library.bind(api.eventElapsedTime, "cuEventElapsedTime");
  library.bind(api.moduleLoadData, "cuModuleLoadData");
  library.bind(api.moduleUnload, "cuModuleUnload");
  library.bind(api.moduleGetFunction, "cuModuleGetFunction");
  library.bind(api.moduleGetGlobal, "cuModuleGetGlobal_v2");
  library.bind(api.funcGetAttribute, "cuFuncGetAttribute");
  library.bind(api.funcSetAttribute, "cuFuncSetAttribute");
  library.bind(api.maxActiveBlocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  library.bind(api.launchKernel, "cuLaunchKernel");
  library.bind(api.launchCooperativeKernel, "cuLaunchCooperativeKernel");
  library.bind(api.graphCreate, "cuGraphCreate");
  library.bind(api.graphDestroy, "cuGraphDestroy");
  library.bind(api.graphAddKernelNode, "cuGraphAddKernelNode_v2");
  library.bind(api.graphInstantiate, "cuGraphInstantiateWithFlags");
  library.bind(api.graphExecKernelNodeSetParams, "cuGraphExecKernelNodeSetParams_v2");
  library.bind(api.graphExecDestroy, "cuGraphExecDestroy");
  library.bind(api.graphLaunch, "cuGraphLaunch");
  library.bind(api.graphUpload, "cuGraphUpload");
  library.bind(api.streamBeginCapture, "cuStreamBeginCapture_v2");
  library.bind(api.streamEndCapture, "cuStreamEndCapture");
  library.bind(api.graphGetNodes, "cuGraphGetNodes");
  library.bind(api.graphNodeGetType, "cuGraphNodeGetType");
  library.bind(api.graphKernelNodeGetParams, "cuGraphKernelNodeGetParams_v2");
  library.bind(api.graphMemcpyNodeGetParams, "cuGraphMemcpyNodeGetParams");
  library.bind(api.graphMemcpyNodeSetParams, "cuGraphMemcpyNodeSetParams");
  library.bind(api.graphMemsetNodeGetParams, "cuGraphMemsetNodeGetParams");
  library.tryBind(api.funcGetParamInfo, "cuFuncGetParamInfo");
  library.tryBind(api.kernelGetParamInfo, "cuKernelGetParamInfo");
}

// The JPEG engine needs many hardware queues to work beside a model, and CUDA reads their number only as it starts. If
// another library has started it, the variable is left alone, since hardwareQueueCount() believes it.
void askForAllQueues(const Library& library) {
  constexpr Result kNotInitialized = 3;
  Result (*countDevices)(int*) = nullptr;
  int count = 0;
  if (library.tryBind(countDevices, "cuDeviceGetCount") && countDevices(&count) == kNotInitialized) {
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  }
}

const Api* load() {
  auto library = openDriver();
  if (!library) return nullptr;
  auto api = std::make_unique<Api>();
  library->bind(api->init, "cuInit");
  library->bind(api->driverGetVersion, "cuDriverGetVersion");
  int version = 0;
  if (api->driverGetVersion(&version) == 0 && version < kOldestDriver) {
    throw Error(code::kUnavailable, "The NVIDIA driver supports CUDA " + std::to_string(version / 1000) +
                                        " only. Install driver 525 or later.");
  }
  askForAllQueues(*library);
  Result result = api->init(0);
  if (result == kNoDevice) return nullptr;
  if (result == kStubLibrary) {
    throw Error(code::kUnavailable,
                "libcuda.so.1 is the toolkit's stub. Take its stubs folder out of LD_LIBRARY_PATH, or set "
                "PINRING_DEVICE=cpu to run without a GPU.",
                "CUDA_ERROR_STUB_LIBRARY");
  }
  bindAll(*library, *api);
  if (result == 0) return api.release();
  Error error = errorFor(*api, result, "cuInit");
  throw Error(code::kUnavailable,
              std::string(error.what()) +
                  " Check that nvidia-smi works; after a driver upgrade, reboot."
                  " PINRING_DEVICE=cpu runs without a GPU.",
              error.cudaName());
}

bool isSticky(Result result) {
  for (Result sticky : {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}) {
    if (result == sticky) return true;
  }
  return false;
}

}  // namespace

KernelParameters::KernelParameters(const Launch& launch)
    : grid(launch.shape.grid), block(launch.shape.block), sharedBytes(launch.shape.sharedBytes) {
  thread_local std::vector<void*> kept;  // so that a launch allocates nothing
  const auto& [native, offsets] = LoadedFunction::of(launch.function);
  std::vector<void*>& pointers = kept;
  if (pointers.size() < offsets.size()) pointers.resize(offsets.size());
  auto* packed = static_cast<char*>(const_cast<void*>(launch.arguments));
  for (std::size_t i = 0; i < offsets.size(); i++) pointers[i] = packed + offsets[i];
  function = native;
  eachArgument = offsets.empty() ? nullptr : pointers.data();
}

int driverVersion() {
  auto library = openDriver();
  if (!library) return 0;
  decltype(Api::driverGetVersion) getVersion = nullptr;
  library->bind(getVersion, "cuDriverGetVersion");
  int version = 0;
  return getVersion(&version) == 0 ? version : 0;
}

const Api* loadApi() {
  static const Api* api = load();
  return api;
}

Error errorFor(const Api& api, Result result, const char* call, bool vital) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.getErrorName(result, &name);
  api.getErrorString(result, &text);
  std::string cudaName = name ? name : "CUDA_ERROR_" + std::to_string(result);
  std::string detail = cudaName + " (" + (text ? text : "unknown") + ").";
  if (vital || isSticky(result)) {
    return {code::kFault, "The GPU has faulted with " + detail + " The process must restart to use it again.",
            cudaName};
  }
  return {result == kOutOfMemory ? code::kOutOfMemory : code::kDriver, std::string(call) + " failed with " + detail,
          cudaName};
}

}  // namespace pinring::cuda
