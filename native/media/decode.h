// From files to their full-size pictures, on either kind of device. Any thread but JavaScript's.
#pragma once

#include "core/device.h"
#include "media/jpeg_file.h"
#include "media/placement.h"
#include "media/ppm.h"

namespace pinring::images {

// A batch is decoded in groups that take at most this much memory, unless one file takes more.
inline constexpr std::size_t kGroupBytes = 255 << 20;

// One file of a batch: JPEG, or else PPM.
struct Input {
  // Reads the header.
  Input(std::string_view bytes, std::size_t maxPixels);

  // The device memory that its picture needs at `to`.
  std::size_t room() const;
  // All the memory that it may take while its group is decoded.
  std::size_t memoryOn(Family) const;
  // These two are for after decodeAll(), and the second only if the first gives kNone.
  Reason reason() const;
  Source source() const;

  jpeg::File jpeg;         // what a library gets
  bool isRecoded = false;  // every code has been read and written again, so a second try would be no different
  bool isWhole = false;    // it has passed jpeg::hasEveryBlock()
  Ppm ppm;

  // Where its rows of RGB samples go, with no gaps, and whether a library put them there.
  Address to = 0;
  bool isDecoded = false;
  bool isPlanar = false;  // it put them there as a red, a green and a blue plane instead
};

// Decodes the JPEG files among these, and returns when their pixels are there. `reader` is the stream that will use
// them.
void decodeAll(Stream& reader, bool preferHardware, std::vector<Input>&);

}  // namespace pinring::images
