#include "core/graphs/command_list.h"

#include <algorithm>
#include <tuple>

namespace pinring {

void CommandList::add(const GraphWork& work, unsigned branch) {
  std::size_t at = arguments_.size();
  if (auto* launch = std::get_if<Launch>(&work)) {
    auto* bytes = static_cast<const std::uint8_t*>(launch->arguments);
    arguments_.insert(arguments_.end(), bytes, bytes + launch->argumentBytes);
  }
  nodes_.push_back({work, branch, at});
}

void CommandList::clear() {
  nodes_.clear();
  arguments_.clear();
}

GraphNode CommandList::at(std::size_t index) const {
  const Node& node = nodes_[index];
  GraphNode resolved{node.work, node.branch};
  if (auto* launch = std::get_if<Launch>(&resolved.work)) launch->arguments = arguments_.data() + node.argumentsAt;
  return resolved;
}

void CommandList::foldBranches(unsigned count) {
  for (Node& node : nodes_) node.branch %= count;
}

FunctionHandle CommandList::functionOf(const Node& node) {
  auto* launch = std::get_if<Launch>(&node.work);
  return launch ? launch->function : nullptr;
}

std::uint64_t CommandList::topologyHash() const {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  std::uint64_t hash = nodes_.size();
  for (const Node& node : nodes_) {
    hash = (hash ^ reinterpret_cast<std::uintptr_t>(functionOf(node)) ^ (node.work.index() + 4 * node.branch)) * kOdd;
    hash ^= hash >> 32;
  }
  return hash;
}

bool CommandList::hasTopologyOf(const CommandList& other) const {
  return std::equal(nodes_.begin(), nodes_.end(), other.nodes_.begin(), other.nodes_.end(),
                    [](auto& a, auto& b) {
                      return a.work.index() == b.work.index() && functionOf(a) == functionOf(b) &&
                             a.branch == b.branch && a.argumentsAt == b.argumentsAt;
                    }) &&
         arguments_.size() == other.arguments_.size();
}

bool CommandList::isSameAt(std::size_t index, const CommandList& other) const {
  const Node &a = nodes_[index], &b = other.nodes_[index];
  if (auto* launch = std::get_if<Launch>(&a.work)) {
    const Shape &one = launch->shape, &two = std::get<Launch>(b.work).shape;
    auto arguments = arguments_.begin() + a.argumentsAt;
    return std::tie(one.grid, one.block, one.sharedBytes) == std::tie(two.grid, two.block, two.sharedBytes) &&
           std::equal(arguments, arguments + launch->argumentBytes, other.arguments_.begin() + b.argumentsAt);
  }
  if (auto* one = std::get_if<Copy>(&a.work)) {
    auto& two = std::get<Copy>(b.work);
    return std::tie(one->to, one->from, one->bytes) == std::tie(two.to, two.from, two.bytes);
  }
  auto &one = std::get<Fill>(a.work), &two = std::get<Fill>(b.work);
  return std::tie(one.to, one.pattern, one.elementBytes, one.count) ==
         std::tie(two.to, two.pattern, two.elementBytes, two.count);
}

void CommandList::assignAt(std::size_t index, const CommandList& other) {
  const Node& node = nodes_[index] = other.nodes_[index];
  if (auto* launch = std::get_if<Launch>(&node.work)) {
    std::copy_n(other.arguments_.begin() + node.argumentsAt, launch->argumentBytes,
                arguments_.begin() + node.argumentsAt);
  }
}

}  // namespace pinring
