// The CPU devices: CUDA's rules on threads, for machines without a GPU.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "cpu/block.h"
#include "cpu/device.h"
#include "cpu/machine.h"

namespace pinring {
namespace cpu {
namespace {

constexpr int kDeviceCount = 4;

std::uint64_t deviceBytes() {
  const char* text = std::getenv("PINRING_CPU_MEMORY");
  if (!text || !*text) return memoryBytes();
  const std::uint64_t bytes = std::strtoull(text, nullptr, 10);
  if (bytes > 0 && std::strspn(text, "0123456789") == std::strlen(text)) return bytes;
  throw Error(code::kUnavailable, std::string("PINRING_CPU_MEMORY must be a number of bytes, not '") + text + "'.");
}

DeviceInfo describe() {
  const char* basicWaits = std::getenv("PINRING_CPU_BASIC_WAITS");
  DeviceInfo info;
  info.name = processorName();
  info.memoryBytes = deviceBytes();
  info.multiprocessors = static_cast<int>(coreCount());
  info.maxSharedBytes = pinring_abi::kMaxSharedBytes;
  info.waitValue64 = info.waitValueNor = !basicWaits || std::strcmp(basicWaits, "1") != 0;
  return info;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    for (int ordinal = 0; ordinal < kDeviceCount; ++ordinal) health_.emplace_back(ordinal);
  }

  std::vector<DeviceInfo> devices() override { return std::vector(kDeviceCount, shared().info); }

  std::unique_ptr<Driver> open(int ordinal) override {
    if (ordinal < 0 || ordinal >= kDeviceCount) {
      throw Error(code::kUnavailable, "There is no cpu:" + std::to_string(ordinal) + ". Use cpu:0 to cpu:3.");
    }
    return openDevice(ordinal, shared().info, shared().memory, health_[ordinal]);
  }

  void stop() override {
    for (Health& health : health_) health.stop();
  }

  bool isRunning() override {
    return std::any_of(health_.begin(), health_.end(), [](const Health& health) { return health.isRunning(); });
  }

 private:
  struct Shared {
    const DeviceInfo info = describe();
    Memory memory{info.memoryBytes};
  };

  // Made on first use, so that a bad setting cannot fail stop().
  static Shared& shared() {
    static Shared& instance = *new Shared;
    return instance;
  }

  std::deque<Health> health_;
};

}  // namespace
}  // namespace cpu

Backend& cpuBackend() {
  static Backend& backend = *new cpu::CpuBackend;
  return backend;
}

}  // namespace pinring
