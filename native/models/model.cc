#include "models/model.h"

#include <algorithm>
#include <fstream>

#include "core/exit.h"
#include "core/transfer.h"

namespace pinring::onnx {
namespace {

// Shapes past the first limit run without a graph. At the second, the model forgets those that have none.
constexpr std::size_t kMaxGraphs = 512, kMaxShapes = 4096;
// Another library's device-wide wait can break a capture, so one failure proves nothing.
constexpr unsigned kMaxFailedCaptures = 3;
// A model's sessions may take a quarter of the device, if each needs this much beside its weights.
constexpr std::size_t kMaxSessions = 16, kSessionBytes = 256 << 20;
// Compiling convolutions takes seconds, so by default only a shape that keeps coming is worth it.
constexpr std::uint64_t kRunsToFuse = 16;

// Empty if it cannot be read, or is past protobuf's limit. ONNX Runtime then says why.
std::string contentsOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::streamoff size = file.tellg();
  std::string bytes(size > 0 && size < INT32_MAX ? size : 0, '\0');
  file.seekg(0).read(bytes.data(), bytes.size());
  return bytes;
}

std::string whyNotReplayed(const Traits& traits, const Description& description) {
  if (!traits.isOnnx) return "pinring cannot read its format";
  if (!traits.varyingOperator.empty()) return "it has the operator " + traits.varyingOperator;
  if (traits.hasSubgraphs) return "it has branches or loops";
  return description.staysOnDevice ? "" : "its nodes pass values between the host and the GPU";
}

// A run that is dropped before it happens, as when its stream cannot be created, still gets its verdict.
struct QueuedRun : Run {
  explicit QueuedRun(Run run) : Run(std::move(run)) {}
  QueuedRun(const QueuedRun&) = delete;
  ~QueuedRun() {
    if (verdict->isPending()) verdict->fail({code::kClosed, "The model's stream failed before the run began."});
    if (done) done();
  }
};

}  // namespace

std::shared_ptr<Model> Model::load(Device& device, Source source, bool useGraphs) {
  auto reservation = device.parking.reserve("Loading a model");
  std::shared_ptr<Model> model(new Model(device), [](Model* it) {
    it->device.pendingFrees++;
    whenUnparked({&it->device}, [it, &on = it->device] {
      if (it->last_) on.returnEvent(it->last_, false);
      delete it;
      on.pendingFrees--;
    });
  });
  std::optional<DriverLockGate::Shut> shut;
  if (device.family == Family::kCuda) shut.emplace(device.gate);
  model->open(std::move(source), useGraphs);
  return model;
}

void Model::open(Source source, bool useGraphs) {
  if (!source.path.empty()) source.bytes = contentsOf(source.path);
  traits_ = scan(source.bytes);
  fileBytes_ = source.bytes.size();
  last_ = device.takeEvent(false);
  session_ = std::make_shared<Session>(device, source, traits_);
  description_ = session_->description;
  buffers_.resize(description_.inputs.size());
  stats_.whyNoGraphs = !useGraphs                         ? "graphs is false"
                       : !device.driver().wantsCaptures() ? "it runs on the CPU device"
                                                          : whyNotReplayed(traits_, description_);
  if (!device.driver().wantsCaptures() || (traits_.isOnnx && !traits_.keepsPlans)) return;

  // Further sessions come from the bytes, since the file may have been replaced by then. Weights in other files are
  // found only from its path.
  if (traits_.hasExternalWeights && !source.path.empty()) source.bytes = std::string();
  if (!source.bytes.empty()) source.path.clear();
  source_ = std::make_shared<Source>(std::move(source));
  if (!stats_.whyNoGraphs.empty() || traits_.hasExternalWeights) return;

  maxSessions_ = std::clamp<std::size_t>(device.info.memoryBytes / 4 / (fileBytes_ + kSessionBytes), 1, kMaxSessions);
  auto asked = source_->cuda.find("fuse_conv_bias");
  if (traits_.hasConvolutions && asked == source_->cuda.end() && traits_.hasHalfWeights) fuseAt_ = kRunsToFuse;
  if (traits_.hasConvolutions && asked != source_->cuda.end() && asked->second != "0") fuseAt_ = 0;
}

Model::Stats Model::stats() {
  std::lock_guard lock(mutex_);
  return stats_;
}

Model::Step Model::stepFor(const Key& key) {
  std::lock_guard lock(mutex_);
  auto found = shapes_.find(key);
  if (found == shapes_.end()) return Step::kFirst;
  const Shape& shape = found->second;
  if (shape.replay) return shape.runs >= fuseAt_ && !shape.wasFusionTried && !isFusing_ ? Step::kFuse : Step::kReplay;
  // One session stays for plain runs, unless there can be only one.
  bool hasRoom = stats_.graphs < kMaxGraphs && (maxSessions_ == 1 || lentSessions_ + 1 < maxSessions_);
  return hasRoom && stats_.whyNoGraphs.empty() && shape.runs + 1 >= shape.captureAt ? Step::kCapture : Step::kPlain;
}

void Model::enqueue(Stream& stream, Run given, Uses uses) {
  Key key{static_cast<std::int64_t>(given.outputs.size())};
  key.insert(key.end(), given.outputs.begin(), given.outputs.end());
  for (const Tensor& input : given.inputs) {
    key.insert(key.end(), {static_cast<std::int64_t>(input.port), static_cast<std::int64_t>(input.shape.size())});
    key.insert(key.end(), input.shape.begin(), input.shape.end());
  }
  Step step = stepFor(key);
  auto reservation = step == Step::kFirst     ? device.parking.reserve("A model's first run of a shape")
                     : step == Step::kCapture ? device.parking.tryReserve()
                                              : nullptr;
  auto entries = static_cast<unsigned>(std::min<std::size_t>(8 + 4 * given.inputs.size() + given.outputs.size(), 256));
  auto when = step == Step::kReplay && !given.done ? Command::When::kAnyTime : Command::When::kOnHelper;

  auto run = std::make_shared<QueuedRun>(std::move(given));
  auto work = [self = shared_from_this(), run, key = std::move(key), reservation](StreamHandle on, bool mayBlock) {
    std::unique_lock turn(self->turn_, std::defer_lock);
    if (mayBlock) turn.lock();
    if (!turn && !turn.try_lock()) return false;
    if (!self->execute(*run, key, on, mayBlock)) return false;
    if (auto done = std::exchange(run->done, nullptr)) done();
    return true;
  };
  VerdictPtr verdict = run->verdict;
  stream.enqueue({External{entries, std::move(work)}, uses, when, verdict});
}

// Only a failure of the stream itself is thrown. Any other is the run's verdict.
bool Model::execute(const Run& run, const Key& key, StreamHandle stream, bool mayBlock) {
  Step step = stepFor(key);
  if (step != Step::kReplay && !mayBlock) return false;
  Driver& driver = device.driver();
  try {
    driver.wait(last_, stream);
    run.verdict->unlessCancelled([] {});
    if (step == Step::kReplay || step == Step::kFuse) {
      replay(run, key, stream);
    } else {
      runPlainly(run, key, stream, step);
    }
    if (step == Step::kFuse) beginFusion(run, key, stream);
  } catch (...) {
    run.verdict->fail(currentError());
    for (const Tensor& target : run.verdict->failure() ? run.targets : Tensors()) {
      if (target.bytes > 0) driver.fill({target.address, 0, 1, target.bytes}, stream);
    }
  }
  try {
    driver.record(last_, stream);
  } catch (const Error&) {
    // The next run could not wait for this one.
    awaitIdle(device, stream);
    throw;
  }
  return true;
}

void Model::awaitLastRun() {
  for (Backoff backoff; !device.driver().isDone(last_);) backoff.pause();
}

void Model::replay(const Run& run, const Key& key, StreamHandle stream) {
  Shape& shape = shapes_.at(key);
  copyIn(run, shape.replay->inputs, stream);
  shape.replay->launch(stream);
  {
    std::lock_guard lock(mutex_);
    shape.runs++;
    shape.usedAt = ++stats_.runs;
    stats_.replayed++;
  }
  copyOut(run, shape.replay->outputs(), stream, false);
}

// The run happens while the stream's helper waits, on both devices. So the model's error is never a device fault, and
// ONNX Runtime may read inputs and reuse memory with no regard for any stream.
void Model::runPlainly(const Run& run, const Key& key, StreamHandle stream, Step step) {
  bool stalls = step == Step::kFirst || !session_ || session_->isSpoiled;
  auto reservation = stalls                   ? device.parking.reserve("A model's first run of a shape")
                     : step == Step::kCapture ? device.parking.tryReserve()
                                              : nullptr;
  awaitLastRun();
  Tensors inputs = placeInputs(run, buffers_, stream);
  copyIn(run, inputs, stream);
  if (!awaitIdle(device, stream)) throw Error(code::kClosed, "The device has stopped.");
  std::optional<DriverLockGate::Shut> shut;
  if (reservation && device.family == Family::kCuda) shut.emplace(device.gate);
  Tensors outputs = runOnSession(run, inputs);
  // Libraries that load late add exit handlers, which must run after ours.
  if (stats_.runs == 0) hookExit();

  std::unique_lock lock(mutex_);
  if (step == Step::kFirst && shapes_.size() >= kMaxShapes) {
    for (auto it = shapes_.begin(); it != shapes_.end();) it = it->second.replay ? std::next(it) : shapes_.erase(it);
  }
  Shape& shape = shapes_[key];
  shape.runs++;
  shape.usedAt = ++stats_.runs;
  lock.unlock();
  copyOut(run, outputs, stream, device.family == Family::kCpu);
  if (step != Step::kCapture || !reservation) return;
  awaitIdle(device, stream);
  capture(shape, run, std::move(inputs), std::move(outputs));
}

Tensors Model::runOnSession(const Run& run, const Tensors& inputs) {
  auto check = [](Model* self) { self->dropBrokenGraphs(); };
  std::unique_ptr<Model, decltype(check)> evenIfItFails(this, check);
  auto attempt = [&] {
    if (source_ && session_ && session_->isSpoiled) discard(std::exchange(session_, nullptr));
    if (!session_) takeSession();
    return session_->run(inputs, run.outputs, *run.verdict);
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (!error.is(code::kOutOfMemory) || lentSessions_ == 0) throw;
  }
  // Several sessions were only for speed, and there is no room for them.
  std::unique_lock lock(mutex_);
  maxSessions_ = 1;
  lock.unlock();
  if (!session_) takeSession();
  for (auto& [key, shape] : shapes_) dropGraph(shape);
  return attempt();
}

// Opens another session, or else takes back that of the graph that has been idle for longest.
void Model::takeSession() {
  if (lentSessions_ < maxSessions_) return openSession();
  Shape* oldest = nullptr;
  for (auto& [key, shape] : shapes_) {
    bool isUsable = shape.hasOwnSession && !shape.replay->session->isFused;
    if (isUsable && (!oldest || shape.usedAt < oldest->usedAt)) oldest = &shape;
  }
  if (oldest) {
    session_ = oldest->replay->session;
    dropGraph(*oldest);
  } else {
    for (auto& [key, shape] : shapes_) dropGraph(shape);
    openSession();
  }
}

void Model::openSession() {
  auto opened = std::make_shared<Session>(device, *source_, traits_);
  auto areSame = [](const std::vector<Port>& a, const std::vector<Port>& b) {
    auto isSame = [](const Port& one, const Port& other) { return one.name == other.name && one.type == other.type; };
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), isSame);
  };
  const Description& found = opened->description;
  if (!areSame(found.inputs, description_.inputs) || !areSame(found.outputs, description_.outputs))
    throw Error(kModelFailed, source_->path + " has been replaced by another model. Load it again.");
  session_ = std::move(opened);
}

// A buffer that is outgrown stays with the graphs that use it.
Tensors Model::placeInputs(const Run& run, Buffers& buffers, StreamHandle stream) {
  Tensors inputs = run.inputs;
  for (Tensor& input : inputs) {
    input.bytes = bytesOf(description_.inputs[input.port].type, input.shape);
    auto& buffer = buffers[input.port];
    if (!buffer || buffer->bytes < input.bytes) {
      buffer = std::make_shared<Buffer>(device, std::max(input.bytes, buffer ? 2 * buffer->bytes : 0), stream);
    }
    input.address = buffer->address;
  }
  return inputs;
}

// Rows of zeros could fail a valid run, as divisors do. The run's own rows cannot.
void Model::copyIn(const Run& run, const Tensors& inputs, StreamHandle stream) {
  for (std::size_t i = 0; i < inputs.size(); i++) {
    const Tensor &from = run.inputs[i], &to = inputs[i];
    if (from.bytes == 0) continue;
    device.driver().copy({to.address, from.address, from.bytes}, stream);
    for (std::size_t done = from.bytes; done < to.bytes; done *= 2) {
      device.driver().copy({to.address + done, to.address, std::min(done, to.bytes - done)}, stream);
    }
  }
}

void Model::copyOut(const Run& run, Tensors outputs, StreamHandle stream, bool isOnHost) {
  std::vector<Verdict::Written> written;
  for (std::size_t i = 0; i < outputs.size(); i++) {
    Tensor& output = outputs[i];
    if (run.rows != run.paddedRows) {
      if (output.shape.empty() || output.shape[0] != run.paddedRows) {
        throw Error(code::kRange, "The output '" + description_.outputs[output.port].name +
                                      "' does not have a row for each row of the inputs. Leave out batchSizes.");
      }
      output.shape[0] = run.rows;
      output.bytes = output.bytes / run.paddedRows * run.rows;
    }
    Address to = run.place(i, output);
    written.push_back({to, output.bytes, output.shape.empty() ? 1 : static_cast<std::size_t>(output.shape[0])});
    if (isOnHost) {
      copyOnHost(to, output);
    } else if (output.bytes > 0) {
      device.driver().copy({to, output.address, output.bytes}, stream);
    }
  }
  run.verdict->pass(std::move(written));
}

// It comes right after a plain run of the same shape, so ONNX Runtime has its plans and its memory already.
void Model::capture(Shape& shape, const Run& run, Tensors inputs, Tensors outputs) {
  try {
    auto made = std::make_shared<Replay>(session_, std::move(inputs), buffers_, run.outputs, std::move(outputs));
    bool needsOwnSession = traits_.keepsPlans || !made->knowsItsAllocations();
    if (needsOwnSession && session_.use_count() > 2) throw Error(code::kUnsupported, "the driver hides its arguments");
    failedCaptures_ = 0;
    if (needsOwnSession) session_.reset();
    std::lock_guard lock(mutex_);
    shape.replay = std::move(made);
    shape.hasOwnSession = needsOwnSession;
    lentSessions_ += needsOwnSession;
    stats_.graphs++;
  } catch (const Error& error) {
    if (error.is(kCaptureLater)) return;
    std::lock_guard lock(mutex_);
    shape.captureAt = shape.runs + (std::uint64_t{1} << std::min<std::uint64_t>(shape.setbacks++, 20));
    if (++failedCaptures_ >= kMaxFailedCaptures)
      stats_.whyNoGraphs = std::string("its capture failed: ") + error.what();
  }
}

// No work of the model's may be under way.
void Model::dropGraph(Shape& shape) {
  if (!shape.replay) return;
  std::unique_lock lock(mutex_);
  std::shared_ptr<Replay> dropped = std::move(shape.replay);
  stats_.graphs--;
  stats_.fused -= dropped->session->isFused;
  lentSessions_ -= std::exchange(shape.hasOwnSession, false);
  shape.captureAt = shape.runs + (std::uint64_t{1} << std::min<std::uint64_t>(shape.setbacks++, 20));
  lock.unlock();
  discard(std::move(dropped));
}

void Model::dropBrokenGraphs() {
  std::map<std::uint64_t, bool> known;
  for (auto it = shapes_.begin(); it != shapes_.end() && stats_.graphs > lentSessions_; ++it) {
    Shape& shape = it->second;
    if (shape.replay && !shape.hasOwnSession && !shape.replay->isIntact(known)) dropGraph(shape);
  }
}

// For what stalls as it is freed.
void Model::discard(std::shared_ptr<void> stalling) {
  if (auto reservation = device.parking.tryReserve()) return stalling.reset();
  whenUnparked({&device}, [kept = std::make_shared<std::shared_ptr<void>>(std::move(stalling))] { kept->reset(); });
}

}  // namespace pinring::onnx
