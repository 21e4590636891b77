// bare FILE THREADS REPEATS: each thread decodes FILE (see writeAnnexB in files.ts) that many times with a decoder of
// its own, and does nothing with the frames. It prints how many there were, and the seconds from before the decoders
// opened.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "../../native/media/nvcuvid.h"

namespace cuvid = pinring::nvcuvid;

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  static void* const libraries[] = {dlopen("libcuda.so.1", RTLD_NOW), dlopen("libnvcuvid.so.1", RTLD_NOW)};
  void* library = libraries[std::strncmp(name, "cuvid", 5) == 0];
  auto function = reinterpret_cast<int (*)(Arguments...)>(library ? dlsym(library, name) : nullptr);
  if (int result = function ? function(arguments...) : -1) {
    std::fprintf(stderr, "%s failed: %d\n", name, result);
    std::_Exit(1);
  }
}

struct Loop {
  void *decoder = nullptr, *stream = nullptr;
  long frames = 0;

  static int onSequence(void* owner, cuvid::Format* format) {
    auto& self = *static_cast<Loop*>(owner);
    cuvid::DecoderSettings settings{};
    settings.width = settings.maxWidth = settings.targetWidth = format->codedWidth;
    settings.height = settings.maxHeight = settings.targetHeight = format->codedHeight;
    settings.surfaces = format->minSurfaces + 5;
    settings.codec = format->codec;
    settings.chroma = format->chroma;
    settings.flags = cuvid::kPreferEngines;
    settings.mappedSurfaces = 2;
    if (!self.decoder) call("cuvidCreateDecoder", &self.decoder, &settings);
    return settings.surfaces;
  }

  static int onPicture(void* owner, void* picture) {
    call("cuvidDecodePicture", static_cast<Loop*>(owner)->decoder, picture);
    return 1;
  }

  static int onDisplay(void* owner, cuvid::Display* display) {
    auto& self = *static_cast<Loop*>(owner);
    cuvid::MapSettings settings{};
    settings.isProgressive = 1;
    settings.stream = self.stream;
    unsigned long long address = 0;
    unsigned pitch = 0;
    call("cuvidMapVideoFrame64", self.decoder, display->surface, &address, &pitch, &settings);
    call("cuvidUnmapVideoFrame64", self.decoder, address);
    self.frames++;
    return 1;
  }

  void run(void* context, const std::string& file, int repeats) {
    call("cuCtxSetCurrent", context);
    call("cuStreamCreate", &stream, 1);
    cuvid::ParserSettings settings{cuvid::kH264, 1, 0, 0, 4, {}, this, onSequence, onPicture, onDisplay, {}};
    void* parser = nullptr;
    call("cuvidCreateVideoParser", &parser, &settings);
    const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
    while (repeats--) {
      for (unsigned at = 0, size; at < file.size(); at += sizeof size + size) {
        std::memcpy(&size, bytes + at, sizeof size);
        cuvid::Packet packet{0, size, bytes + at + sizeof size, 0};
        call("cuvidParseVideoData", parser, &packet);
      }
    }
    cuvid::Packet end{cuvid::kEndOfStream, 0, nullptr, 0};
    call("cuvidParseVideoData", parser, &end);
    call("cuStreamSynchronize", stream);
  }
};

int main(int, char** arguments) {
  std::ostringstream read;
  read << std::ifstream(arguments[1], std::ios::binary).rdbuf();
  const std::string file = read.str();
  void* context = nullptr;
  call("cuInit", 0);
  call("cuDevicePrimaryCtxRetain", &context, 0);

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpuStart = std::clock();
  std::vector<Loop> loops(std::atoi(arguments[2]));
  std::vector<std::thread> threads;
  for (Loop& loop : loops) threads.emplace_back([&] { loop.run(context, file, std::atoi(arguments[3])); });
  for (std::thread& thread : threads) thread.join();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  long frames = 0;
  for (const Loop& loop : loops) frames += loop.frames;
  const double cores = double(std::clock() - cpuStart) / CLOCKS_PER_SEC / took.count();
  std::printf("{\"frames\":%ld,\"seconds\":%f,\"cores\":%f}\n", frames, took.count(), cores);
  std::fflush(stdout);
  std::_Exit(0);
}
