#include <cstring>

#include "bindings/env_state.h"
#include "core/exit.h"
#include "cuda/api.h"
#include "cuda/nvrtc.h"

namespace pinring {
namespace {

Napi::Value nvrtcVersion(EnvState& thread, Info info) {
  return thread.inBackground([libraries = stringsOf(info[0])]() -> Answer {
    auto version = nvrtc::version(libraries);
    hookExit();
    return [version](Napi::Env env) {
      auto result = Napi::Object::New(env);
      result.Set("major", version.major);
      result.Set("minor", version.minor);
      result.Set("architectures", listOf(env, version.architectures));
      return result;
    };
  });
}

Napi::Value nvrtcCompile(EnvState& thread, Info info) {
  auto given = info[1].As<Napi::Object>();
  nvrtc::Request request{stringOf(given.Get("source")),       stringOf(given.Get("fileName")),
                         stringsOf(given.Get("options")),     stringsOf(given.Get("nameExpressions")),
                         stringsOf(given.Get("headerNames")), stringsOf(given.Get("headerSources"))};
  return thread.inBackground([libraries = stringsOf(info[0]), request]() -> Answer {
    return [output = nvrtc::compile(libraries, request)](Napi::Env env) {
      auto image = Napi::Uint8Array::New(env, output.image.size());
      std::copy(output.image.begin(), output.image.end(), image.Data());
      auto result = Napi::Object::New(env);
      result.Set("ok", output.ok);
      result.Set("log", output.log);
      result.Set("image", image);
      result.Set("ptx", output.ptx);
      result.Set("loweredNames", listOf(env, output.loweredNames));
      return result;
    };
  });
}

Napi::Value createKernel(EnvState& thread, Info info) {
  return thread.kernels.add(thread.env, std::make_shared<Kernel>(deviceOf(info[0]), info[1].ToBoolean()));
}

Access accessOf(double number) {
  if (number == abi::ACCESS_READ) return Access::kRead;
  if (number == abi::ACCESS_OVERWRITE) return Access::kOverwrite;
  return number == abi::ACCESS_READ_ADDRESSES ? Access::kReadAddresses : Access::kWrite;
}

Napi::Value loadKernels(EnvState& thread, Info info) {
  Bytes code = bytesOf(info[0]);
  Image image{{code.data, code.data + code.size}, {}, {}};
  std::vector<std::shared_ptr<Kernel>> kernels;
  forEach(info[1], [&](Napi::Object given) {
    kernels.push_back(thread.kernels.at(sizeOf(given.Get("handle"))));
    kernels.back()->hasHiddenState = given.Get("hasHiddenState").ToBoolean();
    auto& offsets = image.entries.emplace_back(Image::Entry{stringOf(given.Get("entry")), {}}).parameterOffsets;
    forEach(given.Get("offsets"), [&](Napi::Value at) { offsets.push_back(static_cast<unsigned>(sizeOf(at))); });
  });
  std::vector<Access> accesses;
  forEach(info[2], [&](Napi::Object given) {
    image.variables.push_back(stringOf(given.Get("entry")));
    accesses.push_back(accessOf(given.Get("access").ToNumber()));
  });
  const bool isPrivate = info[3].ToBoolean();
  return thread.inBackground([kernels, accesses, isPrivate, image = std::move(image)]() -> Answer {
    return [kernels, accesses, variables = Kernel::load(kernels, image, isPrivate)](Napi::Env env) {
      auto result = Napi::Array::New(env);
      for (const auto& kernel : kernels) {
        for (std::size_t i = 0; i < variables.size(); i++)
          kernel->symbols.push_back({variables[i], accesses[i], 0, variables[i]->bytes});
        auto limits = Napi::Object::New(env);
        limits.Set("maxThreadsPerBlock", kernel->function().maxThreadsPerBlock);
        limits.Set("maxSharedBytes", kernel->function().maxSharedBytes);
        result.Set(result.Length(), limits);
      }
      return result;
    };
  });
}

// An array for one of the symbols of a kernel's program.
Napi::Value openSymbol(EnvState& thread, Info info) {
  const Use& symbol = thread.kernels.at(sizeOf(info[0]))->symbols.at(sizeOf(info[1]));
  auto memory = std::static_pointer_cast<DeviceMemory>(symbol.memory);
  auto opened = Napi::Object::New(thread.env);
  opened.Set("bytes", static_cast<double>(memory->bytes));
  opened.Set("id", thread.arrays.add(thread.env, {std::move(memory), Napi::Weak(info[2].As<Napi::Object>())}));
  return opened;
}

// Nothing while the kernel is still being compiled.
Napi::Value maxBlocks(EnvState& thread, Info info) {
  Kernel& kernel = *thread.kernels.at(sizeOf(info[0]));
  if (!kernel.isLoaded()) return {};
  auto threads = static_cast<unsigned>(sizeOf(info[1])), sharedBytes = static_cast<unsigned>(sizeOf(info[2]));
  return Napi::Number::New(thread.env,
                           kernel.device.driver().maxBlocks(kernel.function().handle, threads, sharedBytes));
}

Napi::Value driverVersion(EnvState& thread, Info) { return Napi::Number::New(thread.env, cuda::driverVersion()); }

// With a reason, launches that still wait for the kernel fail with it.
Napi::Value releaseKernel(EnvState& thread, Info info) {
  auto entry = thread.kernels.items.extract(sizeOf(info[0]));
  if (entry && info[1].IsString()) entry.mapped()->fail({code::kCompileFailed, stringOf(info[1])});
  return {};
}

// Reads the scratch as lib/device/launch.ts wrote it. Pinned typed arrays come as arguments.
Napi::Value launch(EnvState& thread, Info info) {
  const double* numbers = thread.scratch;
  auto* arguments = reinterpret_cast<std::uint8_t*>(thread.scratch);
  auto small = [&](unsigned at) { return static_cast<unsigned>(sizeOf(numbers[at])); };
  auto extent = [&](unsigned at) { return std::array{small(at), small(at + 1), small(at + 2)}; };

  Stream& stream = streamOf(thread, sizeOf(numbers[abi::LAUNCH_STREAM]));
  Kernel& kernel = *thread.kernels.at(sizeOf(numbers[abi::LAUNCH_KERNEL]));
  Shape shape{extent(abi::LAUNCH_GRID), extent(abi::LAUNCH_BLOCK), small(abi::LAUNCH_SHARED_BYTES),
              numbers[abi::LAUNCH_COOPERATIVE] != 0};
  std::size_t bytes = small(abi::LAUNCH_ARGUMENT_BYTES), pointers = small(abi::LAUNCH_POINTER_COUNT), views = 0;
  bool fits = abi::LAUNCH_POINTERS + pointers * abi::POINTER_FIELDS <= thread.scratchLength;
  if (!fits || bytes > abi::MAX_ARGUMENT_BYTES || &kernel.device != &stream.device) {
    throw Error(code::kRange, "Bad launch.");
  }

  std::vector<std::size_t> places;
  auto clear = [](std::vector<Use>* list) { list->clear(); };
  std::unique_ptr<std::vector<Use>, decltype(clear)> uses(&thread.launchUses, clear);
  for (const double* pointer = numbers + abi::LAUNCH_POINTERS; pointers--; pointer += abi::POINTER_FIELDS) {
    Id array = sizeOf(pointer[abi::POINTER_ARRAY]);
    std::size_t offset = sizeOf(pointer[abi::POINTER_OFFSET]), at = sizeOf(pointer[abi::POINTER_PLACE]);
    Place place = array ? Place{thread.arrays.at(array).memory, offset} : placeOf(thread, info[views++], 0, 0).value();
    if (place.offset > place.memory->bytes || at + sizeof(Address) > bytes) throw Error(code::kRange, "Bad launch.");
    Address address = place.memory->addressOn(stream.device) + place.offset;
    std::memcpy(arguments + at, &address, sizeof address);
    if (thread.body) places.push_back(at);
    uses->push_back({std::move(place.memory), accessOf(pointer[abi::POINTER_ACCESS]), place.offset,
                     sizeOf(pointer[abi::POINTER_BYTES])});
  }
  for (const Use& symbol : kernel.symbols) uses->push_back(symbol);
  KernelLaunch work{&kernel, shape, arguments, bytes, numbers[abi::LAUNCH_MAY_HOLD_ADDRESS] != 0};
  if (thread.body) thread.body->addLaunch(stream, work, *uses, places);
  stream.enqueue({work, *uses});
  return {};
}

}  // namespace

void defineKernels(Napi::Object exports) {
  define(exports, "driverVersion", driverVersion);
  define(exports, "nvrtcVersion", nvrtcVersion);
  define(exports, "nvrtcCompile", nvrtcCompile);
  define(exports, "createKernel", createKernel);
  define(exports, "loadKernels", loadKernels);
  define(exports, "openSymbol", openSymbol);
  define(exports, "maxBlocks", maxBlocks);
  define(exports, "releaseKernel", releaseKernel);
  define(exports, "launch", launch);
}

}  // namespace pinring
