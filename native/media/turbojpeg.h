// JPEG files on a CPU device, by libjpeg-turbo, which is opened at run time. Any thread but JavaScript's; both block.
#pragma once

#include "media/decode.h"

namespace pinring::turbojpeg {

// Only the first path that opens counts.
void open(const std::string& path);
void decode(images::Input&);

}  // namespace pinring::turbojpeg
