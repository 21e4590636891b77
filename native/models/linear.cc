#include "models/linear.h"

#include "library.h"

namespace pinring::onnx {

struct Linear::Kernel {
  const Linear& owner;
  std::int64_t gelu = 0;
};

// NVIDIA advises this much workspace for its newer GPUs.
Linear::Linear(const Api& api, const std::string& library, Device& device, StreamHandle stream)
    : api_(api), stream_(stream), workspace_(device, 32 << 20, stream) {
  // Looking through the provider finds the copy of cuBLASLt that it was linked to.
  const Library provider(library.substr(0, library.rfind('/')) + "/libonnxruntime_providers_cuda.so");
  provider.bind(cublas_.create, "cublasLtCreate");
  provider.bind(cublas_.createProduct, "cublasLtMatmulDescCreate");
  provider.bind(cublas_.setAttribute, "cublasLtMatmulDescSetAttribute");
  provider.bind(cublas_.createLayout, "cublasLtMatrixLayoutCreate");
  provider.bind(cublas_.multiply, "cublasLtMatmul");
  provider.bind(cublas_.statusName, "cublasLtGetStatusName");
  provider.bind(cublas_.destroy, "cublasLtDestroy");
  provider.bind(cublas_.destroyProduct, "cublasLtMatmulDescDestroy");
  provider.bind(cublas_.destroyLayout, "cublasLtMatrixLayoutDestroy");
  Handle made = nullptr;
  check(cublas_.create(&made));
  handle_ = Owned(made, cublas_.destroy);
  describe();
  domain_ = api.make(api.releaseDomain, api.createDomain, "pinring");
  api.check(api.addOperator(domain_.get(), &operator_));
}

void Linear::describe() {
  enum { kFloat16 = 10, kRequired = 0, kDeviceMemory = 0, kFailure = 1 };
  using Self = const Operator*;
  operator_.owner = this;
  operator_.name = [](Self) { return "Linear"; };
  operator_.provider = [](Self) { return "CUDAExecutionProvider"; };
  operator_.inputCount = [](Self) -> std::size_t { return 3; };
  operator_.outputCount = [](Self) -> std::size_t { return 1; };
  operator_.inputType = operator_.outputType = [](Self, std::size_t) -> int { return kFloat16; };
  operator_.inputNeed = operator_.outputNeed = [](Self, std::size_t) -> int { return kRequired; };
  operator_.inputMemory = [](Self, std::size_t) -> int { return kDeviceMemory; };
  operator_.create = [](Self self, Handle, Handle info, Kernel** made) {
    auto kernel = std::make_unique<Kernel>(Kernel{*self->owner});
    Status failure = self->owner->api_.integerAttribute(info, "gelu", &kernel->gelu);
    *made = failure ? nullptr : kernel.release();
    return failure;
  };
  operator_.destroy = [](Kernel* kernel) { delete kernel; };
  operator_.compute = [](Kernel* kernel, Handle context) -> Status {
    try {
      kernel->owner.multiply(context, kernel->gelu);
      return nullptr;
    } catch (const std::exception& error) {
      return kernel->owner.api_.createStatus(kFailure, error.what());
    }
  };
}

void Linear::check(int status) const {
  if (status != 0) throw Error(kModelFailed, std::string("cuBLASLt failed with ") + cublas_.statusName(status) + ".");
}

void Linear::multiply(Handle context, bool withGelu) const {
  Dimensions shapes[3];
  void* data[4] = {};
  for (std::size_t i = 0; i < 3; i++) {
    Handle value = nullptr;
    api_.check(api_.kernelInput(context, i, &value));
    api_.check(api_.tensorData(value, &data[i]));
    shapes[i] = api_.shapeOf(api_.make(api_.releaseTensorInfo, api_.tensorInfo, value).get());
  }
  auto [x, weight, bias, y] = data;
  if (shapes[0].size() != 2 || shapes[2].size() != 1 || shapes[1] != Dimensions{shapes[2][0], shapes[0][1]})
    throw Error(kModelFailed, "Its inputs must have the shapes [rows, from], [to, from] and [to].");
  const std::int64_t rows = shapes[0][0], from = shapes[0][1], to = shapes[2][0], outputShape[] = {rows, to};
  Handle output = nullptr;
  api_.check(api_.kernelOutput(context, 0, outputShape, 2, &output));
  api_.check(api_.tensorData(output, &y));

  enum { kReal32 = 0, kReal16 = 2, kCompute32 = 68, kTransposeA = 3, kEpilogue = 7, kBiasAddress = 8 };
  enum { kBias = 4, kGelu = 32 };
  auto layout = [this](std::int64_t length, std::int64_t count) {
    Handle made = nullptr;
    check(cublas_.createLayout(&made, kReal16, length, count, length));
    return Owned(made, cublas_.destroyLayout);
  };
  Handle made = nullptr;
  check(cublas_.createProduct(&made, kCompute32, kReal32));
  const Owned product(made, cublas_.destroyProduct);
  auto set = [&](int attribute, auto value) { check(cublas_.setAttribute(made, attribute, &value, sizeof value)); };
  set(kTransposeA, 1);
  set(kEpilogue, withGelu ? kBias | kGelu : int{kBias});
  set(kBiasAddress, bias);
  // cuBLASLt is column-major, where the row-major x * weight' reads as weight' * x.
  const Owned weightLayout = layout(from, to), xLayout = layout(from, rows), yLayout = layout(to, rows);
  const float one = 1, zero = 0;
  check(cublas_.multiply(handle_.get(), made, &one, weight, weightLayout.get(), x, xLayout.get(), &zero, y,
                         yLayout.get(), y, yLayout.get(), nullptr, workspace_.address, workspace_.bytes, stream_));
}

}  // namespace pinring::onnx
