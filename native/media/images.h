// From JPEG files to a model's input: a library decodes them, and lib/media/resize.cu does the rest.
#pragma once

#include "core/kernel.h"
#include "core/transfer.h"

namespace pinring::images {

#include "../../lib/media/resize-abi.cuh"

struct Batch {
  std::shared_ptr<Kernel> resize;
  Target target;
  std::size_t maxPixels;
  bool preferHardware;
  Stream* reader;  // of the pixels

  std::size_t files, valueBytes;
  // In a slot, where they are read as they lie; or in arrays, from which they are first copied to the host.
  Place values, offsets;
  Place pixels, ok;
};

// Returns whether a GPU's JPEG engine will be used. Blocks.
bool openLibrary(Device&, const std::string& path, bool preferHardware);
// The stream's helper thread does the work, and holds up whatever follows there. Any thread; never blocks.
void enqueueDecode(Stream&, const Batch&);

}  // namespace pinring::images
