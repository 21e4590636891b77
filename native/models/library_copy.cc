#include "models/library_copy.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "library.h"

namespace pinring {
namespace {

link_map* linkMapOf(void* handle) {
  link_map* map = nullptr;
  if (handle) dlinfo(handle, RTLD_DI_LINKMAP, &map);
  return map;
}

ElfW(Dyn) * dynamicEntry(const link_map& map, int tag) {
  for (auto* entry = map.l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == tag) return entry;
  }
  return nullptr;
}

// The loader reads names through these entries at each look-up. Moving one on by a byte cuts off the names' first
// letters, so that they no longer match. What is bound already stays bound.
void shiftNames(const link_map& map, int tag, int bytes) {
  auto* entry = dynamicEntry(map, tag);
  const std::uintptr_t pageBytes = getpagesize(), page = reinterpret_cast<std::uintptr_t>(entry) & -pageBytes;
  if (mprotect(reinterpret_cast<void*>(page), pageBytes, PROT_READ | PROT_WRITE) != 0) return;
  entry->d_un.d_val += bytes;
  auto* file = reinterpret_cast<const ElfW(Ehdr)*>(map.l_addr);
  auto* segments = reinterpret_cast<const ElfW(Phdr)*>(map.l_addr + file->e_phoff);
  for (auto* segment = segments; segment < segments + file->e_phnum; segment++) {
    std::uintptr_t start = map.l_addr + segment->p_vaddr;
    bool wasReadOnly = segment->p_type == PT_GNU_RELRO && page + pageBytes <= start + segment->p_memsz;
    if (wasReadOnly) mprotect(reinterpret_cast<void*>(page), pageBytes, PROT_READ);
  }
}

thread_local const char* runtimeToOpen = nullptr;

struct Bridges {
  std::mutex mutex;
  std::set<link_map*> hidden;
}& bridges = *new Bridges;

link_map* ifLoaded(const std::string& path) { return linkMapOf(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD)); }

}  // namespace

// Between opening the library and hiding its soname, no other thread may load anything. dlsym() holds the loader's lock
// while it calls the resolver of an indirect function, and there is no other way to take that lock.
extern "C" {
[[gnu::visibility("default"), gnu::ifunc("pinring_open_and_hide")]] void pinring_with_loader_lock();

void (*pinring_open_and_hide())() {
  link_map* map = linkMapOf(dlopen(runtimeToOpen, RTLD_NOW | RTLD_LOCAL));
  if (auto* soname = map ? dynamicEntry(*map, DT_SONAME) : nullptr) {
    auto names = dynamicEntry(*map, DT_STRTAB)->d_un.d_ptr;
    if (names < map->l_addr) names += map->l_addr;  // the loader leaves a read-only table as it is in the file
    auto* name = reinterpret_cast<const char*>(names + soname->d_un.d_val);
    if (std::strcmp(name, "libonnxruntime.so.1") == 0) shiftNames(*map, DT_SONAME, 1);
  }
  return [] {};
}
}

void* openLibrary(const std::string& path) {
  Dl_info addon;
  if (path.find("libonnxruntime") != path.npos && dladdr(reinterpret_cast<void*>(openLibrary), &addon)) {
    runtimeToOpen = path.c_str();
    dlsym(dlopen(addon.dli_fname, RTLD_NOW | RTLD_NOLOAD), "pinring_with_loader_lock");
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw Error(code::kUnavailable, dlerror());
  return handle;
}

onnx::ProviderScope::ProviderScope(const std::string& library)
    : lock_(bridges.mutex), bridge_(library.substr(0, library.rfind('/')) + "/libonnxruntime_providers_shared.so") {
  link_map* own = ifLoaded(bridge_);
  if (bridges.hidden.erase(own)) {
    shiftNames(*own, DT_STRTAB, -1);
  } else {
    isShared_ = own != nullptr;  // onnxruntime-node uses this same copy
  }
  Dl_info info;
  link_map* first = nullptr;
  while (dladdr1(dlsym(RTLD_DEFAULT, "Provider_GetHost"), &info, reinterpret_cast<void**>(&first), RTLD_DL_LINKMAP)) {
    if (first == own || (!others_.empty() && first == others_.back())) break;
    shiftNames(*first, DT_STRTAB, 1);
    others_.push_back(first);
  }
}

onnx::ProviderScope::~ProviderScope() {
  for (link_map* other : others_) shiftNames(*other, DT_STRTAB, -1);
  link_map* own = ifLoaded(bridge_);
  if (!own || isShared_) return;
  shiftNames(*own, DT_STRTAB, 1);
  bridges.hidden.insert(own);
}

}  // namespace pinring
