// JPEG files on a GPU, by nvJPEG, which is opened at run time. Any thread but JavaScript's. Both block and may stall,
// so the caller holds a reservation of the device's parking.
#pragma once

#include "core/device.h"
#include "media/decode.h"

namespace pinring::nvjpeg {

// Only the first path that opens counts. Returns whether the GPU's JPEG engine will be used.
bool open(const std::string& path, Device&, bool preferHardware);
// Returns when the pixels are there. The engine obeys no stream, so nothing queued may use their memory.
// It keeps out of the way of the work on `reader`, the stream that will use them.
void decode(Stream& reader, bool preferHardware, const std::vector<images::Input*>&);

}  // namespace pinring::nvjpeg
