// Stands for one release of ONNX Runtime: its library, its bridge or its CUDA provider, as the macros choose. They find
// each other as the real ones do. The library runs no model: every other function in its table succeeds.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>

#if defined(LIBRARY)

static const char* succeed() { return nullptr; }
static const char* same(const char* status) { return status; }

static const char* openProvider() {
  Dl_info own;
  dladdr(reinterpret_cast<void*>(openProvider), &own);
  std::string folder(own.dli_fname, std::strrchr(own.dli_fname, '/'));
  static void* bridge = nullptr;
  if (!bridge) {
    bridge = dlopen((folder + "/libonnxruntime_providers_shared.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
    reinterpret_cast<void (*)(const char*)>(dlsym(bridge, "Provider_SetHost"))(RELEASE);
  }
  return dlopen((folder + "/libonnxruntime_providers_cuda.so").c_str(), RTLD_NOW) ? nullptr : strdup(dlerror());
}

static void* functions() {
  static void* table[1000];
  for (void*& function : table) function = reinterpret_cast<void*>(succeed);
  table[2] = reinterpret_cast<void*>(same);            // GetErrorMessage
  table[205] = reinterpret_cast<void*>(openProvider);  // CreateCUDAProviderOptions
  return table;
}

extern "C" const void* OrtGetApiBase() {
  static const char* (*version)() = [] { return RELEASE; };
  static void* base[] = {reinterpret_cast<void*>(functions), reinterpret_cast<void*>(version)};
  return base;
}

#elif defined(BRIDGE)

static const char* host;
extern "C" void Provider_SetHost(const char* given) { host = given; }
extern "C" const char* Provider_GetHost() { return host; }

#elif defined(PROVIDER)

extern "C" const char* Provider_GetHost();
extern "C" void PROVIDER() {}
[[gnu::constructor]] static void crashOnAnotherRelease() {
  if (std::strcmp(Provider_GetHost(), RELEASE) != 0) std::abort();
}

#endif
