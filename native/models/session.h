// One model inside ONNX Runtime. Everything here blocks, needs the device's context, and is for one thread at a time.
#pragma once

#include <map>
#include <vector>

#include "driver.h"
#include "models/api.h"

namespace pinring::onnx {

using Dimensions = std::vector<std::int64_t>;
using Settings = std::map<std::string, std::string>;

struct Source {
  std::string library;
  std::string path, bytes;  // the bytes count if there is no path
  int threads;              // for the nodes on the CPU
  Settings cuda, session;
  std::map<std::string, std::int64_t> dimensions;
};

// An input or output, as the model declares it.
struct Port {
  std::string name;
  int type;                                 // ONNX's number; 0 for what is not a tensor
  Dimensions shape;                         // an open dimension is negative
  std::vector<std::string> dimensionNames;  // one for each
};

// The size of an element of one of ONNX's types, or 0 if pinring has no such arrays.
std::size_t elementBytes(int type);

struct Tensor {
  std::size_t port;
  Dimensions shape;
  Address address;
  std::size_t bytes;
};

// Throws DEVICE_UNAVAILABLE, with the loader's message, unless the library's CUDA provider opens.
void openCudaProvider(const Api&);

class Session {
 public:
  // With a stream it runs there, on the GPU of that ordinal. Without one it runs on the calling thread.
  Session(const Source&, int ordinal, StreamHandle);

  // Queues a run. Its outputs lie in ONNX Runtime's own memory, and hold until the next run.
  std::vector<Tensor> run(const std::vector<Tensor>& given, const std::vector<std::size_t>& wanted);

  std::vector<Port> inputs, outputs;
  // The operator of each node that ONNX Runtime placed on the CPU, though it has a GPU.
  std::vector<std::string> nodesOnCpu;
  // Whether a run copies values between the host and the GPU.
  bool usesHost = false;
  std::string varyingOperator;

 private:
  Owned makeOptions(const Source&);
  void appendCuda(Handle options, Settings, int ordinal, StreamHandle);
  void readLog(std::string_view line);
  Dimensions shapeOf(Handle tensorInfo) const;
  std::vector<Port> describe(const Api::Side&);

  const Api& api_;
  bool isLoading_ = true, isListingCpuNodes_ = false;
  Owned session_{nullptr, nullptr}, memory_{nullptr, nullptr}, runOptions_{nullptr, nullptr};
  std::vector<Owned> results_;
};

}  // namespace pinring::onnx
