#include "models/model.h"

#include <algorithm>
#include <cstring>
#include <future>

#include "core/exit.h"

namespace pinring::onnx {
namespace {

// Shapes past the first limit run without a graph. At the second, the model forgets them all and starts again.
constexpr std::size_t kMaxGraphs = 128, kMaxShapes = 1024;
// Another library's device-wide wait can break a capture, so one failure proves nothing.
constexpr unsigned kMaxFailedCaptures = 3;

// Streams are never destroyed, so those of disposed models serve the next.
struct SpareStreams {
  std::mutex mutex;
  std::multimap<Device*, StreamHandle> byDevice;
}& spare = *new SpareStreams;

StreamHandle takeStream(Device& device) {
  std::lock_guard lock(spare.mutex);
  auto node = spare.byDevice.extract(&device);
  return node ? node.mapped() : device.driver().createStream(Priority::kNormal, false);
}

// Held while ONNX Runtime loads kernels, waits for the whole device or is captured, which must not overlap.
struct Exclusive {
  explicit Exclusive(Device& device) : loading(device.loading), shut(device.gate) {}
  std::lock_guard<std::mutex> loading;
  DriverLockGate::Shut shut;
};

std::vector<Tensor> paddedInputs(const Run& run) {
  std::vector<Tensor> inputs = run.inputs;
  if (run.rows == run.paddedRows) return inputs;
  for (Tensor& input : inputs) {
    input.shape.at(0) = run.paddedRows;
    input.bytes = input.bytes / run.rows * run.paddedRows;
  }
  return inputs;
}

bool fitsIn(const Tensor& tensor, const Tensor& other) {
  return std::equal(tensor.shape.begin(), tensor.shape.end(), other.shape.begin(), other.shape.end(),
                    std::less_equal());
}

}  // namespace

std::shared_ptr<Model> Model::load(Device& device, const Source& source, bool useGraphs) {
  auto reservation = device.parking.reserve("Loading a model");
  std::shared_ptr<Model> model(new Model(device), [](Model* it) {
    whenUnparked({&it->device}, [it] {
      it->close();
      delete it;
    });
  });
  std::optional<Exclusive> exclusive;
  if (device.family == Family::kCuda) exclusive.emplace(device);
  device.driver().callLibrary([&] { model->open(source, useGraphs); }, true);
  hookExit();
  return model;
}

void Model::open(const Source& source, bool useGraphs) {
  last_ = device.takeEvent(false);
  if (device.family == Family::kCuda) own_ = takeStream(device);
  session_ = std::make_unique<Session>(source, device.ordinal, own_);
  buffers_.resize(session_->inputs.size());
  const std::string& varying = session_->varyingOperator;
  stats_.whyNoGraphs = !useGraphs           ? "graphs is false"
                       : !own_              ? "it runs on the CPU device"
                       : !varying.empty()   ? "it has the operator " + varying
                       : session_->usesHost ? "its nodes pass values between the host and the GPU"
                                            : "";
}

void Model::close() noexcept {
  std::lock_guard one(device.loading);
  try {
    auto release = [this] {
      if (last_) awaitLastRun();
      shapes_.clear();
      session_.reset();
      for (const Buffer& buffer : buffers_) {
        if (buffer.address) device.driver().free(buffer.address, device.service());
      }
    };
    device.driver().callLibrary(release, true);
    if (last_) device.returnEvent(last_, false);
    std::lock_guard lock(spare.mutex);
    if (own_) spare.byDevice.emplace(&device, own_);
  } catch (const Error&) {
    // After a fault, or at exit, ONNX Runtime's destructors could throw. So what is left is leaked.
    new auto(std::move(shapes_));
    session_.release();
  }
}

Model::Stats Model::stats() {
  std::lock_guard lock(mutex_);
  return stats_;
}

// A shape is captured when it comes for the second time.
Model::Step Model::stepFor(const Key& key) {
  std::lock_guard lock(mutex_);
  auto found = shapes_.find(key);
  if (found == shapes_.end()) return Step::kFirst;
  if (found->second.graph) return Step::kReplay;
  return stats_.whyNoGraphs.empty() && stats_.graphs < kMaxGraphs ? Step::kCapture : Step::kPlain;
}

void Model::enqueue(Stream& stream, Run run, Uses uses) {
  Key key{static_cast<std::int64_t>(run.outputs.size())};
  key.insert(key.end(), run.outputs.begin(), run.outputs.end());
  for (const Tensor& input : paddedInputs(run)) {
    key.push_back(input.shape.size());
    key.insert(key.end(), input.shape.begin(), input.shape.end());
  }
  Step step = stepFor(key);
  bool stalls = step == Step::kFirst || step == Step::kCapture;
  auto reservation = stalls ? device.parking.reserve("A model's first or second run of a shape") : nullptr;
  auto entries = static_cast<unsigned>(std::min<std::size_t>(8 + 2 * run.inputs.size() + run.outputs.size(), 256));
  auto when = step == Step::kReplay && !run.done ? Command::When::kAnyTime : Command::When::kOnHelper;

  auto work = [self = shared_from_this(), run = std::move(run), key, reservation](StreamHandle on, bool mayBlock) {
    std::unique_lock turn(self->turn_, std::defer_lock);
    if (mayBlock) turn.lock();
    if (!turn && !turn.try_lock()) return false;
    if (!run.done) return self->execute(run, key, on, mayBlock, reservation != nullptr);
    try {
      self->execute(run, key, on, mayBlock, reservation != nullptr);
      run.done(nullptr);
    } catch (...) {
      Error error = currentError();
      run.done(&error);
    }
    return true;
  };
  stream.enqueue({External{entries, std::move(work)}, uses, when});
}

bool Model::execute(const Run& run, const Key& key, StreamHandle stream, bool mayBlock, bool mayStall) {
  Step step = stepFor(key);
  if (step != Step::kReplay && !mayBlock) return false;
  if (step == Step::kCapture && !mayStall) step = Step::kPlain;
  bool stalls = own_ && (step == Step::kFirst || step == Step::kCapture);
  std::optional<Exclusive> exclusive;
  if (stalls) exclusive.emplace(device);

  Driver& driver = device.driver();
  auto queue = [&] {
    std::vector<Tensor> inputs = paddedInputs(run);
    driver.wait(last_, stream);
    if (step == Step::kFirst) prepare(inputs, stream);
    copyIn(run, inputs, stream);
    if (step == Step::kReplay) shapes_.at(key).graph->launch(stream);
    auto outputs = step == Step::kReplay ? shapes_.at(key).outputs : runPlainly(run, inputs, stream);
    {
      std::lock_guard lock(mutex_);
      stats_.runs++;
      stats_.replayed += step == Step::kReplay;
      if (step == Step::kFirst) shapes_[key].inputs = inputs;
    }
    copyOut(run, std::move(outputs), stream);
    if (step == Step::kCapture) capture(shapes_.at(key), run, inputs);
  };
  try {
    driver.callLibrary(queue, stalls && mayStall);
  } catch (...) {
    driver.record(last_, stream);
    throw;
  }
  driver.record(last_, stream);
  // Libraries that load late add exit handlers, which must run after ours.
  if (step == Step::kFirst && shapes_.size() == 1) hookExit();
  return true;
}

void Model::awaitLastRun() {
  for (Backoff backoff; !device.driver().isDone(last_);) backoff.pause();
}

// For a shape larger than all before it, our buffers move, and so may some that ONNX Runtime keeps between runs, such
// as Gemm's row of ones. Earlier graphs would go on using the old ones.
void Model::prepare(const std::vector<Tensor>& inputs, StreamHandle stream) {
  bool isFull = shapes_.size() >= kMaxShapes;
  auto covers = [&](const auto& entry) {
    return std::equal(inputs.begin(), inputs.end(), entry.second.inputs.begin(), fitsIn);
  };
  if (!isFull && std::any_of(shapes_.begin(), shapes_.end(), covers)) return;

  if (stats_.graphs > 0) awaitLastRun();
  std::vector<std::unique_ptr<CapturedRun>> stale;
  {
    std::lock_guard lock(mutex_);
    for (auto& [key, shape] : shapes_) stale.push_back(std::move(shape.graph));
    stats_.graphs = 0;
    if (isFull) shapes_.clear();
  }
  for (const Tensor& input : inputs) {
    Buffer& buffer = buffers_[input.port];
    if (buffer.address && buffer.bytes >= input.bytes) continue;
    // The heap keeps freed blocks by size, so growing in small steps would leave many behind.
    std::size_t bytes = std::max({input.bytes, buffer.bytes * 2, std::size_t{256}});
    Buffer old = std::exchange(buffer, {device.driver().allocate(bytes, stream), bytes});
    if (old.address) device.driver().free(old.address, stream);
  }
}

void Model::copyIn(const Run& run, std::vector<Tensor>& inputs, StreamHandle stream) {
  for (std::size_t i = 0; i < inputs.size(); i++) {
    const Tensor& given = run.inputs[i];
    Address to = inputs[i].address = buffers_[given.port].address;
    if (given.bytes > 0) device.driver().copy({to, given.address, given.bytes}, stream);
    if (std::size_t rest = inputs[i].bytes - given.bytes) device.driver().fill({to + given.bytes, 0, 1, rest}, stream);
  }
}

// On the CPU device the run happens here, on the stream's helper, so that a model's error is not a device fault.
std::vector<Tensor> Model::runPlainly(const Run& run, const std::vector<Tensor>& inputs, StreamHandle stream) {
  Driver& driver = device.driver();
  driver.record(last_, stream);
  // The host reads inputs, and reuses its buffers, with no regard for any stream.
  if (!own_ || session_->usesHost) awaitLastRun();
  if (!own_) return session_->run(inputs, run.outputs);

  auto rejoin = [&] {
    driver.record(last_, own_);
    driver.wait(last_, stream);
  };
  driver.wait(last_, own_);
  try {
    auto outputs = session_->run(inputs, run.outputs);
    rejoin();
    return outputs;
  } catch (...) {
    rejoin();
    throw;
  }
}

void Model::copyOut(const Run& run, std::vector<Tensor> outputs, StreamHandle stream) {
  for (std::size_t i = 0; i < outputs.size(); i++) {
    Tensor& output = outputs[i];
    if (run.rows != run.paddedRows) {
      if (output.shape.empty() || output.shape[0] != run.paddedRows) {
        throw Error(code::kRange, "The output '" + session_->outputs[output.port].name +
                                      "' does not have a row for each row of the inputs. Leave out batchSizes.");
      }
      output.shape[0] = run.rows;
      output.bytes = output.bytes / run.paddedRows * run.rows;
    }
    Address to = run.place(i, output);
    if (output.bytes == 0) continue;
    if (own_) {
      device.driver().copy({to, output.address, output.bytes}, stream);
    } else {
      std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(output.address), output.bytes);
    }
  }
}

// It comes right after a plain run of the same shape, so ONNX Runtime has its plans and its memory already.
void Model::capture(Shape& shape, const Run& run, const std::vector<Tensor>& inputs) {
  std::unique_ptr<CapturedRun> graph;
  auto record = [&] {
    graph = std::make_unique<CapturedRun>(own_, [&] { shape.outputs = session_->run(inputs, run.outputs); });
  };
  std::string refusal;
  try {
    // A failed capture can leave an error with CUDA's runtime, which the thread's next run would take for its own.
    std::async(std::launch::async, [&] { device.driver().callLibrary(record, true); }).get();
    failedCaptures_ = 0;
  } catch (const std::exception& error) {
    if (++failedCaptures_ >= kMaxFailedCaptures) refusal = std::string("its capture failed: ") + error.what();
  }
  std::lock_guard lock(mutex_);
  stats_.graphs += graph != nullptr;
  stats_.whyNoGraphs = refusal;
  shape.graph = std::move(graph);
}

}  // namespace pinring::onnx
