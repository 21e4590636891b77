#pragma once

#include <atomic>

#include "cpu/guard.h"
#include "driver.h"

namespace pinring::cpu {

// On a stream's thread. Each element is summed in the order of k, so the result does not depend on the cores used.
Outcome multiply(const Matmul&, const std::atomic<bool>& halted);

}  // namespace pinring::cpu
