#include "cuda/blas.h"

#include "library.h"

namespace pinring::cuda {
namespace {

template <class T>
using Gemm = int(BlasHandle, int, int, int, int, int, const T*, Address, int, Address, int, const T*, Address, int);

struct Cublas {
  int (*create)(BlasHandle*);
  int (*destroy)(BlasHandle);
  int (*setStream)(BlasHandle, StreamHandle);
  const char* (*statusName)(int);
  Gemm<float>* sgemm;
  Gemm<double>* dgemm;

  explicit Cublas(const Library& library) {
    library.bind(create, "cublasCreate_v2");
    library.bind(destroy, "cublasDestroy_v2");
    library.bind(setStream, "cublasSetStream_v2");
    library.bind(statusName, "cublasGetStatusName");
    library.bind(sgemm, "cublasSgemm_v2");
    library.bind(dgemm, "cublasDgemm_v2");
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

// cuBLAS is column-major, where the row-major a * b reads as b * a.
template <class T>
int multiply(Gemm<T>* gemm, BlasHandle handle, const Matmul& it) {
  const T one = 1, zero = 0;
  return gemm(handle, it.transposeB, it.transposeA, it.n, it.m, it.k, &one, it.b, it.transposeB ? it.k : it.n, it.a,
              it.transposeA ? it.m : it.k, &zero, it.c, it.n);
}

}  // namespace

BlasHandle createBlas(const std::string& library, StreamHandle stream) {
  BlasHandle handle = nullptr;
  check(cublas(library).create(&handle), "cublasCreate");
  int status = cublas().setStream(handle, stream);
  if (status != 0) cublas().destroy(handle);
  check(status, "cublasSetStream");
  return handle;
}

void matmul(BlasHandle handle, const Matmul& it) {
  check(it.elementBytes == 4 ? multiply(cublas().sgemm, handle, it) : multiply(cublas().dgemm, handle, it), "gemm");
}

}  // namespace pinring::cuda
