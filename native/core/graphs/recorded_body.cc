#include "core/graphs/recorded_body.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

namespace pinring {

std::size_t RecordedBody::strideOf(const std::shared_ptr<Memory>& memory) const {
  for (const Slots& slots : slots_) {
    if (slots.memory == memory.get()) return slots.slotBytes;
  }
  return 0;
}

void RecordedBody::addLaunch(const Stream& stream, const KernelLaunch& launch, const std::vector<Use>& uses,
                             const std::vector<std::size_t>& places) {
  if (&stream != stream_) return;
  LaunchStep step{launch.kernel->shared_from_this(),
                  launch.shape,
                  launch.mayHoldAddress,
                  {launch.arguments, launch.arguments + launch.argumentBytes},
                  uses,
                  {}};
  for (std::size_t i = 0; i < places.size(); i++) {
    if (std::size_t stride = strideOf(uses[i].memory)) step.slotAddresses.emplace_back(places[i], stride);
  }
  steps_.emplace_back(std::move(step));
}

void RecordedBody::addFill(const Stream& stream, const Place& to, std::uint64_t pattern, unsigned elementBytes,
                           std::size_t count) {
  if (&stream == stream_) steps_.emplace_back(FillStep{to, pattern, elementBytes, count});
}

void RecordedBody::moveTo(std::size_t slot) {
  // This wraps for an earlier slot, and so do the sums below.
  const std::size_t slots = slot - std::exchange(slot_, slot);
  for (auto& step : steps_) {
    if (auto* fill = std::get_if<FillStep>(&step)) {
      fill->to.offset += slots * strideOf(fill->to.memory);
      continue;
    }
    auto& launch = std::get<LaunchStep>(step);
    for (Use& use : launch.uses) use.offset += slots * strideOf(use.memory);
    for (auto [place, stride] : launch.slotAddresses) {
      Address address;
      std::memcpy(&address, &launch.arguments[place], sizeof address);
      address += slots * stride;
      std::memcpy(&launch.arguments[place], &address, sizeof address);
    }
  }
}

bool RecordedBody::LaunchStep::operator==(const LaunchStep& other) const {
  auto parts = [](const LaunchStep& it) {
    return std::tie(it.kernel, it.shape.grid, it.shape.block, it.shape.sharedBytes, it.shape.cooperative, it.arguments);
  };
  auto isSameUse = [](const Use& a, const Use& b) {
    return std::tie(a.memory, a.access, a.offset, a.bytes) == std::tie(b.memory, b.access, b.offset, b.bytes);
  };
  return parts(*this) == parts(other) &&
         std::equal(uses.begin(), uses.end(), other.uses.begin(), other.uses.end(), isSameUse);
}

bool RecordedBody::FillStep::operator==(const FillStep& other) const {
  return std::tie(to.memory, to.offset, pattern, elementBytes, count) ==
         std::tie(other.to.memory, other.to.offset, other.pattern, other.elementBytes, other.count);
}

bool RecordedBody::operator==(const RecordedBody& other) const { return steps_ == other.steps_; }

void RecordedBody::enqueue(Stream& stream) {
  for (auto& step : steps_) {
    if (auto* it = std::get_if<LaunchStep>(&step)) {
      KernelLaunch launch{it->kernel.get(), it->shape, it->arguments.data(), it->arguments.size(), it->mayHoldAddress};
      stream.enqueue({launch, it->uses});
    } else {
      auto& filled = std::get<FillStep>(step);
      fill(stream, filled.to, filled.pattern, filled.elementBytes, filled.count);
    }
  }
}

}  // namespace pinring
