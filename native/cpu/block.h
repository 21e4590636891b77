// Runs a kernel's blocks on the calling thread.
//
// A block starts as a plain loop over its threads. The first thread to reach a barrier or a warp operation becomes
// the leader: those before it have returned, it keeps the stack that it is on, and each later one gets a fiber.
#pragma once

#include <cstdint>

#include "../../lib/compiler/cpu/include/abi.cuh"
#include "cpu/guard.h"

namespace pinring::cpu {

Outcome runBlocks(const pinring_abi::Module&, const pinring_abi::Launch&, std::uint64_t begin, std::uint64_t end);

// For kernels inside runBlocks. pinring_abi::Host describes them.
pinring_abi::Tally barrier(unsigned thread, bool predicate);
pinring_abi::Exchange exchange(unsigned thread, unsigned mask, unsigned long long value, unsigned sourceLane);
unsigned activeMask(unsigned thread, unsigned place);
bool tileBarrier(unsigned thread, unsigned size);
void finishBlock();

}  // namespace pinring::cpu
