// What the host has to offer, within this process's limits.
#pragma once

#include <cstdint>
#include <string>

namespace pinring::cpu {

std::string processorName();
unsigned coreCount();
std::uint64_t memoryBytes();
std::int64_t nowNs();

}  // namespace pinring::cpu
