// ONNX models in a stream's order, through ONNX Runtime, which is opened at run time.
#pragma once

#include "core/device.h"
#include "models/capture.h"
#include "models/session.h"

namespace pinring::onnx {

struct Run {
  std::vector<Tensor> inputs;
  std::vector<std::size_t> outputs;
  // If these differ, the first dimension of every input grows from one to the other, and the outputs' shrinks back.
  std::int64_t rows = 0, paddedRows = 0;
  // Gives the address for an output, once its shape is known. It may throw.
  std::function<Address(std::size_t index, const Tensor&)> place;
  // If there is one, a failure goes here and not to the stream. It is called once the run is with the driver.
  std::function<void(const Error*)> done;
};

// A model's runs take turns, whichever streams they are on: they share ONNX Runtime's working memory.
//
// A run copies its inputs into buffers of the model's, and its outputs out of ONNX Runtime's, on the device. So one
// graph serves all arrays of a shape, however many slots there are and however they are aligned.
class Model : public std::enable_shared_from_this<Model> {
 public:
  struct Stats {
    std::uint64_t runs = 0, replayed = 0, graphs = 0;
    std::string whyNoGraphs;
  };

  // Stalls. The last reference may go on any thread, and never blocks.
  static std::shared_ptr<Model> load(Device&, const Source&, bool useGraphs);

  // These two are for any thread, and never block.
  void enqueue(Stream&, Run, Uses);
  Stats stats();

  Device& device;
  const Session& session() const { return *session_; }

 private:
  // How many outputs are wanted and which, then each input's rank and dimensions.
  using Key = std::vector<std::int64_t>;
  struct Shape {
    std::vector<Tensor> inputs;
    std::unique_ptr<CapturedRun> graph;
    std::vector<Tensor> outputs;  // the graph's
  };
  struct Buffer {
    Address address = 0;
    std::size_t bytes = 0;
  };
  enum class Step { kFirst, kCapture, kPlain, kReplay };

  explicit Model(Device& on) : device(on) {}
  void open(const Source&, bool useGraphs);
  void close() noexcept;
  Step stepFor(const Key&);

  // These need `turn_`.
  bool execute(const Run&, const Key&, StreamHandle, bool mayBlock, bool mayStall);
  void prepare(const std::vector<Tensor>& inputs, StreamHandle);
  void copyIn(const Run&, std::vector<Tensor>& inputs, StreamHandle);
  std::vector<Tensor> runPlainly(const Run&, const std::vector<Tensor>& inputs, StreamHandle);
  void copyOut(const Run&, std::vector<Tensor> outputs, StreamHandle);
  void capture(Shape&, const Run&, const std::vector<Tensor>& inputs);
  void awaitLastRun();

  std::mutex turn_;
  std::unique_ptr<Session> session_;
  StreamHandle own_ = nullptr;  // the session's, on a GPU. It is no Stream, since a query would break a capture.
  EventHandle last_ = nullptr;  // after all the work so far
  std::vector<Buffer> buffers_;
  unsigned failedCaptures_ = 0;

  // Changing these needs both mutexes, and reading them either. This one is never held for long.
  std::mutex mutex_;
  std::map<Key, Shape> shapes_;
  Stats stats_;
};

}  // namespace pinring::onnx
