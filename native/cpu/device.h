#pragma once

#include <memory>

#include "cpu/memory.h"
#include "cpu/stream.h"
#include "driver.h"

namespace pinring::cpu {

// One CPU device. It refuses whatever a GPU would refuse or hang on, so that tests without a GPU find it.
std::unique_ptr<Driver> openDevice(int ordinal, const DeviceInfo&, Memory&, Health&);

}  // namespace pinring::cpu
