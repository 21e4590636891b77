// Lets several copies of ONNX Runtime share a process, such as ours and onnxruntime-node's. Any thread.
//
// Every release has the same names in it, and the system's loader gives a name to whichever copy came first. Two
// names matter. The soname, libonnxruntime.so.1, is dealt with by openLibrary() (library.h). The other is the function
// through which a provider finds its copy: a provider that gets another release's crashes.
#pragma once

#include <link.h>

#include <mutex>
#include <string>
#include <vector>

namespace pinring::onnx {

// While this lives, a provider that is loaded finds the copy at `library`. Afterwards, no other copy's provider does.
class ProviderScope {
 public:
  explicit ProviderScope(const std::string& library);
  ~ProviderScope();

 private:
  std::lock_guard<std::mutex> lock_;
  std::string bridge_;  // the small library that exports that function, beside each copy
  bool isShared_ = false;
  std::vector<link_map*> others_;
};

}  // namespace pinring::onnx
