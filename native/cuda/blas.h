// cuBLAS, opened at run time. The device's context must be current.
#pragma once

#include "driver.h"

namespace pinring::cuda {

BlasHandle createBlas(const std::string& library, StreamHandle);
void matmul(BlasHandle, const Matmul&);

}  // namespace pinring::cuda
