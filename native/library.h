#pragma once

#include <dlfcn.h>
#include <link.h>

#include <string>

#include "error.h"

namespace pinring {

// dlopen, except that it throws, and that ONNX Runtime does not claim its soname. Otherwise another release of
// onnxruntime-node that is imported later would be given our copy, and fail. Defined in models/library_copy.cc.
void* openLibrary(const std::string& path);

// A shared library opened at run time, and never closed: its threads and exit handlers may outlive any owner.
class Library {
 public:
  explicit Library(const std::string& path) : path_(path), handle_(openLibrary(path)) {}

  template <class F>
  bool tryBind(F*& function, const char* name) const {
    function = reinterpret_cast<F*>(dlsym(handle_, name));
    return function != nullptr;
  }

  template <class F>
  void bind(F*& function, const char* name) const {
    if (!tryBind(function, name)) throw Error(code::kUnavailable, path_ + " has no " + name + ". Upgrade it.");
  }

  const link_map& linkMap() const {
    link_map* map = nullptr;
    if (dlinfo(handle_, RTLD_DI_LINKMAP, &map) != 0) throw Error(code::kUnavailable, dlerror());
    return *map;
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace pinring
