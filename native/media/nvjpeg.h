// JPEG files on a GPU, by nvJPEG, which is opened at run time. Any thread but JavaScript's. These block and may stall,
// so the caller holds a reservation of the device's parking.
#pragma once

#include "core/device.h"
#include "media/decode.h"

namespace pinring::nvjpeg {

// Without the engine, the GPU's cores read the Huffman codes only of a batch of this many files, as nvjpeg.h says, or
// of one file that is large enough to fill them. For anything less the host reads them.
inline constexpr std::size_t kLeastBatchOnCores = 51, kLeastPixelsAloneOnCores = 1'000'000;

// Whether a file is of a kind whose codes the GPU's cores may read. This one does not block.
bool suitsCores(const jpeg::File&);

// Only the first path that opens counts.
void open(const std::string& path);
bool usesEngine(Device&, bool preferHardware);
// Returns when the pixels are there. The engine obeys no stream, so nothing queued may use their memory.
// It keeps out of the way of the work on `reader`, the stream that will use them.
void decode(Stream& reader, bool preferHardware, const std::vector<images::Input*>&);

}  // namespace pinring::nvjpeg
