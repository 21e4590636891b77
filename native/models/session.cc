#include "models/session.h"

#include <fstream>

#include "models/scan.h"

namespace pinring::onnx {
namespace {

// Empty if it cannot be read, or is past protobuf's limit. ONNX Runtime then says why.
std::string contentsOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::streamoff size = file.tellg();
  std::string bytes(size > 0 && size < INT32_MAX ? size : 0, '\0');
  file.seekg(0).read(bytes.data(), bytes.size());
  return bytes;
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

std::size_t elementBytes(int type) {
  constexpr std::size_t kSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
  return static_cast<std::size_t>(type) < std::size(kSizes) ? kSizes[type] : 0;
}

// The provider is what parses its options.
void openCudaProvider(const Api& api) { makeCudaOptions(api, {{"use_tf32", "1"}}, code::kUnavailable); }

Session::Session(const Source& source, int ordinal, StreamHandle stream) : api_(Api::open(source.library)) {
  Owned options = makeOptions(source);
  Traits traits;
  if (stream || !source.dimensions.empty()) {
    traits = source.path.empty() ? scan(source.bytes) : scan(contentsOf(source.path));
  }
  if (stream) {
    varyingOperator = traits.varyingOperator;
    Settings cuda = source.cuda;
    if (traits.hasHalfConvolutions) cuda.emplace("prefer_nhwc", "1");
    appendCuda(options.get(), cuda, ordinal, stream);
  }
  session_ = source.path.empty() ? api_.make(api_.releaseSession, api_.createSessionFromBytes, api_.environment,
                                             source.bytes.data(), source.bytes.size(), options.get())
                                 : api_.make(api_.releaseSession, api_.createSession, api_.environment,
                                             source.path.c_str(), options.get());
  isLoading_ = false;
  checkDimensions(source, traits.dimensionNames);
  inputs = describe(api_.inputs);
  outputs = describe(api_.outputs);

  memory_ =
      api_.make(api_.releaseMemoryInfo, api_.createMemoryInfo, stream ? "Cuda" : "Cpu", 0, stream ? ordinal : 0, 0);
  runOptions_ = api_.make(api_.releaseRunOptions, api_.createRunOptions);
  api_.check(api_.setRunLogLevel(runOptions_.get(), kLogFatal));
  api_.check(api_.addRunSetting(runOptions_.get(), "disable_synchronize_execution_providers", "1"));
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

void Session::appendCuda(Handle options, Settings settings, int ordinal, StreamHandle stream) {
  settings["device_id"] = std::to_string(ordinal);
  Owned cuda = makeCudaOptions(api_, settings, code::kRange);
  api_.check(api_.setCudaPointer(cuda.get(), "user_compute_stream", stream), code::kUnavailable);
  api_.check(api_.appendCuda(options, cuda.get()), code::kUnavailable);
  api_.check(api_.setLogLevel(options, kLogVerbose));
}

// The lines are " Node(s) placed on [CPUExecutionProvider]. ...", and then "  Gather (its name)" for each node.
void Session::readLog(std::string_view line) {
  if (!isLoading_) return;
  auto has = [line](std::string_view text) { return line.find(text) != line.npos; };
  usesHost |= has("MemcpyFromHost") || has("MemcpyToHost");
  if (has("All nodes placed on [CPU")) nodesOnCpu.push_back("every node");
  if (line.substr(0, 2) != "  ") {
    isListingCpuNodes_ = has("Node(s) placed on [CPU");
  } else if (isListingCpuNodes_) {
    nodesOnCpu.emplace_back(line.substr(2, line.find(" (") - 2));
  }
}

Dimensions Session::shapeOf(Handle tensorInfo) const {
  std::size_t rank = 0;
  api_.check(api_.rank(tensorInfo, &rank));
  Dimensions shape(rank);
  api_.check(api_.dimensions(tensorInfo, shape.data(), rank));
  return shape;
}

std::vector<Port> Session::describe(const Api::Side& side) {
  std::size_t count = 0;
  api_.check(side.count(session_.get(), &count));
  std::vector<Port> ports(count);
  for (std::size_t i = 0; i < count; i++) {
    Port& port = ports[i];
    char* name = nullptr;
    api_.check(side.name(session_.get(), i, api_.allocator, &name));
    port.name = name;
    api_.check(api_.allocatorFree(api_.allocator, name));

    Owned typeInfo = api_.make(api_.releaseTypeInfo, side.typeInfo, session_.get(), i);
    Handle tensorInfo = nullptr;
    api_.check(api_.asTensorInfo(typeInfo.get(), &tensorInfo));
    if (!tensorInfo) continue;
    api_.check(api_.elementType(tensorInfo, &port.type));
    port.shape = shapeOf(tensorInfo);
    std::vector<Text> names(port.shape.size());
    api_.check(api_.dimensionNames(tensorInfo, names.data(), names.size()));
    for (Text text : names) port.dimensionNames.push_back(text ? text : "");
  }

  std::vector<Handle> places(count);
  if (Status unknown = side.memoryInfos(session_.get(), places.data(), count)) {
    api_.releaseStatus(unknown);
    usesHost = true;
  }
  for (Handle place : places) {
    constexpr int kGpu = 1;
    int device = kGpu;
    if (place) api_.deviceType(place, &device);
    usesHost |= device != kGpu || (place && api_.deviceMemoryType(place) != 0);
  }
  return ports;
}

std::vector<Tensor> Session::run(const std::vector<Tensor>& given, const std::vector<std::size_t>& wanted) {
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
  api_.check(api_.run(session_.get(), runOptions_.get(), binding.get()));

  Handle* values = nullptr;
  std::size_t count = 0;
  api_.check(api_.boundOutputs(binding.get(), api_.allocator, &values, &count));
  for (std::size_t i = 0; i < count; i++) results_.emplace_back(values[i], api_.releaseValue);
  api_.check(api_.allocatorFree(api_.allocator, values));

  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < count; i++) {
    Dimensions shape = shapeOf(api_.make(api_.releaseTensorInfo, api_.tensorInfo, results_[i].get()).get());
    std::size_t bytes = elementBytes(outputs[wanted[i]].type);
    for (std::int64_t size : shape) bytes *= size;
    void* data = nullptr;
    api_.check(api_.tensorData(results_[i].get(), &data));
    tensors.push_back({wanted[i], std::move(shape), reinterpret_cast<Address>(data), bytes});
  }
  return tensors;
}

}  // namespace pinring::onnx
