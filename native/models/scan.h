// What ONNX Runtime does not tell about a model, read from the file itself. Any thread.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace pinring::onnx {

struct Traits {
  // False for a file in another format, such as .ort. The other members then say nothing.
  bool isOnnx = false;
  // An operator whose work differs from run to run on inputs of one shape, so that a graph cannot hold it.
  std::string varyingOperator;
  bool hasSubgraphs = false;
  // Whether an operator may keep compiled code for the last shape that it saw, and unload it for the next.
  bool keepsPlans = false;
  bool hasConvolutions = false, hasHalfWeights = false, hasExternalWeights = false;
  // Whether a node is from the domain "pinring". See linear.h.
  bool hasOwnOperators = false;
  // The names of the inputs' open dimensions.
  std::set<std::string> dimensionNames;
};

// Stops quietly at what is not ONNX: ONNX Runtime reports that.
Traits scan(std::string_view file);

}  // namespace pinring::onnx
