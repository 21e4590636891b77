#include "bindings/env_state.h"
#include "core/exit.h"
#include "library.h"
#include "models/model.h"

namespace pinring {
namespace {

// From a list of [key, value].
onnx::Settings settingsOf(Napi::Value entries) {
  onnx::Settings settings;
  forEach(entries, [&](Napi::Object entry) { settings[stringOf(entry.Get(0u))] = stringOf(entry.Get(1u)); });
  return settings;
}

Napi::Array portsOf(Napi::Env env, const std::vector<onnx::Port>& ports) {
  return listOf(env, ports, [env](const onnx::Port& port) {
    auto described = Napi::Object::New(env);
    described.Set("name", port.name);
    described.Set("type", port.type);
    described.Set("isOptional", port.isOptional);
    described.Set("shape", listOf(env, port.shape));
    described.Set("dimensionNames", listOf(env, port.dimensionNames));
    return described;
  });
}

// ONNX Runtime starts uploading as it opens, unless this variable is set. Under Bun, C does not see process.env.
void turnTelemetryOff(Napi::Env env) {
  constexpr const char* kName = "ORT_DISABLE_TELEMETRY";
  static std::once_flag once;
  Napi::Value chosen = env.Global().Get("process").As<Napi::Object>().Get("env").As<Napi::Object>().Get(kName);
  std::string value = chosen.IsString() ? stringOf(chosen) : "1";
  std::call_once(once, [&] { setenv(kName, value.c_str(), chosen.IsString()); });
}

// Opens what the CUDA provider needs and the loader would not find, then ONNX Runtime. Resolves to its version.
Napi::Value openOnnxRuntime(EnvState& thread, Info info) {
  turnTelemetryOff(thread.env);
  auto needed = stringsOf(info[1]);
  return thread.inBackground([path = stringOf(info[0]), needed, cuda = info[2].ToBoolean().Value()]() -> Answer {
    for (const std::string& library : needed) Library{library};
    const onnx::Api& api = onnx::Api::open(path);
    if (cuda) onnx::openCudaProvider(api);
    hookExit();
    return [&api](Napi::Env env) { return Napi::String::New(env, api.version); };
  });
}

Napi::Value loadModel(EnvState& thread, Info info) {
  auto given = info[1].As<Napi::Object>();
  auto source = std::make_shared<onnx::Source>();
  source->library = stringOf(given.Get("library"));
  source->threads = static_cast<int>(sizeOf(given.Get("threads")));
  source->cuda = settingsOf(given.Get("cuda"));
  source->session = settingsOf(given.Get("session"));
  for (auto& [name, size] : settingsOf(given.Get("dimensions"))) source->dimensions[name] = std::stoll(size);
  Napi::Value file = given.Get("file");
  Bytes bytes = file.IsString() ? Bytes{} : bytesOf(file);
  if (file.IsString()) source->path = stringOf(file);
  bool useGraphs = given.Get("graphs").ToBoolean();
  auto load = [&device = deviceOf(info[0]), source, useGraphs, bytes, owner = thread.owner]() -> Answer {
    owner->whileAlive([&] { source->bytes.assign(reinterpret_cast<const char*>(bytes.data), bytes.size); });
    return [model = onnx::Model::load(device, std::move(*source), useGraphs)](Napi::Env env) {
      auto loaded = Napi::Object::New(env), holder = Napi::Object::New(env);
      // A guess at all that it holds, so that the collector is not slow to find dropped models.
      std::size_t heldBytes = 2 * model->fileBytes() + (model->device.family == Family::kCuda ? 128 << 20 : 4 << 20);
      loaded.Set("id", EnvState::of(env).models.add(env, {model, Napi::Weak(holder), heldBytes}));
      countHeldBytes(EnvState::of(env), heldBytes);
      loaded.Set("holder", holder);
      loaded.Set("inputs", portsOf(env, model->description().inputs));
      loaded.Set("outputs", portsOf(env, model->description().outputs));
      loaded.Set("nodesOnCpu", listOf(env, model->description().nodesOnCpu));
      return loaded;
    };
  };
  static IdleThreads& loaders = *new IdleThreads(spawn, "pinring model", std::chrono::milliseconds(20));
  return thread.inBackground(loaders, load, file);
}

Napi::Value releaseModel(EnvState& thread, Info info) {
  if (auto entry = thread.models.items.extract(sizeOf(info[0]))) thread.arrayBytes.held -= entry.mapped().countedBytes;
  return {};
}

Napi::Value modelStats(EnvState& thread, Info info) {
  auto stats = thread.models.at(sizeOf(info[0])).model->stats();
  auto result = Napi::Object::New(thread.env);
  result.Set("runs", stats.runs);
  result.Set("replayed", stats.replayed);
  result.Set("graphs", stats.graphs);
  result.Set("fused", stats.fused);
  result.Set("whyNoGraphs", stats.whyNoGraphs);
  return result;
}

// What both kinds of run take: a stream, a model, and the request that lib/device/addon/models.ts describes.
struct RunRequest {
  RunRequest(EnvState& on, Info info)
      : thread(on), stream(streamOf(on, sizeOf(info[0]))), model(*on.models.at(sizeOf(info[1])).model) {
    auto given = info[2].As<Napi::Object>();
    run.rows = sizeOf(given.Get("rows"));
    run.paddedRows = sizeOf(given.Get("paddedRows"));
    forEach(given.Get("inputs"), [&](Napi::Object it) {
      onnx::Tensor input = tensorOf(it, Access::kRead);
      forEach(it.Get("shape"), [&](Napi::Value size) { input.shape.push_back(sizeOf(size)); });
      run.inputs.push_back(std::move(input));
    });
    forEach(given.Get("outputs"), [&](Napi::Object it) {
      run.outputs.push_back(sizeOf(it.Get("port")));
      if (!it.Has("array")) return;
      targets.push_back(tensorOf(it, Access::kOverwrite));
      run.targets.emplace_back(targets.back()).bytes = std::min(targets.back().bytes, sizeOf(it.Get("expectedBytes")));
      uses.back().bytes = run.targets.back().bytes;
    });
  }

  onnx::Tensor tensorOf(Napi::Object it, Access access) {
    std::size_t bytes = sizeOf(it.Get("bytes"));
    Place place = placeOf(thread, it.Get("array"), sizeOf(it.Get("offset")), bytes).value();
    uses.push_back(place.use(access, bytes));
    return {sizeOf(it.Get("port")), {}, place.memory->addressOn(model.device) + place.offset, bytes};
  }

  // Returns the run's number.
  std::uint64_t enqueue(bool writesChunk) {
    VerdictPtr verdict = run.verdict;
    const bool isAwaited = run.done != nullptr;
    model.enqueue(stream, std::move(run), uses);
    return thread.runs.add(stream, std::move(verdict), writesChunk, isAwaited);
  }

  EnvState& thread;
  Stream& stream;
  onnx::Model& model;
  onnx::Run run;
  onnx::Tensors targets;
  std::vector<Use> uses;
};

Napi::Value queueModel(EnvState& thread, Info info) {
  RunRequest request(thread, info);
  request.run.place = [targets = request.targets, &model = request.model](std::size_t i, const onnx::Tensor& made) {
    const onnx::Tensor& target = targets.at(i);
    if (made.bytes <= target.bytes) return target.address;
    const onnx::Port& port = model.description().outputs[made.port];
    auto length = [&](const onnx::Tensor& it) { return std::to_string(it.bytes / onnx::elementBytes(port.type)); };
    throw Error(code::kRange, "The output '" + port.name + "' needs length " + length(made) +
                                  " for these inputs, not " + length(target) +
                                  ". Give a longer array, or let net.run() allocate it.");
  };
  return Napi::Number::New(thread.env, static_cast<double>(request.enqueue(info[3].ToBoolean())));
}

// The arrays of one net.run().
struct RunResults {
  struct Output {
    std::shared_ptr<DeviceMemory> memory;
    onnx::Dimensions shape;
  };

  Napi::Value toJs(Napi::Env env) const {
    checkVerdicts(verdicts);
    return listOf(env, outputs, [&](const Output& output) {
      if (end) output.memory->markCreated(end);
      auto result = Napi::Object::New(env), holder = Napi::Object::New(env);
      result.Set("array", addArray(EnvState::of(env), output.memory, holder));
      result.Set("holder", holder);
      result.Set("shape", listOf(env, output.shape));
      return result;
    });
  }

  Verdicts verdicts;  // those on the inputs, and then the run's own
  std::vector<Output> outputs;
  PointPtr end;  // right after the run. Only the JavaScript thread touches it.
};

// Gives the run's number, and a promise of its outputs.
Napi::Value runModel(EnvState& thread, Info info) {
  RunRequest request(thread, info);
  auto results = std::make_shared<RunResults>();
  for (const Use& input : request.uses) {
    for (auto& verdict : input.memory->verdictsOn(input.offset, input.bytes)) results->verdicts.push_back(verdict);
  }
  results->verdicts.push_back(request.run.verdict);
  markRead(results->verdicts);
  auto queued = Napi::Object::New(thread.env);
  auto start = [&](EnvState::Settler settler) {
    request.run.place = [results, &stream = request.stream](std::size_t, const onnx::Tensor& made) {
      results->outputs.push_back({std::make_shared<DeviceMemory>(stream, made.bytes), made.shape});
      return results->outputs.back().memory->address;
    };
    request.run.done = [results, settler] { settler.resolve([results](Napi::Env env) { return results->toJs(env); }); };
    queued.Set("number", static_cast<double>(request.enqueue(false)));
    results->end = request.stream.addPoint();
  };
  queued.Set("outputs", thread.promise(start));
  return queued;
}

Napi::Value stopRun(EnvState& thread, Info info) {
  thread.runs.cancel([number = sizeOf(info[0])](const QueuedRuns::Entry& run) { return run.number == number; });
  return {};
}

}  // namespace

void defineModels(Napi::Object exports) {
  define(exports, "openOnnxRuntime", openOnnxRuntime);
  define(exports, "loadModel", loadModel);
  define(exports, "releaseModel", releaseModel);
  define(exports, "modelStats", modelStats);
  define(exports, "queueModel", queueModel);
  define(exports, "runModel", runModel);
  define(exports, "stopRun", stopRun);
}

}  // namespace pinring
