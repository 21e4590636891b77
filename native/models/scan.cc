#include "models/scan.h"

#include <algorithm>
#include <cstdint>

namespace pinring::onnx {
namespace {

using Bytes = std::string_view;

// A graph would repeat one draw of the first six. The others ask the device how large their result is.
constexpr Bytes kVarying[] = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli",
                              "Multinomial",  "NonZero",          "Compress",      "NonMaxSuppression", "Unique",
                              "Loop",         "BeamSearch",       "GreedySearch",  "Sampling"};
constexpr int kMaxDepth = 64;

std::uint64_t takeNumber(Bytes& from) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64 && !from.empty(); shift += 7) {
    auto byte = static_cast<std::uint8_t>(from.front());
    from.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

// Calls visit(field, bytes, number) for each field of a protobuf message.
template <class Visit>
void forEachField(Bytes message, Visit visit) {
  enum { kNumber = 0, kFixed64 = 1, kBytes = 2 };
  while (!message.empty()) {
    std::uint64_t tag = takeNumber(message), wire = tag & 7;
    std::uint64_t number = wire == kNumber || wire == kBytes ? takeNumber(message) : 0;
    std::uint64_t size = wire == kNumber ? 0 : wire == kBytes ? number : wire == kFixed64 ? 8 : 4;
    if (size > message.size()) return;
    visit(tag >> 3, message.substr(0, size), number);
    message.remove_prefix(size);
  }
}

// The field numbers are those of onnx.proto.
struct Scanner {
  std::string varyingOperator;
  bool hasConvolutions = false, hasHalfWeights = false;
  std::set<std::string> dimensionNames;

  // The fields that lead from a graph to a name: input, type, tensor_type, shape, dim and dim_param.
  void findDimensionNames(Bytes message, std::size_t step = 0) {
    constexpr std::uint64_t kPath[] = {11, 2, 1, 2, 1, 2};
    if (step == std::size(kPath)) return void(dimensionNames.emplace(message));
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kPath[step]) findDimensionNames(bytes, step + 1);
    });
  }

  void tensor(Bytes message) {
    constexpr int kDataType = 2, kFloat16 = 10;
    forEachField(message, [&](auto field, Bytes, auto number) {
      if (field == kDataType && number == kFloat16) hasHalfWeights = true;
    });
  }

  void attribute(Bytes message, int depth) {
    constexpr int kTensor = 5, kGraph = 6, kGraphs = 11;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kTensor) tensor(bytes);
      if ((field == kGraph || field == kGraphs) && depth < kMaxDepth) graph(bytes, depth + 1);
    });
  }

  void node(Bytes message, int depth) {
    constexpr int kInput = 1, kOperator = 4, kAttribute = 5, kInputsInTraining = 3;
    Bytes name;
    int inputs = 0;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kInput) inputs++;
      if (field == kOperator) name = bytes;
      if (field == kAttribute) attribute(bytes, depth);
    });
    hasConvolutions |= name == "Conv";
    bool mayDrop = name == "Dropout" && inputs == kInputsInTraining;
    if (mayDrop || std::count(std::begin(kVarying), std::end(kVarying), name)) varyingOperator = name;
  }

  void graph(Bytes message, int depth) {
    constexpr int kNode = 1, kInitializer = 5;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kNode) node(bytes, depth);
      if (field == kInitializer) tensor(bytes);
    });
  }

  void model(Bytes message) {
    constexpr int kGraph = 7, kFunction = 25, kFunctionNode = 7;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kGraph) {
        graph(bytes, 0);
        findDimensionNames(bytes);
      }
      if (field != kFunction) return;
      forEachField(bytes, [&](auto inner, Bytes content, auto) {
        if (inner == kFunctionNode) node(content, 0);
      });
    });
  }
};

}  // namespace

Traits scan(std::string_view file) {
  Scanner scanner;
  scanner.model(file);
  return {scanner.varyingOperator, scanner.hasConvolutions && scanner.hasHalfWeights, scanner.dimensionNames};
}

}  // namespace pinring::onnx
