// Matrix products: by cuBLAS on a GPU, which is opened at run time, and by native/cpu/matmul.cc on a CPU device.
#pragma once

#include "core/stream.h"
#include "cpu/matmul.h"

namespace pinring {

// `library` is cuBLAS's path. Any thread; never blocks.
void enqueueMatmul(Stream&, const cpu::Matmul&, Uses, const std::string& library);

}  // namespace pinring
