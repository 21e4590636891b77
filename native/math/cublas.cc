#include "math/cublas.h"

#include <map>
#include <set>
#include <tuple>

#include "core/device.h"
#include "core/device_memory.h"
#include "core/library_call.h"
#include "library.h"

namespace pinring {
namespace {

using cpu::FloatType;
using cpu::Matmul;
using BlasHandle = struct OpaqueBlas*;

struct Cublas {
  int (*create)(BlasHandle*);
  int (*setMathMode)(BlasHandle, int);
  int (*setStream)(BlasHandle, StreamHandle);
  int (*setWorkspace)(BlasHandle, Address, std::size_t);
  const char* (*statusName)(int);
  // Each matrix is an address, a type and a stride. The last two are the type of the sums, and the algorithm.
  int (*gemm)(BlasHandle, int, int, int, int, int, const void*, Address, int, int, Address, int, int, const void*,
              Address, int, int, int, int);

  explicit Cublas(const Library& library) {
    library.bind(create, "cublasCreate_v2");
    library.bind(setMathMode, "cublasSetMathMode");
    library.bind(setStream, "cublasSetStream_v2");
    library.bind(setWorkspace, "cublasSetWorkspace_v2");
    library.bind(statusName, "cublasGetStatusName");
    library.bind(gemm, "cublasGemmEx");
  }
};

// Only the first caller's path counts: a handle exists before any other call is made.
const Cublas& cublas(const std::string& path = {}) {
  static const Cublas loaded{Library(path)};
  return loaded;
}

void check(int status, const char* call) {
  constexpr int kAllocFailed = 3;
  if (status == 0) return;
  std::string name = cublas().statusName(status);
  throw Error(status == kAllocFailed ? code::kOutOfMemory : code::kDriver,
              std::string(call) + " failed with " + name + ". PINRING_CUBLAS=none uses pinring's own kernel instead.",
              name);
}

int cudaTypeOf(FloatType type) {
  constexpr int kReal32 = 0, kReal64 = 1, kReal16 = 2, kBrain16 = 14;
  if (type == FloatType::kFloat16) return kReal16;
  if (type == FloatType::kBfloat16) return kBrain16;
  return type == FloatType::kFloat32 ? kReal32 : kReal64;
}

// cuBLAS is column-major, where the row-major a * b reads as b * a.
template <class Sum>
int gemm(BlasHandle handle, const Matmul& it) {
  constexpr int kCompute32 = 68, kCompute64 = 70, kDefaultAlgorithm = -1;
  const Sum one = 1, zero = 0;
  const int type = cudaTypeOf(it.type);
  return cublas().gemm(handle, it.transposeB, it.transposeA, it.n, it.m, it.k, &one, it.b, type,
                       it.transposeB ? it.k : it.n, it.a, type, it.transposeA ? it.m : it.k, &zero, it.c, type, it.n,
                       sizeof(Sum) == 8 ? kCompute64 : kCompute32, kDefaultAlgorithm);
}

// A handle keeps about 64 MiB, so all the streams of a GPU share one. Each product brings its own workspace: with the
// handle's, cuBLAS would choose an algorithm by what other streams are doing, and results would vary.
class SharedHandle {
 public:
  void multiply(Device& device, StreamHandle stream, const Matmul& it, const std::string& library) {
    constexpr int kFullPrecisionSums = 16;
    const std::size_t workspaceBytes = 1.0 * it.m * it.n * it.k < 0x1p30 ? 4 << 20 : 32 << 20;
    std::lock_guard lock(mutex_);
    if (!handle_) {
      BlasHandle created = nullptr;
      check(cublas(library).create(&created), "cublasCreate");
      handle_ = created;
    }
    check(cublas().setMathMode(handle_, kFullPrecisionSums), "cublasSetMathMode");
    check(cublas().setStream(handle_, stream), "cublasSetStream");
    const Address workspace = device.driver().allocate(workspaceBytes, stream);
    int status = cublas().setWorkspace(handle_, workspace, workspaceBytes);
    if (status == 0) status = it.type == FloatType::kFloat64 ? gemm<double>(handle_, it) : gemm<float>(handle_, it);
    device.driver().free(workspace, stream);
    trimLater(workspaceBytes);
    check(status, "cublasGemmEx");
  }

 private:
  std::mutex mutex_;
  BlasHandle handle_ = nullptr;
};

// cuBLAS loads a kernel for each kind of product as it meets it, and alignment is part of the kind.
auto kindOf(Device* device, const Matmul& it) {
  return std::make_tuple(device, it.m, it.n, it.k, it.transposeA, it.transposeB, it.type, it.a % 16, it.b % 16,
                         it.c % 16);
}

struct Known {
  std::mutex mutex;
  std::map<Device*, SharedHandle> handles;
  std::set<decltype(kindOf(nullptr, {}))> kinds;
}& known = *new Known;

}  // namespace

void enqueueMatmul(Stream& stream, const Matmul& it, Uses uses, const std::string& library) {
  constexpr unsigned kEntries = 8, kMaxKinds = 1 << 14;
  Device& device = stream.device;
  auto kind = kindOf(&device, it);
  std::unique_lock lock(known.mutex);
  bool isFirst = !known.kinds.count(kind);
  SharedHandle& handle = known.handles[&device];
  lock.unlock();
  auto queue = [&device, &handle, it, library, kind, isFirst](StreamHandle on) {
    if (device.family == Family::kCuda) {
      handle.multiply(device, on, it, library);
    } else {
      device.driver().runOnHost([it](const std::atomic<bool>& halted) { cpu::multiply(it, halted); }, on);
    }
    if (!isFirst) return;
    std::lock_guard remembering(known.mutex);
    if (known.kinds.size() == kMaxKinds) known.kinds.clear();
    known.kinds.insert(kind);
  };
  enqueue(stream, {isFirst ? "The first matmul of a shape" : nullptr, kEntries, queue}, uses);
}

}  // namespace pinring
