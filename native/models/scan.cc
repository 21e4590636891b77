#include "models/scan.h"

#include <algorithm>
#include <cstdint>

namespace pinring::onnx {
namespace {

using Bytes = std::string_view;

// A graph would repeat one draw of the first eight. The others ask the device how large their result is. Neither would
// pass a new graph's check, but random numbers can agree by chance.
constexpr Bytes kVarying[] = {"RandomNormal", "RandomNormalLike", "RandomUniform",     "RandomUniformLike",
                              "Bernoulli",    "Multinomial",      "BiasDropout",       "BitmaskDropout",
                              "NonZero",      "Compress",         "NonMaxSuppression", "Unique"};
// Of ONNX's own operators, up to the set below, these are the ones that go through cuDNN's or cuFFT's plans.
constexpr Bytes kWithPlans[] = {"Conv", "ConvTranspose", "DFT", "STFT"};
constexpr std::uint64_t kNewestKnownSet = 26;
// Operators from other domains count as keeping plans, except for these of ONNX Runtime's.
constexpr Bytes kWithoutPlans[] = {"Attention",
                                   "BiasGelu",
                                   "EmbedLayerNormalization",
                                   "FastGelu",
                                   "FusedMatMul",
                                   "Gelu",
                                   "GroupQueryAttention",
                                   "MatMulNBits",
                                   "MultiHeadAttention",
                                   "PackedAttention",
                                   "PackedMultiHeadAttention",
                                   "QuickGelu",
                                   "RotaryEmbedding",
                                   "SkipLayerNormalization",
                                   "SkipSimplifiedLayerNormalization"};
constexpr int kMaxDepth = 64;

template <class List>
bool isAmong(const List& list, Bytes name) {
  return std::find(std::begin(list), std::end(list), name) != std::end(list);
}

bool isOnnxDomain(Bytes domain) { return domain.empty() || domain == "ai.onnx"; }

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
struct Scanner : Traits {
  // The fields that lead from a graph to a name: input, type, tensor_type, shape, dim and dim_param.
  void findDimensionNames(Bytes message, std::size_t step = 0) {
    constexpr std::uint64_t kPath[] = {11, 2, 1, 2, 1, 2};
    if (step == std::size(kPath)) return void(dimensionNames.emplace(message));
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kPath[step]) findDimensionNames(bytes, step + 1);
    });
  }

  void tensor(Bytes message) {
    constexpr int kDataType = 2, kFloat16 = 10, kLocation = 14;
    forEachField(message, [&](auto field, Bytes, auto number) {
      if (field == kDataType && number == kFloat16) hasHalfWeights = true;
      if (field == kLocation && number != 0) hasExternalWeights = true;
    });
  }

  void attribute(Bytes message, int depth) {
    constexpr int kTensor = 5, kGraph = 6, kGraphs = 11;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kTensor) tensor(bytes);
      if (field != kGraph && field != kGraphs) return;
      hasSubgraphs = true;
      if (depth < kMaxDepth) graph(bytes, depth + 1);
    });
  }

  void node(Bytes message, int depth) {
    constexpr int kInput = 1, kOperator = 4, kAttribute = 5, kDomain = 7, kInputsInTraining = 3;
    Bytes name, domain;
    int inputs = 0;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kInput) inputs++;
      if (field == kOperator) name = bytes;
      if (field == kDomain) domain = bytes;
      if (field == kAttribute) attribute(bytes, depth);
    });
    hasConvolutions |= name == "Conv";
    const bool isOwn = domain == "pinring";
    hasOwnOperators |= isOwn;
    keepsPlans |= isOnnxDomain(domain) ? isAmong(kWithPlans, name) : !isOwn && !isAmong(kWithoutPlans, name);
    bool mayDrop = name == "Dropout" && inputs == kInputsInTraining;
    if (mayDrop || isAmong(kVarying, name)) varyingOperator = name;
  }

  void graph(Bytes message, int depth) {
    constexpr int kNode = 1, kInitializer = 5;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kNode) node(bytes, depth);
      if (field == kInitializer) tensor(bytes);
    });
  }

  void operatorSet(Bytes message) {
    constexpr int kDomain = 1, kVersion = 2;
    Bytes domain;
    std::uint64_t version = 0;
    forEachField(message, [&](auto field, Bytes bytes, auto number) {
      if (field == kDomain) domain = bytes;
      if (field == kVersion) version = number;
    });
    keepsPlans |= isOnnxDomain(domain) && version > kNewestKnownSet;
  }

  void model(Bytes message) {
    constexpr int kGraph = 7, kOperatorSet = 8, kFunction = 25, kFunctionNode = 7;
    forEachField(message, [&](auto field, Bytes bytes, auto) {
      if (field == kOperatorSet) operatorSet(bytes);
      if (field == kGraph) {
        isOnnx = true;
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
  bool isOrtFormat = file.size() >= 8 && file.substr(4, 4) == "ORTM";
  if (!isOrtFormat) scanner.model(file);
  return scanner;
}

}  // namespace pinring::onnx
