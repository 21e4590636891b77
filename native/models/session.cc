#include "models/session.h"

#include <cstring>
#include <shared_mutex>

#include "core/exit.h"
#include "core/transfer.h"

namespace pinring::onnx {
namespace {

using namespace std::chrono_literals;

// Opening and closing a session wait for the whole device, which would break a capture. They share this lock, and a
// capture takes it alone.
std::shared_mutex& deviceWaits = *new std::shared_mutex;

// Streams are never destroyed, so those of closed sessions serve the next.
struct SpareStreams {
  std::mutex mutex;
  std::multimap<std::pair<Device*, bool>, StreamHandle> byKind;
}& spare = *new SpareStreams;

std::shared_ptr<OpaqueStream> takeStream(Device& device, bool blocking) {
  std::lock_guard lock(spare.mutex);
  const std::pair kind(&device, blocking);
  auto node = spare.byKind.extract(kind);
  return {node ? node.mapped() : device.driver().createStream(Priority::kNormal, blocking), [kind](StreamHandle it) {
            std::lock_guard returning(spare.mutex);
            spare.byKind.emplace(kind, it);
          }};
}

// ONNX Runtime ignores a name that the model does not have.
void checkDimensions(const Source& source, const std::set<std::string>& known) {
  for (auto& [name, size] : source.dimensions) {
    if (known.count(name)) continue;
    std::string list;
    for (const std::string& each : known) list += (list.empty() ? "'" : ", '") + each + "'";
    throw Error(code::kRange, "The model's inputs have no open dimension '" + name +
                                  "' to fix. They have: " + (list.empty() ? "none with a name" : list) + ".");
  }
}

Owned makeCudaOptions(const Api& api, const Settings& settings, const char* codeOfFailure) {
  std::vector<Text> keys, values;
  for (auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  Handle made = nullptr;
  api.check(api.createCudaOptions(&made), code::kUnavailable);
  Owned options(made, api.releaseCudaOptions);
  api.check(api.setCudaOptions(made, keys.data(), values.data(), keys.size()), codeOfFailure);
  return options;
}

}  // namespace

// The provider is what parses its options, and for this one it asks CUDA how many GPUs there are.
void openCudaProvider(const Api& api) { makeCudaOptions(api, {{"device_id", "0"}}, code::kUnavailable); }

Session::Session(Device& on, const Source& source, const Traits& traits, bool fuses)
    : device(on), isOnGpu(on.family == Family::kCuda), isFused(fuses), api_(Api::open(source.library)) {
  // A node on the CPU inside a branch fetches its inputs on the legacy stream, which only a blocking stream holds back.
  if (device.driver().wantsCaptures()) stream_ = takeStream(device, isOnGpu && (traits.hasSubgraphs || !traits.isOnnx));
  if (isOnGpu) thread_ = std::make_unique<OwnThread>("pinring model");
  std::shared_lock waiting(deviceWaits);
  call([&] { open(source, traits); }, true);
  hookExit();
}

Session::~Session() {
  try {
    std::shared_lock waiting(deviceWaits);
    auto settles = [this] { return !isOnGpu || awaitIdle(device, stream()); };
    // ONNX Runtime frees a run's page-locked tables in a host function on the stream, even as it closes. If that held
    // the last reference to their arena, it would call CUDA where that is forbidden, and abort the process.
    auto close = [&] {
      if (!settles()) throw Error(code::kClosed, "The device has stopped.");
      Owned arena = sharePinnedArena();
      results_.clear();
      session_.reset();
      linear_.reset();
      if (!settles()) arena.release();
    };
    call(close, false);
  } catch (const Error&) {
    // After a fault, ONNX Runtime's destructors could throw, and so could those of its thread. So both are leaked.
    for (Owned& result : results_) result.release();
    session_.release();
    linear_.release();
    thread_.release();
  }
}

// Null if the session has none.
Owned Session::sharePinnedArena() const {
  constexpr int kCpuOutput = -1;
  Handle arena = nullptr;
  if (isOnGpu) {
    Owned place = api_.make(api_.releaseMemoryInfo, api_.createMemoryInfo, "CudaPinned", 0, device.ordinal, kCpuOutput);
    if (Status none = api_.shareAllocator(session_.get(), place.get(), &arena)) api_.releaseStatus(none);
  }
  return {arena, api_.releaseAllocator};
}

void Session::call(const std::function<void()>& work, bool stalls) {
  auto withDevice = [&] { device.driver().callLibrary(work, stalls); };
  thread_ ? thread_->run(withDevice) : withDevice();
}

void Session::open(const Source& source, const Traits& traits) {
  Owned options = makeOptions(source);
  if (isOnGpu) {
    Settings cuda = source.cuda;
    cuda["fuse_conv_bias"] = isFused ? "1" : "0";
    // With channels first, a fused convolution adds what its output held before.
    if (isFused) cuda["prefer_nhwc"] = "1";
    if (traits.hasConvolutions && traits.hasHalfWeights) cuda.emplace("prefer_nhwc", "1");
    appendCuda(options.get(), cuda);
    if (traits.hasOwnOperators) {
      linear_ = std::make_unique<Linear>(api_, source.library, device, stream());
      api_.check(api_.addDomain(options.get(), linear_->domain()));
    }
  }
  session_ = source.path.empty() ? api_.make(api_.releaseSession, api_.createSessionFromBytes, api_.environment,
                                             source.bytes.data(), source.bytes.size(), options.get())
                                 : api_.make(api_.releaseSession, api_.createSession, api_.environment,
                                             source.path.c_str(), options.get());
  isLoading_ = false;
  describe(api_.inputs, description.inputs);
  describe(api_.optionalInputs, description.inputs);
  describe(api_.outputs, description.outputs);
  description.staysOnDevice = !isOnGpu || (sawPlacement_ && !sawHostValue_);
  std::set<std::string> names = traits.dimensionNames;
  for (const Port& port : description.inputs) names.insert(port.dimensionNames.begin(), port.dimensionNames.end());
  names.erase("");
  checkDimensions(source, names);
  memory_ = api_.make(api_.releaseMemoryInfo, api_.createMemoryInfo, isOnGpu ? "Cuda" : "Cpu", 0,
                      isOnGpu ? device.ordinal : 0, 0);
}

Owned Session::makeOptions(const Source& source) {
  Owned owned = api_.make(api_.releaseSessionOptions, api_.createSessionOptions);
  Handle options = owned.get();
  // Only the verbose log says where each node went.
  auto log = [](void* self, int, Text, Text, Text, Text message) { static_cast<Session*>(self)->readLog(message); };
  api_.check(api_.setLogFunction(options, log, this));
  api_.check(api_.setLogLevel(options, kLogFatal));
  api_.check(api_.setThreads(options, source.threads));
  // It would keep a block for each shape that it has seen.
  api_.check(api_.disableMemoryPattern(options));
  for (auto& [name, size] : source.dimensions) api_.check(api_.fixDimension(options, name.c_str(), size));
  Settings settings = source.session;
  settings.emplace("session.force_spinning_stop", "1");  // between runs the cores are the producers'
  for (auto& [key, value] : settings) {
    api_.check(api_.addSessionSetting(options, key.c_str(), value.c_str()), code::kRange);
  }
  return owned;
}

void Session::appendCuda(Handle options, Settings settings) {
  settings["device_id"] = std::to_string(device.ordinal);
  Owned cuda = makeCudaOptions(api_, settings, code::kRange);
  api_.check(api_.setCudaPointer(cuda.get(), "user_compute_stream", stream()), code::kUnavailable);
  api_.check(api_.appendCuda(options, cuda.get()), code::kUnavailable);
  api_.check(api_.setLogLevel(options, kLogVerbose));
}

// The lines are " Node(s) placed on [CPUExecutionProvider]. ...", and then "  Gather (its name)" for each node.
void Session::readLog(std::string_view line) {
  if (!isLoading_) return;
  auto has = [line](std::string_view text) { return line.find(text) != line.npos; };
  sawPlacement_ |= has("All nodes placed on [") || has("Node(s) placed on [");
  sawHostValue_ |= has("MemcpyFromHost") || has("MemcpyToHost");
  if (has("All nodes placed on [CPU")) description.nodesOnCpu.push_back("every node");
  if (line.substr(0, 2) != "  ") {
    isListingCpuNodes_ = has("Node(s) placed on [CPU");
  } else if (isListingCpuNodes_) {
    description.nodesOnCpu.emplace_back(line.substr(2, line.find(" (") - 2));
  }
}

void Session::describe(const Api::Side& side, std::vector<Port>& into) {
  std::size_t count = 0;
  api_.check(side.count(session_.get(), &count));
  for (std::size_t i = 0; i < count; i++) {
    Port& port = into.emplace_back();
    port.isOptional = &side == &api_.optionalInputs;
    char* name = nullptr;
    api_.check(side.name(session_.get(), i, api_.allocator, &name));
    port.name = name;
    api_.check(api_.allocatorFree(api_.allocator, name));

    Owned typeInfo = api_.make(api_.releaseTypeInfo, side.typeInfo, session_.get(), i);
    Handle tensorInfo = nullptr;
    api_.check(api_.asTensorInfo(typeInfo.get(), &tensorInfo));
    if (!tensorInfo) continue;
    api_.check(api_.elementType(tensorInfo, &port.type));
    port.shape = api_.shapeOf(tensorInfo);
    std::vector<Text> names(port.shape.size());
    api_.check(api_.dimensionNames(tensorInfo, names.data(), names.size()));
    for (Text text : names) port.dimensionNames.push_back(text ? text : "");
  }

  if (!side.memoryInfos) return;
  std::vector<Handle> places(count);
  if (Status unknown = side.memoryInfos(session_.get(), places.data(), count)) {
    api_.releaseStatus(unknown);
    sawHostValue_ = true;
  }
  for (Handle place : places) {
    constexpr int kGpu = 1;
    int type = kGpu;
    if (place) api_.deviceType(place, &type);
    sawHostValue_ |= type != kGpu || (place && api_.deviceMemoryType(place) != 0);
  }
}

Owned Session::makeRunOptions() const {
  Owned options = api_.make(api_.releaseRunOptions, api_.createRunOptions);
  api_.check(api_.setRunLogLevel(options.get(), kLogFatal));
  return options;
}

// ONNX Runtime frees a run's page-locked tables only if it waits for that run itself, so it is left to wait.
Tensors Session::run(const Tensors& inputs, const Wanted& wanted, Verdict& verdict) {
  Owned options = makeRunOptions();
  Tensors outputs;
  auto work = [&] { call([&] { outputs = execute(inputs, wanted, options.get()); }, false); };
  verdict.unlessCancelled(work, [&] { api_.releaseStatus(api_.terminate(options.get())); });
  return outputs;
}

Capture Session::capture(const Tensors& inputs, const Wanted& wanted, Tensors& outputs) {
  std::shared_ptr<void> options = makeRunOptions();
  api_.check(api_.addRunSetting(options.get(), "disable_synchronize_execution_providers", "1"));
  std::function<void()> queue = [&] { outputs = execute(inputs, wanted, options.get()); };
  // Only tests capture on the CPU device. There the graph runs the session, and copies its outputs to fixed places.
  if (!isOnGpu) {
    std::vector<std::shared_ptr<Buffer>> places;
    for (Tensor& output : outputs) {
      output.address = places.emplace_back(std::make_shared<Buffer>(device, output.bytes, stream()))->address;
    }
    HostWork work = [this, inputs, wanted, options, places](auto&) {
      Tensors made = execute(inputs, wanted, options.get());
      for (std::size_t i = 0; i < made.size(); i++) copyOnHost(places[i]->address, made[i]);
    };
    queue = [this, work] { device.driver().runOnHost(work, stream()); };
  }

  std::unique_lock alone(deviceWaits, std::defer_lock);
  std::unique_lock noKernelLoads(device.loading, std::defer_lock);
  for (Backoff backoff; std::try_lock(alone, noKernelLoads) != -1; backoff.pause()) {
    if (backoff.elapsed() > 20ms) throw Error(kCaptureLater, "something else is being loaded");
  }
  Capture made;
  call([&] { made = device.driver().capture(stream(), queue); }, true);
  return made;
}

Tensors Session::execute(const Tensors& given, const Wanted& wanted, Handle runOptions) {
  const auto &inputs = description.inputs, &outputs = description.outputs;
  results_.clear();
  Owned binding = api_.make(api_.releaseBinding, api_.createBinding, session_.get());
  for (const Tensor& it : given) {
    Owned value = api_.make(api_.releaseValue, api_.createTensor, memory_.get(), reinterpret_cast<void*>(it.address),
                            it.bytes, it.shape.data(), it.shape.size(), inputs[it.port].type);
    api_.check(api_.bindInput(binding.get(), inputs[it.port].name.c_str(), value.get()));
  }
  // An output in our memory would need its shape in advance, which many models do not declare.
  for (std::size_t port : wanted) {
    api_.check(api_.bindOutputToDevice(binding.get(), outputs[port].name.c_str(), memory_.get()));
  }
  Status failure = api_.run(session_.get(), runOptions, binding.get());
  if (failure && std::strstr(api_.errorMessage(failure), "Conv")) isSpoiled = true;
  api_.check(failure);

  Handle* values = nullptr;
  std::size_t count = 0;
  api_.check(api_.boundOutputs(binding.get(), api_.allocator, &values, &count));
  for (std::size_t i = 0; i < count; i++) results_.emplace_back(values[i], api_.releaseValue);
  api_.check(api_.allocatorFree(api_.allocator, values));

  if (count != wanted.size())
    throw Error(kModelFailed, "ONNX Runtime gave another number of outputs than it was asked for.");
  Tensors tensors;
  for (std::size_t i = 0; i < count; i++) {
    Dimensions shape = api_.shapeOf(api_.make(api_.releaseTensorInfo, api_.tensorInfo, results_[i].get()).get());
    std::size_t bytes = bytesOf(outputs[wanted[i]].type, shape);
    void* data = nullptr;
    api_.check(api_.tensorData(results_[i].get(), &data));
    tensors.push_back({wanted[i], std::move(shape), reinterpret_cast<Address>(data), bytes});
  }
  return tensors;
}

}  // namespace pinring::onnx
