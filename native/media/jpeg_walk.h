// Tells whether a JPEG file's compressed pixels are all there, without decoding them.
#pragma once

#include "media/jpeg_file.h"

namespace pinring::jpeg {

// Whether its codes give every block, exactly as the standard says. It is stricter than rewrite(), since decoders
// differ in what they bear. It takes a file that is not progressive, and has been parsed to its end. Any thread.
bool hasEveryBlock(const File&);

}  // namespace pinring::jpeg
