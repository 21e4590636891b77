// Shares a group's JPEG files among the threads that give them to nvJPEG.
#pragma once

#include "media/decode.h"

namespace pinring::images {

// As nvjpeg::decode(), for at least one file.
void decodeOnGpu(Stream& reader, bool preferHardware, const std::vector<Input*>&);

}  // namespace pinring::images
