#include "models/capture.h"

#include "library.h"
#include "models/api.h"

namespace pinring::onnx {
namespace {

enum MemoryType { kPageable = 0, kHost = 1, kDevice = 2, kUnified = 4 };

// CUDA_MEMCPY3D.
struct CopyParameters {
  struct Side {
    std::size_t place[4];
    int memoryType;
    Address host, device, array, reserved;
    std::size_t pitch, height;
  } from, to;
  std::size_t extent[3];
};
static_assert(sizeof(CopyParameters) == 200);

struct HostParameters {
  void (*function)(void*);
  void* data;
};

struct Cuda {
  int (*errorName)(int, Text*);
  int (*beginCapture)(StreamHandle, int mode);
  int (*endCapture)(StreamHandle, Handle* graph);
  int (*nodes)(Handle graph, Handle*, std::size_t*);
  int (*nodeType)(Handle node, int*);
  int (*copyParameters)(Handle node, CopyParameters*);
  int (*hostParameters)(Handle node, HostParameters*);
  int (*pointerAttribute)(void*, int which, Address);
  int (*instantiate)(Handle*, Handle graph, unsigned long long flags);
  int (*upload)(Handle executable, StreamHandle);
  int (*launch)(Handle executable, StreamHandle);
  int (*destroyGraph)(Handle);
  int (*destroyExecutable)(Handle);

  explicit Cuda(const Library& library) {
    library.bind(errorName, "cuGetErrorName");
    library.bind(beginCapture, "cuStreamBeginCapture_v2");
    library.bind(endCapture, "cuStreamEndCapture");
    library.bind(nodes, "cuGraphGetNodes");
    library.bind(nodeType, "cuGraphNodeGetType");
    library.bind(copyParameters, "cuGraphMemcpyNodeGetParams");
    library.bind(hostParameters, "cuGraphHostNodeGetParams");
    library.bind(pointerAttribute, "cuPointerGetAttribute");
    library.bind(instantiate, "cuGraphInstantiateWithFlags");
    library.bind(upload, "cuGraphUpload");
    library.bind(launch, "cuGraphLaunch");
    library.bind(destroyGraph, "cuGraphDestroy");
    library.bind(destroyExecutable, "cuGraphExecDestroy");
  }
};

const Cuda& cuda() {
  static const Cuda loaded{Library("libcuda.so.1")};
  return loaded;
}

void check(int result, const char* call) {
  if (result == 0) return;
  Text name = nullptr;
  if (cuda().errorName(result, &name) != 0) name = "CUDA_ERROR_UNKNOWN";
  throw Error(code::kDriver, std::string(call) + " failed with " + name + ".", name);
}

int memoryTypeOf(const CopyParameters::Side& side) {
  constexpr int kMemoryTypeAttribute = 2;
  if (side.memoryType == kDevice) return kDevice;
  int type = kPageable;
  Address address = side.memoryType == kHost ? side.host : side.device;
  return cuda().pointerAttribute(&type, kMemoryTypeAttribute, address) == 0 ? type : kPageable;
}

// Operators such as Concat copy a table in from page-locked memory. Newer versions of ONNX Runtime keep that memory
// for a capture. Older ones free it in a host function, which is called here since the graph will never run.
bool usesTemporaryHostMemory(Handle graph) {
  constexpr int kCopyNode = 1, kHostNode = 3;
  std::size_t count = 0;
  check(cuda().nodes(graph, nullptr, &count), "cuGraphGetNodes");
  std::vector<Handle> nodes(count);
  if (count) check(cuda().nodes(graph, nodes.data(), &count), "cuGraphGetNodes");
  bool found = false;
  for (Handle node : nodes) {
    int type = 0;
    check(cuda().nodeType(node, &type), "cuGraphNodeGetType");
    if (type == kCopyNode) {
      CopyParameters copy{};
      check(cuda().copyParameters(node, &copy), "cuGraphMemcpyNodeGetParams");
      found |= memoryTypeOf(copy.from) == kPageable || memoryTypeOf(copy.to) != kDevice;
    } else if (type == kHostNode) {
      HostParameters release{};
      check(cuda().hostParameters(node, &release), "cuGraphHostNodeGetParams");
      release.function(release.data);
      found = true;
    }
  }
  return found;
}

}  // namespace

// It delegates, so that the destructor runs if it throws.
CapturedRun::CapturedRun(StreamHandle stream, const std::function<void()>& queue) : CapturedRun() {
  constexpr int kThreadLocal = 1;
  check(cuda().beginCapture(stream, kThreadLocal), "cuStreamBeginCapture");
  std::optional<Error> failure;
  try {
    queue();
  } catch (...) {
    failure = currentError();
  }
  Handle captured = nullptr;
  int result = cuda().endCapture(stream, &captured);
  std::unique_ptr<void, int (*)(Handle)> graph(captured, cuda().destroyGraph);
  if (graph && usesTemporaryHostMemory(captured)) {
    throw Error(code::kUnsupported, "an operator copies between the host and the GPU");
  }
  if (failure) throw *failure;
  check(result, "cuStreamEndCapture");
  check(cuda().instantiate(&executable_, captured, 0), "cuGraphInstantiate");
  check(cuda().upload(executable_, stream), "cuGraphUpload");
}

CapturedRun::~CapturedRun() {
  if (executable_) cuda().destroyExecutable(executable_);
}

void CapturedRun::launch(StreamHandle stream) const { check(cuda().launch(executable_, stream), "cuGraphLaunch"); }

}  // namespace pinring::onnx
