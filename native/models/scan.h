// What ONNX Runtime does not tell about a model, read from the file itself. Any thread.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace pinring::onnx {

struct Traits {
  // An operator whose work differs from run to run on inputs of one shape, so that a graph cannot hold it.
  std::string varyingOperator;
  bool hasHalfConvolutions = false;
  // The names of the inputs' open dimensions.
  std::set<std::string> dimensionNames;
};

// Stops quietly at what is not ONNX: ONNX Runtime reports that.
Traits scan(std::string_view file);

}  // namespace pinring::onnx
