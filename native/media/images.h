// From JPEG and PPM files to a model's input: decode.h gives their pictures, and resize.h does the rest.
#pragma once

#include "media/resize.h"

namespace pinring::images {

struct Batch {
  Resizer resizer;
  std::size_t maxPixels;
  bool preferHardware;
  Stream* reader;  // of the pixels

  std::size_t files, valueBytes;
  // In a slot, where they are read as they lie; or in arrays, from which they are first copied to the host.
  Place values, offsets;
  std::vector<Region> regions;  // with none, each file gives one image
  Results results;

  std::size_t images() const { return regions.empty() ? files : regions.size(); }
};

// Returns whether a GPU's JPEG engine will be used. Blocks.
bool openLibrary(Device&, const std::string& path, bool preferHardware);
// The stream's helper thread does the work, and holds up whatever follows there. Any thread; never blocks.
VerdictPtr enqueueDecode(Stream&, const Batch&);

}  // namespace pinring::images
