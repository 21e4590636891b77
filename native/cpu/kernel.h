// A kernel built by the host's compiler (lib/compiler/cpu/compile.ts), loaded into this process.
#pragma once

#include <atomic>

#include "cpu/block.h"
#include "driver.h"

namespace pinring::cpu {

// A loaded image. Each has its own copy of the variables.
class SharedObject {
 public:
  explicit SharedObject(const std::vector<std::uint8_t>& image);

  const pinring_abi::Module& module(const std::string& entry) const;
  Variable variable(const std::string& name) const;

 private:
  const void* find(const std::string& name) const;

  std::unique_ptr<void, int (*)(void*)> library_;
};

class Kernel {
 public:
  explicit Kernel(const pinring_abi::Module& module) : module_(module) {}

  int maxThreads() const { return static_cast<int>(module_.maxThreads); }
  int maxSharedBytes() const { return static_cast<int>(pinring_abi::kMaxSharedBytes - module_.staticSharedBytes); }
  // How many blocks can be resident at once.
  unsigned maxBlocks(unsigned threads, unsigned sharedBytes) const;

  // Throws if a GPU would refuse the launch.
  void check(const Shape&, std::size_t argumentBytes) const;
  // On a stream's thread.
  Outcome run(const Shape&, const void* arguments, const std::atomic<bool>& halted);

 private:
  const pinring_abi::Module& module_;
  std::atomic<double> threadNs_{1e6};  // in the latest launch; the first is taken to be worth spreading
};

}  // namespace pinring::cpu
