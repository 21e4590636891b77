#pragma once

#include <dlfcn.h>
#include <link.h>

#include <string>

#include "error.h"

namespace pinring {

// A shared library opened at run time, and never closed: its threads and exit handlers may outlive any owner.
class Library {
 public:
  explicit Library(const std::string& path) : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw Error(code::kUnavailable, dlerror());
  }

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
