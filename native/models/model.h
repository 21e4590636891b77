// ONNX models in a stream's order, through ONNX Runtime, which is opened at run time.
#pragma once

#include "models/replay.h"

namespace pinring::onnx {

struct Run {
  // An input whose shape needs more than its bytes is padded, with copies of its own rows.
  Tensors inputs;
  Wanted outputs;
  // If these differ, the first dimension of every output shrinks from the second to the first.
  std::int64_t rows = 0, paddedRows = 0;
  // Gives the address for an output, once its shape is known. It may throw.
  std::function<Address(std::size_t index, const Tensor&)> place;
  // These are zeroed if the run fails, so that nothing can take their old contents for its answer.
  Tensors targets;
  // If there is one, it is called on the stream's helper thread, once the verdict is in.
  std::function<void()> done;
  VerdictPtr verdict = std::make_shared<Verdict>();
};

// A model's runs take turns, whichever streams they are on: they share ONNX Runtime's working memory.
//
// A run copies its inputs into buffers of the model's, and its outputs out of ONNX Runtime's, on the device. So one
// graph serves all arrays of a shape, however many slots there are and however they are aligned. replay.h tells what
// keeps a graph right.
class Model : public std::enable_shared_from_this<Model> {
 public:
  struct Stats {
    std::uint64_t runs = 0, replayed = 0, graphs = 0, fused = 0;
    std::string whyNoGraphs;
  };

  // Stalls. The last reference may go on any thread, and never blocks.
  static std::shared_ptr<Model> load(Device&, Source, bool useGraphs);

  // These two are for any thread, and never block.
  void enqueue(Stream&, Run, Uses);
  Stats stats();

  Device& device;
  const Description& description() const { return description_; }
  std::size_t fileBytes() const { return fileBytes_; }

 private:
  // How many outputs are wanted and which, then each input's port, rank and dimensions.
  using Key = std::vector<std::int64_t>;
  struct Shape {
    std::uint64_t runs = 0, usedAt = 0;
    // It is captured at this run. Each failure or loss of its graph puts the next try further off.
    std::uint64_t captureAt = 2, setbacks = 0;
    std::shared_ptr<Replay> replay;
    bool hasOwnSession = false, wasFusionTried = false;
  };
  enum class Step { kFirst, kPlain, kCapture, kReplay, kFuse };

  explicit Model(Device& on) : device(on) {}
  void open(Source, bool useGraphs);
  Step stepFor(const Key&);

  // These need `turn_`.
  bool execute(const Run&, const Key&, StreamHandle, bool mayBlock);
  void replay(const Run&, const Key&, StreamHandle);
  void runPlainly(const Run&, const Key&, StreamHandle, Step);
  Tensors runOnSession(const Run&, const Tensors& inputs);
  Tensors placeInputs(const Run&, Buffers&, StreamHandle);
  void copyIn(const Run&, const Tensors& to, StreamHandle);
  void copyOut(const Run&, Tensors outputs, StreamHandle, bool isOnHost);
  void capture(Shape&, const Run&, Tensors inputs, Tensors outputs);
  void takeSession();
  void openSession();
  void dropGraph(Shape&);
  void dropBrokenGraphs();
  void beginFusion(const Run&, const Key&, StreamHandle);
  void finishFusion(const Key&, std::shared_ptr<Replay>);
  void discard(std::shared_ptr<void>);
  void awaitLastRun();

  // These do not change after open().
  std::shared_ptr<const Source> source_;
  Traits traits_;
  Description description_;
  std::size_t fileBytes_ = 0;
  std::uint64_t fuseAt_ = UINT64_MAX;  // the run of a shape at which its convolutions begin to be compiled

  std::mutex turn_;
  std::shared_ptr<Session> session_;  // for plain runs; null if the last one went to a replay, or was spoiled
  EventHandle last_ = nullptr;        // after all the work so far
  Buffers buffers_;                   // by port
  unsigned failedCaptures_ = 0;

  // Changing these needs both mutexes, and reading them either. This one is never held for long.
  std::mutex mutex_;
  std::map<Key, Shape> shapes_;
  std::size_t lentSessions_ = 0, maxSessions_ = 1;
  Stats stats_;
  std::atomic<bool> isFusing_{false};
};

}  // namespace pinring::onnx
