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
    described.Set("shape", listOf(env, port.shape));
    described.Set("dimensionNames", listOf(env, port.dimensionNames));
    return described;
  });
}

// Opens what the CUDA provider needs and the loader would not find, then ONNX Runtime. Resolves to its version.
Napi::Value openOnnxRuntime(EnvState& thread, Info info) {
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
    return [model = onnx::Model::load(device, *source, useGraphs)](Napi::Env env) {
      auto loaded = Napi::Object::New(env);
      loaded.Set("id", EnvState::of(env).models.add(env, model));
      loaded.Set("inputs", portsOf(env, model->session().inputs));
      loaded.Set("outputs", portsOf(env, model->session().outputs));
      loaded.Set("nodesOnCpu", listOf(env, model->session().nodesOnCpu));
      return loaded;
    };
  };
  static IdleThreads& loaders = *new IdleThreads(spawn, "pinring model", std::chrono::milliseconds(20));
  return thread.inBackground(loaders, load, file);
}

Napi::Value releaseModel(EnvState& thread, Info info) {
  thread.models.items.erase(sizeOf(info[0]));
  return {};
}

Napi::Value modelStats(EnvState& thread, Info info) {
  auto stats = thread.models.at(sizeOf(info[0]))->stats();
  auto result = Napi::Object::New(thread.env);
  result.Set("runs", stats.runs);
  result.Set("replayed", stats.replayed);
  result.Set("graphs", stats.graphs);
  result.Set("whyNoGraphs", stats.whyNoGraphs);
  return result;
}

// What both kinds of run take: a stream, a model, and the request that lib/device/addon/models.ts describes.
struct Request {
  Request(EnvState& on, Info info)
      : thread(on), stream(streamOf(on, sizeOf(info[0]))), model(*on.models.at(sizeOf(info[1]))) {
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
      if (it.Has("array")) targets.push_back(tensorOf(it, Access::kWrite));
    });
  }

  onnx::Tensor tensorOf(Napi::Object it, Access access) {
    std::size_t bytes = sizeOf(it.Get("bytes"));
    Place place = placeOf(thread, it.Get("array"), sizeOf(it.Get("offset")), bytes).value();
    uses.push_back({place.memory, access, place.offset});
    return {sizeOf(it.Get("port")), {}, place.memory->addressOn(model.device) + place.offset, bytes};
  }

  EnvState& thread;
  Stream& stream;
  onnx::Model& model;
  onnx::Run run;
  std::vector<onnx::Tensor> targets;
  std::vector<Use> uses;
};

Napi::Value queueModel(EnvState& thread, Info info) {
  Request request(thread, info);
  request.run.place = [targets = request.targets, &model = request.model](std::size_t i, const onnx::Tensor& made) {
    const onnx::Tensor& target = targets.at(i);
    if (made.bytes <= target.bytes) return target.address;
    const onnx::Port& port = model.session().outputs[made.port];
    auto length = [&](const onnx::Tensor& it) { return std::to_string(it.bytes / onnx::elementBytes(port.type)); };
    throw Error(code::kRange, "The output '" + port.name + "' needs length " + length(made) +
                                  " for these inputs, not " + length(target) +
                                  ". Give a longer array, or let net.run() allocate it.");
  };
  request.model.enqueue(request.stream, std::move(request.run), request.uses);
  return {};
}

// The arrays of one net.run(). If the run is dropped before it happens, its promise still settles.
struct Results {
  struct Output {
    std::shared_ptr<DeviceMemory> memory;
    onnx::Dimensions shape;
  };

  explicit Results(EnvState::Settler to) : settler(std::move(to)) {}
  ~Results() {
    if (!isSettled) settler.reject({code::kClosed, "The model's stream failed before the run began."});
  }

  void settle(const Error* failure) {
    isSettled = true;
    if (failure) return settler.reject(*failure);
    settler.resolve([made = std::move(outputs), end = end](Napi::Env env) {
      return listOf(env, made, [&](const Output& output) {
        if (*end) output.memory->markCreated(*end);
        auto result = Napi::Object::New(env), holder = Napi::Object::New(env);
        result.Set("array", addArray(EnvState::of(env), output.memory, holder));
        result.Set("holder", holder);
        result.Set("shape", listOf(env, output.shape));
        return result;
      });
    });
  }

  EnvState::Settler settler;
  std::vector<Output> outputs;
  // The point right after the run. Only the JavaScript thread touches it.
  const std::shared_ptr<PointPtr> end = std::make_shared<PointPtr>();
  bool isSettled = false;
};

Napi::Value runModel(EnvState& thread, Info info) {
  Request request(thread, info);
  return thread.promise([&](EnvState::Settler settler) {
    auto results = std::make_shared<Results>(std::move(settler));
    request.run.place = [results, &stream = request.stream](std::size_t, const onnx::Tensor& made) {
      results->outputs.push_back({std::make_shared<DeviceMemory>(stream, made.bytes), made.shape});
      return results->outputs.back().memory->address;
    };
    request.run.done = [results](const Error* failure) { results->settle(failure); };
    request.model.enqueue(request.stream, std::move(request.run), request.uses);
    *results->end = request.stream.addPoint();
  });
}

}  // namespace

void defineModels(Napi::Object exports) {
  define(exports, "openOnnxRuntime", openOnnxRuntime);
  define(exports, "loadModel", loadModel);
  define(exports, "releaseModel", releaseModel);
  define(exports, "modelStats", modelStats);
  define(exports, "queueModel", queueModel);
  define(exports, "runModel", runModel);
}

}  // namespace pinring
