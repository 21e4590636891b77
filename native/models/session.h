// One model inside ONNX Runtime. Everything here blocks, and is for one thread at a time.
#pragma once

#include <map>
#include <vector>

#include "core/device.h"
#include "models/api.h"
#include "models/linear.h"
#include "models/own_thread.h"
#include "models/scan.h"
#include "models/tensor.h"

namespace pinring::onnx {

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
  bool isOptional;                          // an input that has a default
};

// What ONNX Runtime tells of a model that it has loaded.
struct Description {
  std::vector<Port> inputs, outputs;
  // The operator of each node that it placed on the CPU, though it has a GPU.
  std::vector<std::string> nodesOnCpu;
  // True only if it said where its nodes are, and that no values pass between the host and the GPU.
  bool staysOnDevice = false;
};

// The code of the error with which a capture declines to wait for a kernel or a model that is loading.
inline constexpr const char* kCaptureLater = "BUSY";

// Throws DEVICE_UNAVAILABLE, with the loader's message, unless the library's CUDA provider opens and suits the driver.
void openCudaProvider(const Api&);

class Session {
 public:
  // Both stall. With `fuses`, cuDNN compiles each convolution together with its bias.
  Session(Device&, const Source&, const Traits&, bool fuses = false);
  ~Session();

  // The inputs must be ready. Returns when the device has finished the run. Its outputs lie in ONNX Runtime's own
  // memory, and hold until the next run.
  Tensors run(const Tensors& inputs, const Wanted&, Verdict&);
  // Records a run, whose outputs it leaves in `outputs`. They come in as those of a plain run of the same shape.
  Capture capture(const Tensors& inputs, const Wanted&, Tensors& outputs);

  Device& device;
  const bool isOnGpu, isFused;
  Description description;
  // The CUDA provider's convolutions note a shape before they check it. After a refusal they take that shape for
  // prepared, and then crash or give another shape's answer. So such a session must not run again.
  bool isSpoiled = false;
  // The session's own, and null where nothing is captured. It is no Stream, since a query would break a capture.
  StreamHandle stream() const { return stream_.get(); }

 private:
  void open(const Source&, const Traits&);
  Owned makeOptions(const Source&);
  void appendCuda(Handle options, Settings);
  void readLog(std::string_view line);
  void describe(const Api::Side&, std::vector<Port>& into);
  Owned sharePinnedArena() const;
  void call(const std::function<void()>&, bool stalls);
  Owned makeRunOptions() const;
  Tensors execute(const Tensors& inputs, const Wanted&, Handle runOptions);

  const Api& api_;
  std::shared_ptr<OpaqueStream> stream_;
  // ONNX Runtime keeps cuDNN's attention plans for each thread, and a graph needs the plans that it was made with.
  std::unique_ptr<OwnThread> thread_;
  bool isLoading_ = true, isListingCpuNodes_ = false, sawPlacement_ = false, sawHostValue_ = false;
  std::unique_ptr<Linear> linear_;
  Owned session_{nullptr, nullptr}, memory_{nullptr, nullptr};
  std::vector<Owned> results_;
};

}  // namespace pinring::onnx
