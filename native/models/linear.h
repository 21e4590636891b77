// An operator that pinring adds to ONNX Runtime's, for float16 on a GPU:
//
//   pinring.Linear(x [rows, from], weight [to, from], bias [to]) gives [rows, to]. With the attribute `gelu` 1, not 0,
//   it then applies GELU in its tanh form.
//
// cuBLASLt does all of that inside the product, where ONNX Runtime's operators each make a further pass over memory.
#pragma once

#include "models/api.h"
#include "models/tensor.h"

namespace pinring::onnx {

// It belongs to one session, and must outlive it. Both its making and its end may stall.
class Linear {
 public:
  // `library` is ONNX Runtime's path. Its CUDA provider must be open.
  Linear(const Api&, const std::string& library, Device&, StreamHandle);
  Linear(const Linear&) = delete;

  Handle domain() const { return domain_.get(); }

 private:
  struct Kernel;
  // The start of OrtCustomOp, up to the API's version 16. ONNX Runtime hands it back, and so leads to `owner`.
  struct Operator {
    std::uint32_t version = 16;
    void* olderCreate = nullptr;
    Text (*name)(const Operator*);
    Text (*provider)(const Operator*);
    int (*inputType)(const Operator*, std::size_t);
    std::size_t (*inputCount)(const Operator*);
    int (*outputType)(const Operator*, std::size_t);
    std::size_t (*outputCount)(const Operator*);
    void* olderCompute = nullptr;
    void (*destroy)(Kernel*);
    int (*inputNeed)(const Operator*, std::size_t);
    int (*outputNeed)(const Operator*, std::size_t);
    int (*inputMemory)(const Operator*, std::size_t);
    void* forVariadics[4] = {};
    Status (*create)(const Operator*, Handle api, Handle info, Kernel**);
    Status (*compute)(Kernel*, Handle context);
    void* ofLaterVersions[7] = {};
    const Linear* owner;
  };
  struct CublasLt {
    int (*create)(Handle*);
    int (*createProduct)(Handle*, int sumType, int scaleType);
    int (*setAttribute)(Handle product, int, const void*, std::size_t);
    int (*createLayout)(Handle*, int type, std::uint64_t rows, std::uint64_t columns, std::int64_t stride);
    // Each of the four matrices is an address and a layout. The algorithm and the workspace follow.
    int (*multiply)(Handle, Handle product, const float*, void*, Handle, void*, Handle, const float*, void*, Handle,
                    void*, Handle, const void*, Address, std::size_t, StreamHandle);
    Text (*statusName)(int);
    Release destroy, destroyProduct, destroyLayout;
  };

  void describe();
  void check(int status) const;
  void multiply(Handle context, bool withGelu) const;

  const Api& api_;
  const StreamHandle stream_;
  const Buffer workspace_;
  CublasLt cublas_{};
  Operator operator_{};
  Owned handle_{nullptr, nullptr}, domain_{nullptr, nullptr};
};

}  // namespace pinring::onnx
