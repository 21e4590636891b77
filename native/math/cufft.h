// Fourier transforms on a GPU by cuFFT, which is opened at run time.
#pragma once

#include "core/stream.h"

namespace pinring {

// Rows that follow each other with no gap. Both addresses are multiples of 8.
struct Fft {
  Address from, to;
  int size, rows;
  bool isReal;
  int sign;  // of the exponent
};

// `library` is cuFFT's path. Any thread; never blocks.
void enqueueFft(Stream&, const Fft&, Uses, const std::string& library);

}  // namespace pinring
